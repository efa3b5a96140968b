"""Has several versions answer the same cases, and asks only for what none of our stores holds."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import batched

from backend.answering.answers import Answers, worth_asking
from backend.answering.pool import Urgency
from backend.label_studio.client import LabelStudio
from backend.label_studio.payloads import TaskPayload
from backend.progress import progress
from backend.store import Store
from backend.suggesters import HALTING, REASONS
from backend.sync.intake import refresh
from blind_policy.comparing.cases import Case
from blind_policy.errors import UserError
from blind_policy.ledger import Answer
from blind_policy.study import Study

_LISTED = 100
_PASSES = 2
_HALT_AFTER = 5

type Held = dict[str, Answer | str]
"""By question: the answer, or why there is none."""


def held_by(store: Store, trial: Study, cases: Sequence[Case]) -> Held:
    """`trial` is the study with the candidate in use. What is missing here is worth asking for."""
    stored = store.trials.get(trial.uid, trial.version, [case.task.question for case in cases])
    held: Held = {question: kept.answer or kept.reason for question, kept in stored.items()}
    for task in (case.task for case in cases):
        failure = task.failures.get(trial.version)
        if answer := task.answers.get(trial.version):
            held[task.question] = answer
        elif failure and not worth_asking(task, trial.version):
            held.setdefault(task.question, failure.reason)
        elif trial.settings.source_file:
            held.setdefault(task.question, "not_in_file")
    return held


def answers_in(held: Held) -> dict[str, Answer]:
    return {question: answer for question, answer in held.items() if isinstance(answer, Answer)}


class Bench:
    """`halted` says, by version, why no other task would fare better."""

    def __init__(self, store: Store, studio: LabelStudio, answers: Answers, study: Study) -> None:
        self._store, self._studio, self._answers, self._study = store, studio, answers, study
        self._payloads: dict[str, TaskPayload | None] = {}
        self._failing: defaultdict[str, int] = defaultdict(int)
        self.halted: dict[str, str] = {}

    def payloads(self, cases: Sequence[Case]) -> Iterator[tuple[Case, TaskPayload]]:
        """Without the tasks that have been deleted or edited meanwhile."""
        for chunk in batched(cases, _LISTED, strict=False):
            if new := [case.task for case in chunk if case.task.key not in self._payloads]:
                found = refresh(self._store, self._studio, self._study, [task.key for task in new])
                for task in new:
                    now, payload = found.get(task.key, (task, None))
                    self._payloads[task.key] = payload if now.question == task.question else None
            yield from ((case, payload) for case in chunk if (payload := self._payloads[case.task.key]))

    def run(self, trials: Sequence[Study], cases: Sequence[Case], what: str = "Answering") -> dict[str, Held]:
        """By version."""
        by_version = {trial.version: trial for trial in trials}
        passing: dict[tuple[str, str], str] = {}
        for attempt in range(_PASSES + 1):
            tasks = self._store.tasks.read(self._study.uid, [case.task.key for case in cases]).tasks
            now = [case._replace(task=tasks[case.task.key]) for case in cases]
            held = {version: held_by(self._store, trial, now) for version, trial in by_version.items()}
            wanted = {
                case.task.key: [t for t in by_version.values() if case.task.question not in held[t.version]]
                for case in now
            }
            if attempt == _PASSES or not any(wanted.values()):
                break
            passing |= self._ask([case for case in now if wanted[case.task.key]], wanted, what)
        for (version, question), reason in passing.items():
            held[version].setdefault(question, reason)
        return held

    def _ask(
        self, cases: Sequence[Case], wanted: dict[str, list[Study]], what: str
    ) -> dict[tuple[str, str], str]:
        """Few calls wait at a time, so stopping stops the spending. Gives why each that failed did."""
        total, done, failed = sum(map(len, wanted.values())), 0, {}
        running: dict[Future[str], tuple[str, str]] = {}

        def collect(down_to: int) -> None:
            nonlocal done
            while len(running) > down_to:
                for future in wait(running, 0.5, FIRST_COMPLETED).done:
                    version, question = running.pop(future)
                    done += 1
                    if reason := self._noted(version, future.result()):
                        failed[version, question] = reason
                progress(what, done, total)

        for case, payload in self.payloads(cases):
            for trial in (trial for trial in wanted[case.task.key] if trial.version not in self.halted):
                if trial.version == self._study.version:
                    future = self._answers.request(trial, trial.version, case.task, payload, Urgency.BATCH)
                else:
                    future = self._answers.try_out(self._study, trial, case.task, payload)
                if future:
                    running[future] = trial.version, case.task.question
                collect(3 * self._answers.concurrency(trial))
        collect(0)
        return failed

    def _noted(self, version: str, reason: str) -> str:
        if reason == "budget_spent":
            raise UserError(f"Stopped, because {REASONS[reason]}. The answers so far are kept.")
        # A dropped connection or two is no reason to give up.
        self._failing[version] = self._failing[version] + 1 if reason in HALTING else 0
        if self._failing[version] >= _HALT_AFTER:
            self.halted[version] = reason
        return reason


def commonest_reason(held: Held) -> str | None:
    reasons = Counter(reason for reason in held.values() if isinstance(reason, str))
    return REASONS[reasons.most_common(1)[0][0]] if reasons else None
