"""A uniform sample of the corpus, of which as much as possible has been labelled already.

It is the tasks with the lowest draws of the study, so it starts with the blind set. The tasks that a handoff
covers are a part of their own, whose sample is the audit.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from blind_policy.assignment import draw
from blind_policy.certification.members import awaits_label
from blind_policy.classification import classify
from blind_policy.errors import UserError
from blind_policy.exposure import is_labelled
from blind_policy.form import Result
from blind_policy.ledger import Task
from blind_policy.study import Study

FEWEST = 30
MOST_SPOILT = 0.05
"""Of a sample, the share that may have no unassisted label and no way left to get one."""


class Unit:
    """Twins are drawn together. They have an unassisted `label`, or the task `next` can still get one.

    Both are worked out on demand, since most units lie beyond the sample.
    """

    def __init__(self, study: Study, tasks: list[Task]) -> None:
        self._study, self.tasks = study, tasks
        tasks.sort(key=lambda task: task.id)

    @cached_property
    def label(self) -> Result | None:
        results = (_unassisted(self._study, task) for task in self.tasks)
        return next((result for result in results if result is not None), None)

    @cached_property
    def next(self) -> Task | None:
        # One that was skipped goes to someone else, but the estimate does not wait for that.
        fresh = (task for task in self.tasks if not task.labels and awaits_label(task))
        return next(fresh, None) if self.label is None else None

    @property
    def spoilt(self) -> bool:
        return self.label is None and self.next is None


class Stratum(NamedTuple):
    """The first `size` of its `units` are its sample."""

    units: list[Unit]
    size: int

    @property
    def sample(self) -> list[Unit]:
        return self.units[: self.size]


class Frame(NamedTuple):
    """The first stratum is the tasks that no handoff covers. The `left_out` never entered the draw."""

    strata: list[Stratum]
    left_out: int

    @property
    def waiting(self) -> list[Task]:
        return [unit.next for stratum in self.strata for unit in stratum.sample if unit.next]


def frame_of(study: Study, tasks: Iterable[Task], size: int, audits: Container[str]) -> Frame:
    """The sample has `size` units, or more if the labels that are in reach further."""
    parts: defaultdict[int, defaultdict[str, list[Task]]] = defaultdict(lambda: defaultdict(list))
    left_out = 0
    for task in (task for task in tasks if not task.deleted):
        if task.covered and study.rounds[task.covered - 1].handed:
            parts[task.covered][task.key].append(task)
        elif task.blind_chance or _unassisted(study, task) is not None:
            parts[0][task.lot].append(task)
        else:
            left_out += 1
    lots = parts.pop(0, defaultdict(list))
    units = [Unit(study, lots[lot]) for lot in sorted(lots, key=lambda lot: draw(study, lot))]
    strata = [Stratum(units, max(min(size, len(units)), _labelled_start(units)))]
    for _, covered in sorted(parts.items()):
        own = [Unit(study, covered[key]) for key in sorted(covered, key=lambda key: key not in audits)]
        strata.append(Stratum(own, sum(key in audits for key in covered)))
    return Frame(strata, left_out)


def _unassisted(study: Study, task: Task) -> Result | None:
    """After a handoff, a blind task's label is of the kind "verify"."""
    for label, outcome in zip(task.labels, classify(study, task) if task.labels else (), strict=True):
        clean = all(label.key in exposure.before for exposure in task.exposures)
        if outcome.unassisted or (outcome.kind == "verify" and clean):
            return outcome.result
    return None


def _labelled_start(units: Sequence[Unit]) -> int:
    """Beyond the blind set, the tasks that people reached had a suggestion, so it ends at the first."""
    size = 0
    for place, unit in enumerate(units, 1):
        if unit.next or (unit.spoilt and unit.tasks[0].blind_from is None):
            break
        size = place
    return size


def check_sample(frame: Frame) -> None:
    units, size = frame.strata[0]
    spoilt = most = 0
    for place, unit in enumerate(units[:size], 1):
        spoilt += unit.spoilt
        most = place if spoilt <= MOST_SPOILT * place else most
    if most < size:
        way_out = f"the largest sample is {most:,}" if most >= FEWEST else "no uniform blind sample is left"
        raise UserError(
            f"Of the {size:,} tasks that would be drawn, {spoilt:,} have been exposed; {way_out}."
        )


def enter_sample(wanted: Container[str], waiting: Container[str], _: Study, task: Task) -> None:
    """A task that waits for its label gets no suggestion in any mode, and its label counts as drawn."""
    task.sampled = task.key in wanted
    if task.key in waiting:
        task.errand = "sample"
    elif task.errand == "sample" and not is_labelled(task):
        task.errand = ""
