"""Answers that nobody is waiting for: a window of upcoming tasks, and tasks that are already labelled."""

from collections.abc import Sequence

from backend.clock import now
from backend.label_studio.payloads import read_task
from backend.services import Services
from backend.study.answers import retry_in
from backend.study.changes import current_form
from backend.study.intake import observe
from backend.study.pool import Urgency
from blind_policy.exposure import answers_owed
from blind_policy.ledger import Task, task_id
from blind_policy.study import Study

_CHECK_AGAIN = 5.0


def prepare_window(services: Services, uid: str) -> None:
    """The window moves only as people label, so spending is bounded by their work, not by the corpus."""
    study = services.store.studies.get(uid)
    if not (study.connected and study.version and study.settings.prepare_ahead):
        return
    form, asked_at = current_form(study), now()
    payloads = services.label_studio.next_tasks(study.project, study.settings.prepare_ahead)
    tasks = observe(services.store, uid, [read_task(payload, form, asked_at) for payload in payloads])
    for payload in payloads:
        services.answers.request(uid, study.version, tasks[payload.key], payload, Urgency.AHEAD)


def answer_labelled(services: Services, uid: str, keys: Sequence[str]) -> dict[str, float]:
    """Asks for the answers that labels lack. Gives the seconds after which to look at a task again."""
    study, _, tasks = services.store.tasks.read(uid, keys)
    waits = {key: wait for key, task in tasks.items() if (wait := _wait(study, task)) is not None}
    due = [key for key, wait in waits.items() if wait == 0]
    found = {
        task.key: task for task in services.label_studio.tasks_by_id(study.project, [*map(task_id, due)])
    }
    for key in due:
        if key not in found:
            del waits[key]
            continue
        for version in answers_owed(study, tasks[key]):
            services.answers.request(uid, version, tasks[key], found[key], Urgency.LABELLED)
        waits[key] = _CHECK_AGAIN
    return waits


def _wait(study: Study, task: Task) -> float | None:
    waits = (retry_in(task, version) for version in answers_owed(study, task))
    return min((wait for wait in waits if wait is not None), default=None)
