"""Time per label. Times are skewed, so "typical" is their geometric mean."""

from collections import defaultdict
from collections.abc import Iterable
from math import exp, sqrt

from msgspec import Struct

from blind_policy.cells import Cells, PaceCell
from blind_policy.estimates import Interval, Z
from blind_policy.tally import LOG_UNIT

_MINIMUM = 5

Sums = list[int]
"""The number of log times, their sum, and the sum of their squares."""


class Pace(Struct):
    """`ratio` is shown time over blind time, for the same person on tasks of about the same length."""

    blind_seconds: float | None
    shown_seconds: float | None
    ratio: Interval | None
    saved_seconds: float | None


class Times:
    def __init__(self, cells: Cells, version: str) -> None:
        self._sums: defaultdict[str, defaultdict[int, defaultdict[str, Sums]]] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(lambda: [0, 0, 0]))
        )
        for cell, value in cells.of(PaceCell, version):
            for arm in (cell.arm, "shown") if cell.arm == "accepted" else (cell.arm,):
                self._sums[cell.person][cell.length][arm][cell.power] += value

    def pace(self) -> Pace | None:
        strata = [arms for lengths in self._sums.values() for arms in lengths.values()]
        if not strata:
            return None
        blind, shown = (_typical(arms[name] for arms in strata) for name in ("blind", "shown"))
        ratio = _ratio([(arms["shown"], arms["blind"]) for arms in strata])
        return Pace(blind, shown, ratio, blind * (1 - ratio.value) if blind and ratio else None)

    def typical(self, person: str, arm: str) -> float | None:
        return _typical(arms[arm] for arms in self._sums[person].values())

    def accept_ratio(self, person: str) -> Interval | None:
        return _ratio([(arms["accepted"], arms["blind"]) for arms in self._sums[person].values()])


def _typical(sums: Iterable[Sums]) -> float | None:
    n, total, _ = map(sum, zip(*sums, [0, 0, 0], strict=True))
    return exp(total / n / LOG_UNIT) if n else None


def _ratio(strata: list[tuple[Sums, Sums]]) -> Interval | None:
    strata = [(a, b) for a, b in strata if a[0] and b[0]]
    sides = [side for pair in strata for side in pair]
    freedom = sum(n - 1 for n, _, _ in sides)
    if min(sum(pair[side][0] for pair in strata) for side in (0, 1)) < _MINIMUM or freedom < _MINIMUM:
        return None
    weights = [a[0] * b[0] / (a[0] + b[0]) for a, b in strata]
    differences = [a[1] / a[0] - b[1] / b[0] for a, b in strata]
    shift = sum(w * difference for w, difference in zip(weights, differences, strict=True)) / sum(weights)
    variance = max(0.0, sum(squares - total**2 / n for n, total, squares in sides) / freedom)
    half = Z * sqrt(variance / sum(weights))
    return Interval(*(exp((shift + side * half) / LOG_UNIT) for side in (0, -1, 1)))
