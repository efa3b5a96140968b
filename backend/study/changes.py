"""Changes to a study's settings, model or project. Any that matters starts a new period."""

from collections.abc import Callable, Mapping
from typing import Any

from markupsafe import Markup
from msgspec.structs import replace

from backend.clock import now
from backend.label_studio.label_config import UnsupportedConfig, read_config
from backend.label_studio.payloads import Project
from backend.store import Store
from backend.store.records import History
from backend.suggesters.prompt import system_prompt
from backend.suggesters.remote import remote_source
from blind_policy.alerts import Told
from blind_policy.errors import UserError
from blind_policy.form import Form
from blind_policy.rounds import voided
from blind_policy.settings import as_typed
from blind_policy.study import ModelVersion, Round, Source, Study

_CHANGES_KEPT = 200


def change_study(
    store: Store,
    uid: str,
    settings: Mapping[str, object] | None = None,
    connected: bool | None = None,
    **facts: Any,
) -> Study:
    """`facts` are fields of the study. A study has no periods until `connect` first sets `connected`."""
    return _change(
        store,
        uid,
        lambda study: replace(study, settings=study.settings.changed(settings or {}), **facts),
        connected,
    )


def change_round(store: Store, uid: str, old: Round, new: Round) -> Study:
    """Does nothing if the round has moved on, as when it went stale meanwhile."""
    return _change(store, uid, lambda study: study.with_round(new) if old in study.rounds else study)


def add_round(store: Store, uid: str, new: Round) -> Study:
    return _change(store, uid, lambda study: study.with_round(new))


def _change(store: Store, uid: str, edit: Callable[[Study], Study], connected: bool | None = None) -> Study:
    def change(study: Study) -> Study:
        changed = edit(study)
        if connected is None and (changed == study or not study.periods):
            return changed
        if changed.settings.rule != study.settings.rule:
            changed = replace(changed, recounts=study.recounts + 1)
        still_connected = study.connected if connected is None else connected
        return voided(changed.advanced(now(), model_version(changed), still_connected))

    before, after = store.studies.update(uid, change)
    if after.settings != before.settings:
        _log_settings(store, before, after)
    if after.connected and (after.periods != before.periods or after.settings != before.settings):
        for kind in ("reconcile", "prepare", "round"):
            store.jobs.schedule(kind, uid)
    if after.settings.notify_url and after != before:
        store.jobs.schedule("notify", uid)
    return after


def _log_settings(store: Store, before: Study, after: Study) -> None:
    old, new = before.settings.shown(), after.settings.shown()
    changes = [
        (now(), name, as_typed(old[name])[:200], as_typed(new[name])[:200])
        for name in new
        if getattr(before.settings, name) != getattr(after.settings, name)
    ]
    with store.claims.hold(f"history:{after.uid}"):
        earlier = store.records.get(after.uid, History).changes
        store.records.save(after.uid, History((earlier + changes)[-_CHANGES_KEPT:]))
    if not before.settings.notify_url and after.settings.notify_url:
        told = store.records.get(after.uid, Told)
        store.records.save(after.uid, replace(told, periods=len(before.periods)))


def project_facts(project: Project) -> dict[str, Any]:
    return {
        "title": project.title or "",
        "label_config": project.label_config,
        "guidelines": Markup(project.expert_instruction or "").striptags(),
        "overlap": project.maximum_annotations,
    }


def source_of(study: Study) -> Source | None:
    source = study.default_source
    if study.settings.source_url:
        return remote_source(study)
    if source and source.kind == "openai":
        source = Source("openai", study.settings.model or source.name)
    return source if source and source.name else None


def answerable(study: Study) -> Form:
    """The controls that the study's source is asked for."""
    reading = read_config(study.label_config)
    language_model = (source_of(study) or Source("class", "")).kind == "openai"
    form = reading.form.narrowed(study.settings.rule.compared, language_model)
    if not form.controls:
        raise UnsupportedConfig(
            "A language model can answer none of the label config's controls, since it gets no audio or "
            "video and draws no boxes; set source_url to an ML backend that can."
        )
    return form


def config_notes(study: Study) -> list[str]:
    """What in the label config gets no suggestion, and what spoils blindness."""
    reading, asked = read_config(study.label_config), answerable(study).controls
    notes = [
        f"The control {control.name!r} is left alone: "
        + (
            "it is taken for a comment box; name it in compared_controls to count it."
            if control.optional
            else "a language model cannot answer it."
        )
        for control in reading.form.controls
        if control not in asked
    ]
    return [*reading.left_alone, *notes, *reading.preselected]


def check_compared(study: Study) -> None:
    known = [control.name for control in answerable(study).controls]
    if unknown := [name for name in study.settings.rule.compared if name not in known]:
        raise UserError(
            f"compared_controls names {unknown[0]!r}, but the model answers only {', '.join(known)}."
        )


def model_version(study: Study) -> ModelVersion | None:
    source = source_of(study)
    try:
        form = answerable(study)
    except UnsupportedConfig:
        return None
    if source is None:
        return None
    instructions = "\n\n".join(filter(None, (study.guidelines, study.settings.instructions.strip())))
    return ModelVersion(source, system_prompt(form, instructions) if source.kind == "openai" else "", form)


def current_form(study: Study) -> Form | None:
    return study.versions[study.version].form if study.version else None
