"""Gets each answer from the model once, whichever process or twin asks, and keeps it in our store."""

import logging
import time
from concurrent.futures import Future
from functools import partial

from backend.answering.pool import Pool, Urgency
from backend.answering.spending import meter
from backend.label_studio.payloads import TaskPayload, read_task
from backend.store import UNAVAILABLE, Store
from backend.store.records import ModelHealth
from backend.suggesters import HALTING, NoAnswer, Suggester
from backend.suggesters.registry import Sources
from backend.sync.intake import revise
from blind_policy.errors import UserError
from blind_policy.ledger import Answer, Failure, Task, shows_the_same
from blind_policy.study import SECOND, Study
from blind_policy.words import hash_words

log = logging.getLogger(__name__)

_PAID_ATTEMPTS = 3
_KEEP_TRYING = 60


def worth_asking(task: Task, version: str) -> bool:
    failure = task.failures.get(version)
    return not (version in task.answers or task.outdated or (failure and failure.paid >= _PAID_ATTEMPTS))


def retry_in(task: Task, version: str, at: int) -> float:
    """Seconds until the model should be asked again, if nobody is waiting for the answer."""
    if (failure := task.failures.get(version)) is None:
        return 0
    return max(0, (failure.at - at) / SECOND + min(5 << min(failure.attempts - 1, 8), 900))


class Answers:
    def __init__(self, store: Store, sources: Sources) -> None:
        self._store, self._sources = store, sources
        self._pools: dict[Suggester, Pool] = {}

    def request(
        self, study: Study, version: str, task: Task, payload: TaskPayload, urgency: Urgency
    ) -> Future[None] | None:
        """Ends when the answer or its failure is stored. None if there is no call to make."""
        can_wait = urgency in (Urgency.LABELLED, Urgency.AHEAD)
        if not worth_asking(task, version) or (can_wait and retry_in(task, version, self._store.now())):
            return None
        # Until twins are known, one text could be paid for twice.
        if study.connected and not study.knows_twins:
            return None
        name, suggester = _name(study.uid, version, task), self._sources.of(study, version)
        work = partial(self._guarded, name, study.uid, version, payload, task.failures.get(version))
        pool = self._pools.get(suggester) or self._pools.setdefault(suggester, Pool(suggester.concurrency))
        return pool.submit(name, work, urgency)

    def is_under_way(self, uid: str, version: str, task: Task) -> bool:
        return any(_name(uid, version, task) in pool for pool in self._pools.copy().values())

    def _guarded(
        self, name: str, uid: str, version: str, payload: TaskPayload, failure: Failure | None
    ) -> None:
        try:
            # An answer that was paid for is kept even if the claim is lost meanwhile.
            with self._store.claims.hold(name, guards_writes=False):
                self._compute(uid, version, payload, failure)
        except (*UNAVAILABLE, UserError) as error:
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
            suggester, asked = self._sources.of(study, version), study.versions[version]
            outcome = suggester.answer(study, asked, payload, partial(meter, self._store, study))
        except NoAnswer as error:
            log.warning("The model gave no answer for task %s: %s", payload.id, error.reason)
            outcome = error
        self._keep(uid, version, payload, outcome)
        problem = outcome.reason if isinstance(outcome, NoAnswer) and outcome.reason in HALTING else ""
        if self._store.records.get(uid, ModelHealth).problem != problem:
            self._store.records.save(uid, ModelHealth(problem))

    def _keep(self, uid: str, version: str, payload: TaskPayload, outcome: Answer | NoAnswer) -> None:
        def keep(study: Study, task: Task) -> None:
            if not shows_the_same(task, read_task(payload, study, self._store.now())):
                return
            last = task.failures.pop(version, None) or Failure("", 0, 0, 0)
            if isinstance(outcome, NoAnswer):
                task.failures[version] = Failure(
                    outcome.reason, last.paid + outcome.paid, last.attempts + 1, self._store.now()
                )
            else:
                task.answers.setdefault(version, outcome)
                task.words = hash_words(study.versions[version].form.text(payload.data))

        # The answer has been paid for, so it is worth sitting out a restart of Redis.
        deadline = time.monotonic() + _KEEP_TRYING
        while True:
            try:
                revise(self._store, uid, [payload.key], keep)
                return
            except UNAVAILABLE:
                if isinstance(outcome, NoAnswer) or time.monotonic() > deadline:
                    raise
                time.sleep(0.5)


def _name(uid: str, version: str, task: Task) -> str:
    return f"answer:{uid}:{version}:{task.question}"
