"""`connect`, `set` and `disconnect`."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from backend.clock import now
from backend.label_studio.installation import Installation, check_url
from backend.label_studio.label_config import read_config
from backend.label_studio.payloads import Project, read_task
from backend.services import Services
from backend.store.studies import Link, Progress
from backend.study.changes import change_study, project_facts
from backend.study.intake import observe
from backend.study.reconcile import CLOCK_MARGIN, read_project, reconcile
from blind_policy.assignment import draw, enters_draw, opening_cut
from blind_policy.errors import UserError
from blind_policy.settings import EXTRA_PARAMS, Settings
from blind_policy.study import Study


@dataclass
class Connected:
    study: Study
    changes: list[str]
    warnings: list[str]


def connect(
    services: Services, number: int, url: str, values: Mapping[str, object], new_study: bool = False
) -> Connected:
    """Repeatable. A first `connect` that fails leaves Label Studio and Redis as they were."""
    store, url = services.store, check_url(url)
    Settings().changed(values)
    project, their_time = services.label_studio.project(number)
    warnings = list(read_config(project.label_config).warnings)
    if project.sampling == "Uncertainty sampling":
        warnings.append(
            "Uncertainty sampling can serve every blind task last; choose sequential or random sampling."
        )
    installation = Installation(services.label_studio, project)

    with store.claims.hold(f"connect:{project.uid}"), installation.undo as undo:
        _check_backends(services, installation, project, new_study)
        if not store.studies.exists(project.uid):
            store.studies.create(Study(project.uid, secrets.token_hex(16), **project_facts(project)))
            undo.callback(store.studies.discard, project.uid)
        study = store.studies.get(project.uid)
        if not study.periods:
            # Label Studio tests the backend through /setup, which has to know the model by then.
            study = change_study(store, study.uid, values)
        elif "model" in values:
            undo.callback(change_study, store, study.uid, {"model": study.settings.model})
            change_study(store, study.uid, {"model": values["model"]})

        link = store.studies.link(study.uid) or Link(secrets.token_urlsafe(24))
        installation.ensure_backend(url, services.ml_login(), study.settings.changed(values))
        installation.ensure_webhook(url, f"{study.uid}:{link.secret}")
        link.tab, default_tab = installation.ensure_tabs(link.tab)
        link.url, link.default_tab = url, default_tab or link.default_tab
        link.previous = installation.ensure_project(link.tab) | link.previous
        store.studies.save_link(study.uid, link)
        if not study.periods:
            _pin_blind_set(services, study, their_time, installation.changes, warnings)
        facts = project_facts(read_project(services, study)[0])
        study = change_study(store, study.uid, values, connected=True, **facts)
        store.studies.publish(study)
        undo.pop_all()
    reconcile(services, study.uid)
    return Connected(study, installation.changes, warnings)


def _check_backends(
    services: Services, installation: Installation, project: Project, new_study: bool
) -> None:
    ours = installation.backend()
    if ours and not new_study and not services.store.studies.exists(project.uid):
        raise UserError(
            f"Project {project.id} is connected, but this Redis does not hold its study. Check REDIS_URL or "
            "restore Redis; to give the old study up and draw a new blind set, add --new-study."
        )
    for backend in installation.backends():
        if not ours or backend["id"] != ours["id"]:
            raise UserError(
                f"Project {project.id} already has the ML backend {backend['title']!r}, and Label Studio "
                "asks only one; remove it under Settings > Model, then connect again."
            )


def _pin_blind_set(
    services: Services, study: Study, their_time: int, changes: list[str], warnings: list[str]
) -> None:
    asked_at = now()
    sightings = [
        read_task(task, None, asked_at, True) for task in services.label_studio.export(study.project)
    ]
    for seen in sightings:
        for label in seen.labels:
            label.before_study = True
    draws = [draw(study, seen.key) for seen in sightings if enters_draw(seen)]
    tasks = observe(services.store, study.uid, sightings, opening_cut(draws, study.settings))
    services.store.studies.save_progress(study.uid, Progress(since=their_time - CLOCK_MARGIN))

    blind = sum(task.blind_from is not None for task in tasks.values())
    changes.append(f"Pinned {blind:,} of {len(tasks):,} tasks as blind.")
    if used := sorted(seen.id for seen in sightings if not enters_draw(seen)):
        ids = ", ".join(map(str, used[:10])) + (", ..." if len(used) > 10 else "")
        warnings.append(
            f"Tasks that already carry labels or predictions cannot be blind: {len(used):,} (ids {ids})."
        )


def change_settings(services: Services, uid: str, values: Mapping[str, object]) -> Study:
    store = services.store
    study = store.studies.get(uid)
    settings = study.settings.changed(values)
    link = store.studies.link(uid)
    if study.connected and link and any(name in EXTRA_PARAMS for name in values):
        # Label Studio sends its copy with every /setup, so a change made only here would be undone.
        installation = Installation(services.label_studio, read_project(services, study)[0])
        if installation.backend() is None:
            raise UserError(
                f"Project {study.project} has lost its ML backend; run `blind-policy connect` again."
            )
        installation.ensure_backend(link.url, services.ml_login(), settings)
        study = change_study(store, uid, values)
        reconcile(services, uid)
        return study
    return change_study(store, uid, values)


def disconnect(services: Services, number: int) -> list[str]:
    """Works without the study too, so that a project whose Redis is lost can still be cleaned."""
    store = services.store
    project, _ = services.label_studio.project(number)
    link = store.studies.link(project.uid) or Link("")
    if store.studies.exists(project.uid) and store.studies.get(project.uid).connected:
        reconcile(services, project.uid)
        change_study(store, project.uid, connected=False)
    installation = Installation(services.label_studio, project)
    installation.remove_backend()
    installation.restore_project(link.previous)
    installation.remove_tabs(link.tab, link.default_tab)
    store.studies.save_link(project.uid, None)
    return installation.changes
