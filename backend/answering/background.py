"""Answers that no request waits for: upcoming tasks, labelled ones, and those that `prelabel` queues."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from backend.answering.answers import retry_in
from backend.answering.pool import Urgency
from backend.bootstrap import Services
from backend.clock import now
from backend.label_studio.payloads import TaskPayload, read_task
from backend.store.jobs import Job
from backend.sync.intake import observe, observe_listing
from blind_policy.exposure import answers_owed
from blind_policy.ledger import Task, task_id
from blind_policy.study import Study

_CHECK_AGAIN = 5.0


def prepare_window(services: Services, uid: str) -> None:
    """The window moves only as people label, so spending is bounded by their work, not by the corpus."""
    study = services.store.studies.get(uid)
    if not (study.connected and study.version and study.knows_twins and study.settings.prepare_ahead):
        return
    asked_at = now()
    payloads = services.label_studio.next_tasks(study.project, study.settings.prepare_ahead)
    tasks = observe(services.store, uid, [read_task(payload, study, asked_at) for payload in payloads])
    answers = services.answers(study, study.version)
    for payload in payloads:
        answers.request(uid, study.version, tasks[payload.key], payload, Urgency.AHEAD)


def answer_labelled(services: Services, uid: str, jobs: Sequence[Job]) -> None:
    """Asks for the answers that labels lack, and looks again until each is there or hopeless."""
    study, _, tasks = services.store.tasks.read(uid, [job.task for job in jobs])
    waits = {key: _wait(study, task) for key, task in tasks.items()}
    due = [key for key, wait in waits.items() if wait == 0]
    found = _as_they_are_now(services, study, due)
    for key in due:
        waits[key] = _CHECK_AGAIN if key in found else None
    for task, payload in found.values():
        for version in answers_owed(study, task):
            services.answers(study, version).request(uid, version, task, payload, Urgency.LABELLED)
    for job in jobs:
        services.store.jobs.finish(job, waits.get(job.task))


def answer_queued(services: Services, uid: str, jobs: Sequence[Job]) -> None:
    """Each job ends with one attempt. Whoever queued it decides whether to try again."""
    study, _, tasks = services.store.tasks.read(uid, [job.task for job in jobs])
    wanted = [
        key for key, task in tasks.items() if study.version and retry_in(task, study.version) is not None
    ]
    answers = services.answers(study, study.version)
    # Until twins are known, one text could be paid for twice.
    later = {
        key for key in wanted if not study.knows_twins or answers.is_under_way(uid, study.version, tasks[key])
    }
    found = _as_they_are_now(services, study, [key for key in wanted if key not in later])

    def finish(job: Job, _: Future[None]) -> None:
        services.store.jobs.cancel(job.kind, uid, [job.task])

    for job in jobs:
        if job.task in found and (
            future := answers.request(uid, study.version, *found[job.task], Urgency.BATCH)
        ):
            future.add_done_callback(partial(finish, job))
        else:
            services.store.jobs.finish(job, _CHECK_AGAIN if job.task in later else None)


def fetch(services: Services, study: Study, keys: Sequence[str]) -> dict[str, TaskPayload]:
    return {
        task.key: task for task in services.label_studio.tasks_by_id(study.project, [*map(task_id, keys)])
    }


def _as_they_are_now(
    services: Services, study: Study, keys: Sequence[str]
) -> dict[str, tuple[Task, TaskPayload]]:
    """No webhook tells of an edited text, and an answer is kept only for the text that the record knows."""
    asked_at, payloads = now(), fetch(services, study, keys)
    tasks = observe_listing(services.store, study, payloads.values(), asked_at)
    return {key: (tasks[key], payloads[key]) for key in keys if key in payloads}


def _wait(study: Study, task: Task) -> float | None:
    waits = (retry_in(task, version) for version in answers_owed(study, task))
    return min((wait for wait in waits if wait is not None), default=None)
