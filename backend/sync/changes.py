"""Changes to a study's settings, model or project. Any that matters starts a new period."""

import secrets
from collections.abc import Callable, Mapping
from typing import Any

from markupsafe import Markup
from msgspec.structs import replace

from backend.clock import now
from backend.label_studio.label_config import UnsupportedConfig, read_config
from backend.label_studio.payloads import Project
from backend.store import Store
from backend.store.records import History, StaleParams
from backend.suggesters.prompt import system_prompt
from backend.suggesters.remote import remote_source
from blind_policy.alerts import Told
from blind_policy.certification.rounds import voided
from blind_policy.copies import after_config, current_copy, is_former_config, received, revised
from blind_policy.errors import UserError
from blind_policy.form import Form
from blind_policy.settings import Copy, as_typed
from blind_policy.study import ModelVersion, Round, Source, Study

_CHANGES_KEPT = 200
# Long enough for the request that called us to have saved its row.
_CHECK_AFTER_SECONDS = 0.2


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


def take_copy(store: Store, uid: str, copy: Copy, saved_over: str) -> Study:
    """Takes in the extra params in Label Studio's row, whose description names the revision `saved_over`."""
    return _take(store, uid, copy, lambda study: received(study, copy, new_revision(), saved_over))


def take_call(store: Store, uid: str, label_config: str, copy: Copy | None = None, **facts: Any) -> Study:
    """Takes in what a call from Label Studio carries, unless it is late. `facts` go with the config."""

    def edit(study: Study) -> Study:
        study = received(study, copy or {}, new_revision())
        late = is_former_config(study, label_config)
        return study if late else replace(study, label_config=label_config, **facts)

    study = _take(store, uid, copy or {}, edit)
    if study.label_config != label_config:
        store.jobs.schedule("reconcile", uid)
    return study


def take_project(store: Store, known: Study, project: Project) -> Study:
    """`known` is the study from before the project was read. A config that a call has brought since stays."""

    def edit(study: Study) -> Study:
        config = project.label_config if study.label_config == known.label_config else study.label_config
        return replace(study, **project_facts(project) | {"label_config": config})

    study = _change(store, known.uid, edit)
    if study.label_config != project.label_config:
        store.jobs.schedule("reconcile", known.uid)
    return study


def _take(store: Store, uid: str, copy: Copy, edit: Callable[[Study], Study]) -> Study:
    study = _change(store, uid, edit)
    if copy and copy != current_copy(study):
        _doubt_extra_params(store, uid)
    return study


def with_revision(store: Store, uid: str) -> Study:
    """A new study has no revision yet, and nor has one of format 1."""
    return _change(store, uid, lambda study: study if study.copies else revised(study, study, new_revision()))


def new_revision() -> str:
    """Random, because after a restore a count would give one number to two copies."""
    return secrets.token_hex(4)


def _doubt_extra_params(store: Store, uid: str) -> None:
    """Asks for Label Studio's extra params to be checked, and written again if they are not the study's."""
    store.records.save(uid, StaleParams())
    store.jobs.schedule("reconcile", uid, delay=_CHECK_AFTER_SECONDS)


def change_round(store: Store, uid: str, old: Round, new: Round) -> Study:
    """Does nothing if the round has moved on, as when it went stale meanwhile."""
    return _change(store, uid, lambda study: study.with_round(new) if old in study.rounds else study)


def add_round(store: Store, uid: str, new: Round) -> Study:
    return _change(store, uid, lambda study: study.with_round(new))


def _change(store: Store, uid: str, edit: Callable[[Study], Study], connected: bool | None = None) -> Study:
    def change(study: Study) -> Study:
        changed = edit(study)
        differs = changed.settings.extra_params() != study.settings.extra_params()
        if differs and changed.copies == study.copies:
            changed = revised(study, changed, new_revision())
        if changed.label_config != study.label_config:
            changed = after_config(study, changed)
        if connected is None and (changed == study or not study.periods):
            return changed
        if changed.settings.rule != study.settings.rule:
            changed = replace(changed, recounts=study.recounts + 1)
        still_connected = study.connected if connected is None else connected
        return voided(changed.advanced(now(), model_version(changed), still_connected))

    before, after = store.studies.update(uid, change)
    if after.copies != before.copies and len(after.copies) > 1:
        _doubt_extra_params(store, uid)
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
