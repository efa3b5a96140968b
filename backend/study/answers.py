"""Gets each answer from the model once, whichever process asks, and keeps it in our store."""

import logging
from concurrent.futures import Future

from redis import RedisError

from backend.clock import now
from backend.label_studio.payloads import TaskPayload
from backend.label_studio.task_text import digest
from backend.store import Store
from backend.study.pool import Pool, Urgency
from backend.suggesters import NoAnswer, Suggester
from blind_policy.errors import UserError
from blind_policy.exposure import reveal_due
from blind_policy.ledger import Answer, Failure, Task
from blind_policy.study import SECOND, Study

log = logging.getLogger(__name__)

_PAID_ATTEMPTS = 3


def retry_in(task: Task, version: str) -> float | None:
    """Seconds until the model should be asked, unprompted, for this answer. None means never."""
    failure = task.failures.get(version)
    if version in task.answers or (failure and failure.paid >= _PAID_ATTEMPTS):
        return None
    if failure is None:
        return 0
    return max(0, (failure.at - now()) / SECOND + min(5 << min(failure.attempts - 1, 8), 900))


class Answers:
    def __init__(self, store: Store, suggester: Suggester, concurrency: int) -> None:
        self._store = store
        self._suggester = suggester
        self._pool = Pool(concurrency)

    def request(
        self, uid: str, version: str, task: Task, payload: TaskPayload, urgency: Urgency
    ) -> Future[None] | None:
        """Ends when the answer or its failure is stored. None if there is no call to make."""
        wait = retry_in(task, version)
        if wait is None or (wait > 0 and urgency in (Urgency.LABELLED, Urgency.AHEAD)):
            return None
        failure = task.failures.get(version)
        return self._pool.submit(
            (uid, version, task.key), lambda: self._guarded(uid, version, payload, failure), urgency
        )

    def _guarded(self, uid: str, version: str, payload: TaskPayload, failure: Failure | None) -> None:
        try:
            with self._store.claims.hold(f"answer:{uid}:{version}:{payload.key}"):
                self._compute(uid, version, payload, failure)
        except (RedisError, UserError) as error:
            log.warning("No answer was stored for task %s: %s", payload.id, error)
        except Exception:
            log.exception("No answer was stored for task %s", payload.id)

    def _compute(self, uid: str, version: str, payload: TaskPayload, failure: Failure | None) -> None:
        study, _, tasks = self._store.tasks.read(uid, [payload.key])
        task = tasks[payload.key]
        # While this waited, another process may have asked, or the admin may have changed the prompt.
        if version in task.answers or task.failures.get(version) != failure:
            return
        if not task.labels and (version != study.version or not study.connected):
            return
        outcome: Answer | NoAnswer
        try:
            outcome = self._suggester.answer(study, study.versions[version], payload)
            outcome.digest = digest(study.versions[version].form, payload.data)
        except NoAnswer as error:
            log.warning("The model gave no answer for task %s: %s", payload.id, error.reason)
            outcome = error

        def keep(study: Study, task: Task) -> bool:
            last = task.failures.pop(version, None) or Failure("", 0, 0, 0)
            if isinstance(outcome, NoAnswer):
                task.failures[version] = Failure(
                    outcome.reason, last.paid + outcome.paid, last.attempts + 1, now()
                )
            else:
                task.answers.setdefault(version, outcome)
            return reveal_due(study, task) is not None

        if self._store.tasks.update(uid, [payload.key], keep).get(payload.key):
            self._store.jobs.schedule("reveal", uid, [payload.key])
