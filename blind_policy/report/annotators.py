"""Each annotator's habits, and whether reveals teach people the model's labels."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from blind_policy.cells import Cells, LearningCell
from blind_policy.estimates import NORMAL, Interval
from blind_policy.report.agreement import Arm, Counts, Gap, Group, Part, gap_of
from blind_policy.report.pace import Times
from blind_policy.tally import REVEAL_BANDS

_FAR_FASTER = 0.4
_SMALL_GAP = 0.15

Habit = Literal["careful", "anchored", "rubber_stamping", "unclear"]


class Annotator(Part):
    """`accept_time_ratio` is the time to accept over the time to label blind tasks of the same length."""

    blind_seconds: float | None
    accept_seconds: float | None
    accept_time_ratio: Interval | None
    habit: Habit


class Learning(Struct):
    """`change` is blind agreement after a person's first five reveals, minus before."""

    by_reveals: dict[str, Arm]
    change: Gap | None


def annotators_of(groups: Mapping[object, Group], times: Times, names: Mapping[str, str]) -> list[Annotator]:
    # Calling a person anchored is an accusation, so the whole team shares one 5% chance of a false one.
    z = NORMAL.inv_cdf(1 - 0.025 / max(len(groups), 1))
    found = []
    for person in sorted(map(str, groups), key=lambda name: (len(name) if name.isdecimal() else 0, name)):
        part, strict = groups[person].part(names.get(person, person)), groups[person].gap(z)
        ratio = times.accept_ratio(person)
        habit: Habit = "unclear"
        if ratio and ratio.high < _FAR_FASTER:
            habit = "rubber_stamping"
        elif strict and strict.low > 0:
            habit = "anchored"
        elif part.gap and part.gap.high < _SMALL_GAP:
            habit = "careful"
        seconds = times.typical(person, "blind"), times.typical(person, "accepted")
        found.append(
            Annotator(part.name, part.blind, part.shown, part.gap, part.relabels, *seconds, ratio, habit)
        )
    return found


def learning_of(cells: Cells, version: str) -> Learning | None:
    bands: defaultdict[int, Group] = defaultdict(Group)
    people: defaultdict[str, tuple[Counts, Counts]] = defaultdict(lambda: (Counter(), Counter()))
    for cell, count in cells.of(LearningCell, version):
        bands[cell.band].strata["blind"][None][1, int(cell.agrees)] += count
        people[cell.person][cell.band == 0][1, int(cell.agrees)] += count
    if len(bands) < 2:
        return None
    ends = dict(pairwise(REVEAL_BANDS))
    by_reveals = {
        f"{band} to {ends[band] - 1}" if band in ends else f"{band} or more": bands[band].arm("blind")
        for band in sorted(bands)
    }
    return Learning(by_reveals, gap_of([pair for pair in people.values() if all(pair)], randomised=False))
