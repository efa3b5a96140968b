"""Changes to a study's settings, model or project. Any that matters starts a new period."""

from collections.abc import Mapping
from typing import Any

from markupsafe import Markup
from msgspec.structs import replace

from backend.clock import now
from backend.label_studio.label_config import UnsupportedConfig, read_config
from backend.label_studio.payloads import Project
from backend.store import Store
from backend.suggesters.prompt import system_prompt
from blind_policy.form import Form
from blind_policy.study import ModelVersion, Source, Study


def change_study(
    store: Store,
    uid: str,
    settings: Mapping[str, object] | None = None,
    connected: bool | None = None,
    **facts: Any,
) -> Study:
    """`facts` are fields of the study. A study has no periods until `connect` first sets `connected`."""

    def change(study: Study) -> Study:
        changed = replace(study, settings=study.settings.changed(settings or {}), **facts)
        if connected is None and (changed == study or not study.periods):
            return changed
        return changed.advanced(
            now(), model_version(changed), study.connected if connected is None else connected
        )

    before, after = store.studies.update(uid, change)
    if after.connected and (after.periods != before.periods or after.settings != before.settings):
        store.jobs.schedule("reconcile", uid)
        store.jobs.schedule("prepare", uid)
    return after


def project_facts(project: Project) -> dict[str, Any]:
    return {
        "title": project.title or "",
        "label_config": project.label_config,
        "guidelines": Markup(project.expert_instruction or "").striptags(),
        "overlap": project.maximum_annotations,
    }


def model_version(study: Study) -> ModelVersion | None:
    source = study.default_source
    try:
        form = read_config(study.label_config).form
    except UnsupportedConfig:
        return None
    if source is None:
        return None
    if source.kind != "openai":
        return ModelVersion(source, "", form)
    instructions = "\n\n".join(filter(None, (study.guidelines, study.settings.instructions.strip())))
    name = study.settings.model or source.name
    return ModelVersion(Source(source.kind, name), system_prompt(form, instructions), form) if name else None


def current_form(study: Study) -> Form | None:
    return study.versions[study.version].form if study.version else None
