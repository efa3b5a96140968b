"""Checks the ledger against Label Studio, which sends each webhook once and for some things none."""

from backend.clock import now
from backend.label_studio.client import LabelStudioError
from backend.label_studio.payloads import Project
from backend.services import Services
from backend.store.studies import Progress
from backend.study.changes import change_study, project_facts
from backend.study.intake import observe_listing
from backend.study.settle import settle
from blind_policy.ledger import Task, mark_gone
from blind_policy.study import SECOND, Study

# Past this many changed tasks an export is the quicker way to read them.
_LISTED_AT_MOST = 1000
# The Date header is whole seconds, and a row is stamped a little before it is committed.
CLOCK_MARGIN = 2 * SECOND


def reconcile(services: Services, uid: str) -> None:
    """Reads the tasks that changed, and a full export only when the totals show that something else did.

    Label Studio keeps each export's file even after the snapshot is deleted, so they have to be rare.
    """
    store = services.store
    with store.claims.hold(f"reconcile:{uid}"):
        study = store.studies.get(uid)
        if not study.connected:
            return
        progress = store.studies.progress(uid)
        started = now()
        project, their_time = read_project(services, study)
        study = change_study(store, uid, **project_facts(project))

        asked_at = now()
        changed = services.label_studio.tasks_changed(study.project, progress.since, _LISTED_AT_MOST)
        tasks = observe_listing(store, study, changed or [], asked_at).values()
        if changed is None or _unexplained(services, study, project, progress):
            tasks = _read_everything(services, study).values()
            progress.drift = _drift(services, study, read_project(services, study)[0])

        settle(services, uid, progress.settled, tasks)
        progress.since, progress.checked_at = their_time - CLOCK_MARGIN, started
        progress.settled = len(study.periods)
        store.studies.save_progress(uid, progress)


def read_project(services: Services, study: Study) -> tuple[Project, int]:
    project, their_time = services.label_studio.project(study.project)
    if project.uid != study.uid:
        raise LabelStudioError(
            f"Project {study.project} in Label Studio is not the one that this study was made for.", 404
        )
    return project, their_time


def _drift(services: Services, study: Study, project: Project) -> tuple[int, ...]:
    totals = services.store.tasks.read(study.uid).totals
    ours = (totals.tasks, totals.labels, totals.predictions)
    return tuple(a - b for a, b in zip(project.totals, ours, strict=True))


def _unexplained(services: Services, study: Study, project: Project, progress: Progress) -> bool:
    """While people are labelling the totals move, so only a difference that holds still is believed."""
    drift = _drift(services, study, project)
    if not any(drift) or drift == progress.drift:
        return False
    return read_project(services, study)[0].totals == project.totals


def _read_everything(services: Services, study: Study) -> dict[str, Task]:
    store = services.store
    # Only a task that we knew before the export began can be missing from it because it was deleted.
    known = {task.key for task in store.tasks.scan(study.uid) if not task.deleted}
    asked_at = now()
    tasks = observe_listing(store, study, services.label_studio.export(study.project), asked_at)
    store.tasks.update(study.uid, list(known - tasks.keys()), lambda _, task: mark_gone(task, asked_at))
    return tasks
