"""Gets each answer from the model once, whichever process or twin asks, and keeps it in our store."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from msgspec.structs import replace

from backend.answering.health import claim_name, note_outcome
from backend.answering.pool import Pool, Urgency
from backend.answering.spending import meter
from backend.label_studio.payloads import TaskPayload, read_task
from backend.store import UNAVAILABLE, Store
from backend.store.trials import Trial
from backend.suggesters import NoAnswer, Suggester
from backend.suggesters.registry import Sources
from backend.sync.intake import revise
from blind_policy.errors import UserError
from blind_policy.ledger import Answer, Failure, Task, shows_the_same
from blind_policy.rescoring import answers_owed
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
    """Each future ends when the outcome is stored, and gives the reason for any failure."""

    def __init__(self, store: Store, sources: Sources) -> None:
        self._store, self._sources = store, sources
        self._pools: dict[Suggester, Pool] = {}

    def request(
        self, study: Study, version: str, task: Task, payload: TaskPayload, urgency: Urgency
    ) -> Future[str] | None:
        """None if there is no call to make. Nobody is expected to read the rationales of a batch."""
        can_wait = urgency in (Urgency.LABELLED, Urgency.AHEAD)
        if not worth_asking(task, version) or (can_wait and retry_in(task, version, self._store.now())):
            return None
        # Until twins are known, one text could be paid for twice.
        if study.connected and not study.knows_twins:
            return None
        failure, explained = task.failures.get(version), urgency != Urgency.BATCH
        work = partial(self._compute, study.uid, version, payload, failure, explained)
        return self._submit(study, version, claim_name(study.uid, version, task), payload, work, urgency)

    def try_out(self, study: Study, trial: Study, task: Task, payload: TaskPayload) -> Future[str]:
        """`trial` is the study as it would be with a candidate in use. Its answer enters no record."""
        work = partial(self._try_out, study, trial, task.question, payload)
        return self._submit(
            trial, trial.version, claim_name(study.uid, trial.version, task), payload, work, Urgency.BATCH
        )

    def explain(self, study: Study, version: str, task: Task, payload: TaskPayload) -> Future[str]:
        work = partial(self._explain, study.uid, version, payload)
        return self._submit(
            study, version, f"{claim_name(study.uid, version, task)}:why", payload, work, Urgency.LABELLED
        )

    def write(self, study: Study, model: str, request: str) -> str:
        """By the language model in use, unless another is named."""
        model = model or study.versions[study.version].source.name
        return self._sources.language_model.write(model, request, partial(meter, self._store, study, ""))

    def is_under_way(self, uid: str, version: str, task: Task) -> bool:
        return any(claim_name(uid, version, task) in pool for pool in self._pools.copy().values())

    def backlog(self) -> int:
        return sum(map(len, self._pools.copy().values()))

    def concurrency(self, study: Study) -> int:
        return self._sources.of(study, study.version).concurrency

    def _submit(
        self,
        study: Study,
        version: str,
        name: str,
        payload: TaskPayload,
        work: Callable[[], str],
        urgency: Urgency,
    ) -> Future[str]:
        def guarded() -> str:
            try:
                # An answer that was paid for is kept even if the claim is lost meanwhile.
                with self._store.claims.hold(name, guards_writes=False):
                    return work()
            except (*UNAVAILABLE, UserError) as error:
                log.warning("No answer was stored for task %s: %s", payload.id, error)
            except Exception:
                log.exception("No answer was stored for task %s", payload.id)
            return ""

        suggester = self._sources.of(study, version)
        pool = self._pools.get(suggester) or self._pools.setdefault(suggester, Pool(suggester.concurrency))
        return pool.submit(name, guarded, urgency)

    def _compute(
        self, uid: str, version: str, payload: TaskPayload, failure: Failure | None, explained: bool
    ) -> str:
        study, _, tasks = self._store.tasks.read(uid, [payload.key])
        task = tasks[payload.key]
        # While this waited, another process may have asked, or the admin may have changed the prompt.
        if version in task.answers or task.failures.get(version) != failure:
            return ""
        if not (study.connected and version == study.version) and version not in answers_owed(study, task):
            return ""
        trial = self._store.trials.get(uid, version, [task.question]).get(task.question)
        outcome: Answer | NoAnswer
        try:
            suggester, asked = self._sources.of(study, version), study.versions[version]
            metered = partial(meter, self._store, study, version)
            outcome = (trial and trial.answer) or suggester.answer(study, asked, payload, metered, explained)
        except NoAnswer as error:
            log.warning("The model gave no answer for task %s: %s", payload.id, error.reason)
            outcome = error
        self._keep(uid, version, payload, outcome)
        reason = outcome.reason if isinstance(outcome, NoAnswer) else ""
        if not (trial and trial.answer):
            note_outcome(self._store, study, version, reason)
        if task.labels and not reason:
            # Its job ends as soon as it looks, and so stops counting as waiting.
            self._store.jobs.schedule("answer", uid, [task.key])
        return reason

    def _try_out(self, study: Study, trial: Study, question: str, payload: TaskPayload) -> str:
        uid, name, version = study.uid, trial.version, trial.versions[trial.version]
        if self._store.trials.get(uid, name, [question]):
            return ""
        try:
            metered = partial(meter, self._store, study, name)
            answer = self._sources.for_trial(trial).answer(trial, version, payload, metered, False)
            kept = Trial(answer, hash_words(version.form.text(payload.data)))
        except NoAnswer as error:
            if not error.paid:
                return error.reason
            kept = Trial(None, reason=error.reason)
        self._store.trials.put(uid, name, {question: kept})
        return kept.reason

    def _explain(self, uid: str, version: str, payload: TaskPayload) -> str:
        """It is asked for once. A note must not wait for a model that is down."""
        study, _, tasks = self._store.tasks.read(uid, [payload.key])
        answer, rationale, reason = tasks[payload.key].answers.get(version), "", ""
        if answer is None or not answer.unexplained:
            return ""
        try:
            metered = partial(meter, self._store, study, "")
            rationale = self._sources.language_model.explain(
                study.versions[version], payload, answer, metered
            )
        except NoAnswer as error:
            reason = error.reason

        def keep(_: Study, task: Task) -> None:
            if task.answers.get(version) == answer:
                task.answers[version] = replace(answer, rationale=rationale, unexplained=False)

        revise(self._store, uid, [payload.key], keep)
        return reason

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
