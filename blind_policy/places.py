"""Counts each task's first unassisted label by how its task came to be labelled, which sets its weight."""

from collections.abc import Sequence
from typing import Literal

from blind_policy.cells import REACHED, SAMPLE, PlaceCell, Tally, TotalCell
from blind_policy.classification import Outcome
from blind_policy.ledger import Label, Task
from blind_policy.study import Study


def count_places(tally: Tally, study: Study, task: Task, labels: Sequence[tuple[Label, Outcome]]) -> None:
    """`labels` has each label with its own outcome, and then with those for other versions."""
    number = max(task.rounds, default=REACHED)
    band, drawn = task.rounds.get(number, 0), _drawn_by(study, task, number)
    if drawn:
        tally[PlaceCell("", number, band, drawn, 1.0, False)] = 1
    firsts: dict[str, tuple[float, Outcome]] = {}
    for label, outcome in (pair for pair in labels if pair[1].unassisted and pair[1].answer):
        by_draw = study.periods[label.period].display == "blind_sample" and task.blind_chance
        chance = max(round(task.blind_chance, 3), 0.001) if by_draw else 1.0
        firsts.setdefault(outcome.version, (chance, outcome))
    for version, (chance, outcome) in firsts.items():
        if task.rounds:
            tally[PlaceCell(version, number, band, drawn, 1.0, outcome.agrees)] = 1
        elif outcome.kind == "blind":
            tally[PlaceCell(version, REACHED, 0, "", chance, outcome.agrees)] = 1
        if task.sampled:
            tally[PlaceCell(version, SAMPLE, 0, "", 1.0, outcome.agrees)] = 1
    ordinary = (x for x, _ in labels if x.made_by == "person" and not (x.before_study or x.drawn))
    if not (task.rounds or task.deleted) and any(label.given for label in ordinary):
        tally[TotalCell("reached")] = 1


def _drawn_by(study: Study, task: Task, number: int) -> Literal["", "round", "audit"]:
    if not task.rounds:
        return ""
    round_, band = study.rounds[number - 1], task.rounds[number]
    if task.covered:
        return "audit" if task.reserved and any(label.drawn for label in task.labels) else ""
    if not round_.partial:
        # Its markers go on the next tasks of its order.
        return "round" if task.markers and not task.sampled else ""
    return "round" if band > 1 and task.key in round_.draws[band - 2].keys else ""
