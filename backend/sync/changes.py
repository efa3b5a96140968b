"""Changes to a study's settings, model or project. Any that matters starts a new period."""

import secrets
from collections.abc import Callable, Mapping
from typing import Any

from markupsafe import Markup
from msgspec.structs import replace

from backend.label_studio.payloads import Project
from backend.store import Store
from backend.store.records import History, StaleParams
from backend.suggesters.versions import model_version
from blind_policy.alerts import Told
from blind_policy.certification.rounds import after_change
from blind_policy.copies import after_config, current_copy, is_former_config, received, revised
from blind_policy.settings import Copy, as_typed
from blind_policy.study import Round, Study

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
    return edit_study(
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

    study = edit_study(store, known.uid, edit)
    if study.label_config != project.label_config:
        store.jobs.schedule("reconcile", known.uid)
    return study


def _take(store: Store, uid: str, copy: Copy, edit: Callable[[Study], Study]) -> Study:
    study = edit_study(store, uid, edit)
    if copy and copy != current_copy(study):
        _doubt_extra_params(store, uid)
    return study


def with_revision(store: Store, uid: str) -> Study:
    """A new study has no revision yet, and nor has one of format 1."""
    return edit_study(
        store, uid, lambda study: study if study.copies else revised(study, study, new_revision())
    )


def new_revision() -> str:
    """Random, because after a restore a count would give one number to two copies."""
    return secrets.token_hex(4)


def _doubt_extra_params(store: Store, uid: str) -> None:
    """Asks for Label Studio's extra params to be checked, and written again if they are not the study's."""
    store.records.save(uid, StaleParams())
    store.jobs.schedule("reconcile", uid, delay=_CHECK_AFTER_SECONDS)


def change_round(store: Store, uid: str, old: Round, new: Round) -> Study:
    """Does nothing if the round has moved on, as when it went stale meanwhile."""
    return edit_study(store, uid, lambda study: study.with_round(new) if old in study.rounds else study)


def edit_study(
    store: Store, uid: str, edit: Callable[[Study], Study], connected: bool | None = None
) -> Study:
    def change(study: Study) -> Study:
        changed = edit(study)
        differs = changed.settings.extra_params() != study.settings.extra_params()
        if differs and changed.copies == study.copies:
            changed = revised(study, changed, new_revision())
        if changed.label_config != study.label_config:
            changed = after_config(study, changed)
        if connected is None and (changed == study or not study.periods):
            return changed
        old, new = study.settings, changed.settings
        if (old.rule, old.earlier_labels) != (new.rule, new.earlier_labels):
            changed = replace(changed, recounts=study.recounts + 1)
        still_connected = study.connected if connected is None else connected
        return after_change(changed, store.now(), model_version(changed), still_connected)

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
        (store.now(), name, as_typed(old[name])[:200], as_typed(new[name])[:200])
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
