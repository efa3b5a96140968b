"""Answers that no request waits for: upcoming tasks, labelled ones, and those that `prelabel` queues."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from backend.answering.answers import Answers, retry_in, worth_asking
from backend.answering.pool import Urgency
from backend.label_studio.client import LabelStudio
from backend.label_studio.payloads import read_task
from backend.store import Store
from backend.store.jobs import Job
from backend.sync.intake import observe, refresh
from blind_policy.ledger import Task
from blind_policy.rescoring import answers_owed
from blind_policy.study import Study

_CHECK_AGAIN = 5.0
_BACKLOG = 1000


def prepare_window(store: Store, studio: LabelStudio, answers: Answers, uid: str) -> None:
    """The window moves only as people label, so spending is bounded by their work, not by the corpus."""
    study = store.studies.get(uid)
    if not (study.connected and study.version and study.knows_twins and study.settings.prepare_ahead):
        return
    asked_at = store.now()
    payloads = studio.tasks(study.project).untouched(study.settings.prepare_ahead)
    tasks = observe(store, uid, [read_task(payload, study, asked_at) for payload in payloads])
    for payload in payloads:
        answers.request(study, study.version, tasks[payload.key], payload, Urgency.AHEAD)


def answer_labelled(
    store: Store, studio: LabelStudio, answers: Answers, uid: str, jobs: Sequence[Job]
) -> None:
    """Asks for the answers that labels lack, and looks again until each is there or hopeless."""
    study, _, tasks = store.tasks.read(uid, [job.task for job in jobs])
    waits = {key: _wait(study, task, store.now()) for key, task in tasks.items()}
    owed = {key: answers_owed(study, tasks[key]) for key, wait in waits.items() if wait == 0}
    busy, due = answers.backlog() > _BACKLOG, []
    for key, versions in owed.items():
        task, waits[key] = tasks[key], _CHECK_AGAIN
        later = busy and all(_urgency(study, task, version) == Urgency.BATCH for version in versions)
        due += [key] * (not later and not all(answers.is_under_way(uid, v, task) for v in versions))
    found = refresh(store, studio, study, due)
    waits |= dict.fromkeys(set(due) - found.keys())
    for task, payload in found.values():
        for version in answers_owed(study, task):
            answers.request(study, version, task, payload, _urgency(study, task, version))
    for job in jobs:
        store.jobs.finish(job, waits.get(job.task))


def answer_queued(store: Store, studio: LabelStudio, answers: Answers, uid: str, jobs: Sequence[Job]) -> None:
    """Each job ends with one attempt. Whoever queued it decides whether to try again."""
    study, _, tasks = store.tasks.read(uid, [job.task for job in jobs])
    wanted = [key for key, task in tasks.items() if study.version and worth_asking(task, study.version)]
    later = {
        key for key in wanted if not study.knows_twins or answers.is_under_way(uid, study.version, tasks[key])
    }
    found = refresh(store, studio, study, [key for key in wanted if key not in later])

    def finish(job: Job, _: Future[str]) -> None:
        store.jobs.cancel(job.kind, uid, [job.task])

    for job in jobs:
        if job.task in found and (
            future := answers.request(study, study.version, *found[job.task], Urgency.BATCH)
        ):
            future.add_done_callback(partial(finish, job))
        else:
            store.jobs.finish(job, _CHECK_AGAIN if job.task in later else None)


def _urgency(study: Study, task: Task, version: str) -> Urgency:
    """Scoring a new version on old labels must not hold up the answer for a new label."""
    given_under = (study.periods[label.period].version for label in task.labels if not label.before_study)
    return Urgency.LABELLED if version in given_under else Urgency.BATCH


def _wait(study: Study, task: Task, at: int) -> float | None:
    versions = (version for version in answers_owed(study, task) if worth_asking(task, version))
    return min((retry_in(task, version, at) for version in versions), default=None)
