"""`connect`, `set` and `disconnect`."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from backend.handoff.errands import call_off
from backend.handoff.stream import serve
from backend.label_studio import UNCERTAINTY
from backend.label_studio.client import LabelStudio
from backend.label_studio.installation import Installation, check_url
from backend.label_studio.label_config import read_config
from backend.label_studio.notice import NO_NOTICE, listed_entry
from backend.label_studio.payloads import Project
from backend.label_studio.tabs import NO_TAB, Tabs, ensure_default_tab
from backend.projects.pinning import pin_blind_set
from backend.store import Store
from backend.store.records import Link, Queue
from backend.suggesters import REASONS, NoAnswer
from backend.suggesters.registry import Sources
from backend.suggesters.versions import check_compared, config_notes
from backend.sync.changes import change_study, new_revision, project_facts, with_revision
from backend.sync.extra_params import take_row
from backend.sync.notes import withdraw_stale_notes
from backend.sync.reconcile import reconcile
from backend.sync.signposts import Signposts, fit_tab
from blind_policy.copies import current_copy
from blind_policy.errors import UserError
from blind_policy.settings import EXTRA_PARAMS, REVISION, Settings, check
from blind_policy.study import Study

UNCERTAINTY_SAMPLING = "Uncertainty sampling can serve every blind task last, which makes the arms unlike."


@dataclass
class Connected:
    study: Study
    changes: list[str]
    warnings: list[str]


def connect(
    store: Store,
    studio: LabelStudio,
    sources: Sources,
    number: int,
    url: str,
    values: Mapping[str, object],
    new_study: bool = False,
) -> Connected:
    """Repeatable. A first `connect` that fails leaves Label Studio and Redis as they were."""
    url = check_url(url)
    check(values)
    project, _ = studio.project(number)
    read_config(project.label_config)
    warnings = [UNCERTAINTY_SAMPLING] * samples_unevenly(store, project)
    installation = Installation(studio, project)

    with store.claims.hold(f"connect:{project.uid}"), installation.undo as undo:
        _check_backends(store, installation, project, new_study)
        if not store.studies.exists(project.uid):
            store.studies.create(Study(project.uid, secrets.token_hex(16), **project_facts(project)))
            undo.callback(store.studies.discard, project.uid)
        study = store.studies.get(project.uid)
        source_facts = _vet(sources, replace(study, **project_facts(project)), values)
        # Label Studio tests the backend through /setup, which has to know the model by then.
        early = ("model", "source_url", "source_file") if study.periods else values
        first = {name: value for name, value in values.items() if name in early}
        undo.callback(change_study, store, study.uid, {name: getattr(study.settings, name) for name in first})
        study = change_study(store, study.uid, first, **source_facts)

        if not study.connected:
            withdraw_stale_notes(store, studio, study)
        install(store, installation, study, url, study.settings.changed(values))
        if not study.periods:
            pin_blind_set(store, studio, store.studies.get(study.uid), installation.changes, warnings)
        facts = project_facts(studio.project_of(study)[0])
        study = change_study(store, study.uid, values, connected=True, **facts)
        store.studies.publish(study)
        undo.pop_all()
    reconcile(store, studio, study.uid)
    if study.settings.display == "after_label" and not listed_entry(studio, study.uid):
        warnings.append(NO_NOTICE)
    return Connected(study, installation.changes, [*config_notes(study), *warnings])


def samples_unevenly(store: Store, project: Project) -> bool:
    """A round sets that sampling itself, and its tasks are in neither arm."""
    return project.sampling == UNCERTAINTY and store.records.get(project.uid, Queue).sampling in (
        None,
        UNCERTAINTY,
    )


def install(store: Store, installation: Installation, study: Study, url: str, settings: Settings) -> None:
    link = store.records.find(study.uid, Link) or Link(secrets.token_urlsafe(24))
    copy = current_copy(with_revision(store, study.uid))
    if edited := dict(settings.extra_params().items() - study.settings.extra_params().items()):
        # These take effect when Label Studio tests the backend with them.
        copy = {**copy, **edited, REVISION: new_revision()}
    installation.ensure_backend(url, copy)
    installation.ensure_webhook(url, f"{study.uid}:{link.secret}")
    previous = installation.ensure_project()
    installation.ensure_tag(with_notice=settings.display == "after_label")
    if settings.display == "after_label":
        installation.ensure_notice()
    with store.claims.hold(f"signposts:{study.uid}"):
        # A note may have brought a tab meanwhile.
        link = store.records.find(study.uid, Link) or link
        link.url = url
        if made := ensure_default_tab(installation.studio, study.project):
            installation.undo.callback(installation.studio.sdk.views.delete, str(made))
            link.default_tab = made
        # What a repair finds is damage, and not how the project was before.
        if not study.connected:
            link.previous = previous | link.previous
        store.records.save(study.uid, link)
        installation.changes += fit_tab(store, installation.studio, study, link)


def _vet(sources: Sources, study: Study, values: Mapping[str, object]) -> dict[str, Any]:
    """Refuses settings that could not work. Gives the facts that a new source brings with it."""
    changed = replace(study, settings=study.settings.changed(values))
    if values.keys() & {"compared_controls", "source_url"}:
        check_compared(changed)
    if changed.settings.source_url in ("", study.settings.source_url):
        return {}
    try:
        return {"source_revision": sources.remote.revision(changed), "source_mark": ""}
    except NoAnswer as error:
        raise UserError(
            f"No ML backend answers /setup at source_url: {REASONS[error.reason].partition(';')[0]}."
        ) from None


def _check_backends(store: Store, installation: Installation, project: Project, new_study: bool) -> None:
    ours = installation.backend()
    if ours and not store.studies.exists(project.uid):
        if not new_study:
            raise UserError(
                f"Project {project.id} is connected, but this Redis does not hold its study. Check REDIS_URL "
                "or restore Redis; to give the old study up and draw a new blind set, add --new-study."
            )
        store.remains.note_loss(project.uid)
    if others := installation.others():
        raise UserError(
            f"Project {project.id} already has the ML backend {others[0]!r}, and Label Studio asks only one; "
            "remove it under Settings > Model, then connect again, with source_url set to its address if it "
            "is to keep answering."
        )


def change_settings(
    store: Store, studio: LabelStudio, sources: Sources, uid: str, values: Mapping[str, object]
) -> Study:
    study = store.studies.get(uid)
    facts = _vet(sources, study, values)
    if study.connected and any(name in EXTRA_PARAMS for name in values):
        backend = Installation(studio, studio.project_of(study)[0]).backend()
        if backend is None:
            raise UserError(
                f"Project {study.project} has lost its ML backend; run `blind-policy connect` again."
            )
        # A copy that the study has not seen yet would later pass for an edit, and undo this change.
        take_row(store, uid, backend)
    study = change_study(store, uid, values, **facts)
    if study.connected and values.keys() & {*EXTRA_PARAMS, "second_label_rate"}:
        reconcile(store, studio, uid)
    return study


def disconnect(store: Store, studio: LabelStudio, number: int) -> list[str]:
    """Works without the study too, so that a project whose Redis is lost can still be cleaned."""
    project, _ = studio.project(number)
    link = store.records.get(project.uid, Link)
    if store.studies.exists(project.uid) and store.studies.get(project.uid).connected:
        reconcile(store, studio, project.uid)
        with store.claims.hold(f"round:{project.uid}"):
            serve(store, studio, study := store.studies.get(project.uid), [])
            call_off(store, studio, study)
            change_study(store, project.uid, connected=False)
        # That check can take minutes, and the label config is about to be written back.
        project, _ = studio.project(number)
    installation = Installation(studio, project)
    if not store.studies.exists(project.uid) and installation.backend():
        store.remains.note_loss(project.uid)
        if studio.remove_markers(project.id):
            installation.changes.append(
                "Removed a round's markers; choose the sampling again under Settings > General."
            )
    installation.remove_backend()
    installation.restore_project(link.previous)
    with store.claims.hold(f"signposts:{project.uid}"):
        link = store.records.get(project.uid, Link)
        installation.remove_signposts(Tabs(link.tab or NO_TAB, link.default_tab))
        store.records.drop(project.uid, Signposts)
        store.records.drop(project.uid, Link)
    return installation.changes
