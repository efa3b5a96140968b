"""Checks the ledger against Label Studio, which sends each webhook once and for some things none."""

from msgspec.structs import replace

from backend.label_studio.client import LabelStudio
from backend.label_studio.installation import Installation
from backend.label_studio.payloads import Project, TaskPayload
from backend.store import Store
from backend.store.records import Names, Progress
from backend.sync.changes import take_project
from backend.sync.consequences import apply_settings
from backend.sync.extra_params import sync_extra_params
from backend.sync.intake import queue_follow_ups
from backend.sync.rollback import Recovery
from backend.sync.signposts import fit_to_mode
from blind_policy.ledger import Task
from blind_policy.study import SECOND, Study

# The Date header is whole seconds, and a row is stamped a little before it is committed.
_CLOCK_MARGIN = 2 * SECOND


def reconcile(store: Store, studio: LabelStudio, uid: str) -> None:
    """Reads the tasks that changed, and all of them only when the totals show that something else did."""
    with store.claims.hold(f"reconcile:{uid}"):
        study = store.studies.get(uid)
        if not study.connected:
            return
        progress = store.records.get(uid, Progress)
        started = store.now()
        project, their_time = studio.project_of(study)
        installation = Installation(studio, project)
        left_mark = installation.mark()
        if progress.mark and left_mark > progress.mark:
            store.studies.note_rollback(uid)
        sync_extra_params(store, uid, installation)
        study = take_project(store, study, project)
        if not study.knows_twins:
            study = _begin_matching(store, uid)
        recovery = Recovery(store, uid, their_time - _CLOCK_MARGIN)

        asked_at = store.now()
        since = progress.since if recovery.since is None else min(progress.since, recovery.since)
        listed = studio.tasks(study.project).changed(since) if study.matched else None
        changed: list[Task] | None = list(recovery.observe(listed or [], asked_at).values())
        if listed is not None and _drift(store, study, project)[0] < progress.drift[0]:
            known = [task.key for task in store.tasks.scan(uid) if not task.deleted]
            asked_at = store.now()
            recovery.bury([*studio.tasks(study.project).missing(known)], asked_at)
        # While any task is unaccounted for, it may have gone while Redis was losing writes.
        if listed is not None and recovery.since is not None and not _drift(store, study, project)[0]:
            recovery.finish()
        behind = listed is None or recovery.since is not None
        behind = behind or _unexplained(store, studio, study, project, progress)
        # Reading everything would slow a handoff down. The handoff asks for a check when it ends.
        if not study.matched or (behind and not store.claims.is_held(f"handoff:{uid}")):
            _read_everything(store, studio, study, project, recovery)
            behind, changed, progress.drift = False, None, _drift(store, study, project)
            if any(progress.drift):
                progress.drift = _drift(store, study, studio.project_of(study)[0])
        _learn_names(store, studio, uid, changed)

        apply_settings(store, studio, uid, progress, changed)
        if not behind:
            progress.since, progress.checked_at = their_time - _CLOCK_MARGIN, started
        # A mark is needed only to give lost writes away, so an idle project costs Label Studio no write.
        if (writes := store.studies.writes(uid)) != progress.writes or left_mark != progress.mark:
            progress.mark, progress.writes = max(store.now(), progress.mark, left_mark), writes
        store.records.save(uid, progress)
        if progress.mark != left_mark:
            # Only once Redis is sure to keep it, or a failover would look like a loss.
            store.studies.confirm(uid)
            installation.leave_mark(progress.mark)
        fit_to_mode(store, studio, uid)


def check_disconnected(store: Store, studio: LabelStudio, study: Study) -> Study:
    """For an export. Nothing else checks that the project is still the study's, or learns its twins."""
    project, their_time = studio.project_of(study)
    if not study.knows_twins:
        with store.claims.hold(f"reconcile:{study.uid}"):
            study = _begin_matching(store, study.uid)
            recovery = Recovery(store, study.uid, their_time - _CLOCK_MARGIN)
            _read_everything(store, studio, study, project, recovery)
    return store.studies.get(study.uid)


def _learn_names(store: Store, studio: LabelStudio, uid: str, changed: list[Task] | None) -> None:
    names = store.records.get(uid, Names).by_id
    if changed is None or {str(x.annotator) for task in changed for x in task.labels} - names.keys():
        store.records.save(uid, Names(names | studio.names()))


def _drift(store: Store, study: Study, project: Project) -> tuple[int, ...]:
    totals = store.tasks.read(study.uid).totals
    ours = (totals.tasks, totals.labels, totals.predictions)
    return tuple(a - b for a, b in zip(project.totals, ours, strict=True))


def _unexplained(
    store: Store, studio: LabelStudio, study: Study, project: Project, progress: Progress
) -> bool:
    """While people are labelling the totals move, so only a difference that holds still is believed."""
    drift = _drift(store, study, project)
    if not any(drift) or drift == progress.drift:
        return False
    return studio.project_of(study)[0].totals == project.totals


def _read_everything(
    store: Store, studio: LabelStudio, study: Study, project: Project, recovery: Recovery
) -> None:
    # Only a task that we knew before the reading began can be missing from it because it was deleted.
    missing = {task.key for task in store.tasks.scan(study.uid) if not task.deleted}
    asked_at = store.now()
    for block in studio.tasks(project.id).everything(TaskPayload, project.task_number):
        missing -= recovery.observe(block, asked_at).keys()
    recovery.bury(missing, asked_at)
    recovery.finish()
    if not study.matched:
        _end_matching(store, study)


def _begin_matching(store: Store, uid: str) -> Study:
    """After a change of the fields that the label config shows, or an upgrade, any tasks may be twins."""
    study = store.studies.update(uid, Study.rematching)[1]
    # Counting links the records of format 1, also of tasks that Label Studio no longer has.
    store.tasks.tally(uid)
    return study


def _end_matching(store: Store, read: Study) -> None:
    store.studies.update(read.uid, lambda study: replace(study, matched=study.views == read.views))
    # Notes and answers were held back meanwhile.
    study = store.studies.get(read.uid)
    queue_follow_ups(store, study.uid, ((study, task) for task in store.tasks.scan(study.uid)))
    store.jobs.schedule("prepare", read.uid)
