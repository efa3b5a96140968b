"""Reads a round from the store: each cut as it stands, and the tasks to label next."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from backend.store import Store
from backend.store.records import Orders
from blind_policy.certification.audit import Audit, examine
from blind_policy.certification.rounds import Stage, audited, awaits_label, first_blind
from blind_policy.classification import classify
from blind_policy.ledger import Task
from blind_policy.study import Study
from blind_policy.tally import Cells

WAVE = 50
_STEP = 100


class Head(NamedTuple):
    """The start of an order, as far as labelling has come and at least one wave further."""

    name: str
    order: Sequence[str]
    tasks: list[Task]

    @property
    def skipped(self) -> list[str]:
        return [task.key for task in self.tasks if awaits_label(task) and task.labels]

    @property
    def fresh(self) -> list[str]:
        return [task.key for task in self.tasks if awaits_label(task) and not task.labels]


class RoundView:
    """Of the study's last round."""

    def __init__(self, store: Store, study: Study, cells: Cells) -> None:
        self._store, self._study = store, study
        self.round = study.rounds[-1]
        self.orders = store.records.get(study.uid, Orders, self.round.number)
        rows = cells.rows("", "round")
        self._members = {(band, state): n for number, band, state, n in rows if number == self.round.number}
        self.head = cache(self._head)
        self.stage = cache(self._stage)

    def _head(self, cut: int | None) -> Head:
        """Of a cut's order, or of the audit's."""
        order = self.orders.audit if cut is None else self.orders.cuts[cut]
        head = Head(f"{self.round.number}/{cut}", order, [])
        while len(head.tasks) < len(order) and len(head.fresh) <= WAVE:
            keys = order[len(head.tasks) : len(head.tasks) + max(_STEP, len(head.tasks) // 2)]
            head.tasks.extend(map(self._store.tasks.read(self._study.uid, keys).tasks.__getitem__, keys))
        return head

    def _stage(self, cut: int) -> Stage:
        head = self.head(cut)
        outcomes = [first_blind(self.round, classify(self._study, task)) for task in head.tasks]
        exhausted = not any(awaits_label(task) or self._awaits_answer(task) for task in head.tasks)
        return Stage(self.round, cut, outcomes, self._members, exhausted)

    def _awaits_answer(self, task: Task) -> bool:
        failure = task.failures.get(self.round.version)
        return bool(task.labels) and self.round.version not in task.answers and not (failure and failure.paid)

    def spoilt(self, cut: int) -> int:
        """Slots before the last labelled one that people have passed without giving a blind label."""
        pairs = list(zip(self.head(cut).tasks, self.stage(cut).outcomes, strict=True))
        while pairs and pairs[-1][1] is None:
            pairs.pop()
        passed_over = (
            task for task, outcome in pairs if outcome is None and (task.labels or not awaits_label(task))
        )
        return sum(awaits_label(task) or not self._awaits_answer(task) for task in passed_over)

    def audit(self) -> Audit:
        outcomes = [audited(self._study, self.round, task) for task in self.head(None).tasks]
        return examine([*outcomes, *[None] * (len(self.orders.audit) - len(outcomes))], self.round.threshold)

    def audit_is_open(self) -> bool:
        return self.round.state == "handed_off" and bool(self.head(None).fresh)

    def being_labelled(self) -> Head | None:
        if self.round.state == "collecting":
            return self.head(len(self.round.passed))
        return self.head(None) if self.round.state in ("handing_off", "handed_off") else None
