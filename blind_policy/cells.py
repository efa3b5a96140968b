"""The things that a tally counts. The names and the order of their fields are part of the stored format."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import astuple


class Cell(Struct, frozen=True, array_like=True, gc=False):
    def as_row(self) -> tuple[object, ...]:
        """As Redis and exports hold it: the model version, if it has one, the family, and the details."""
        version, *details = astuple(self) if isinstance(self, VersionCell) else ("", *astuple(self))
        return version, _family(type(self)), *details


class VersionCell(Cell, frozen=True):
    version: str


class PartCell(VersionCell, frozen=True):
    """The `level` of a `dimension` is, for example, one annotator or one day."""

    dimension: str
    level: str | int


class TotalCell(Cell, frozen=True):
    of: Literal[
        "records",
        "notes",
        "preselected",
        "foreign",
        "markers",
        "unlabelled",
        "untried",
        "unassisted",
        "reached",
        "sampled",
    ]


class TasksCell(Cell, frozen=True):
    blind: bool


class RoundCell(Cell, frozen=True):
    number: int
    band: int
    state: str


class ReachedCell(Cell, frozen=True):
    chance: float
    blind: bool


class SubmittedCell(Cell, frozen=True):
    withheld: bool
    skipped: bool


class ExcludedCell(Cell, frozen=True):
    reason: str


class RevealsCell(Cell, frozen=True):
    person: str


class FailureCell(VersionCell, frozen=True):
    reason: str


class GroupCell(PartCell, frozen=True):
    kind: str
    stratum: float | None
    labels: int
    hits: int


class PairedCell(VersionCell, frozen=True):
    """A cluster's unassisted `labels` that score both versions, and how many more agree with this one."""

    earlier: str
    labels: int
    lead: int


REACHED, SAMPLE = 0, -1
"""In place of a round's number: the tasks that people came to in the ordinary way, and an estimate's."""


class PlaceCell(VersionCell, frozen=True):
    """A task's first unassisted label, which it got with this `chance`, in the last round that it was in.

    Without a version, it counts the drawn tasks that someone has labelled or skipped.
    """

    number: int
    band: int
    drawn: Literal["", "round", "audit"]
    chance: float
    agrees: bool


class AcceptedCell(PartCell, frozen=True):
    kind: str
    accepted: bool


class ReactionCell(PartCell, frozen=True):
    reaction: str


class LateCell(VersionCell, frozen=True):
    stratum: float
    agrees: bool


class CalibrationCell(VersionCell, frozen=True):
    band: float
    of: Literal["agree", "disagree", "thousandths"]


class PairsCell(VersionCell, frozen=True):
    labels: int
    agreeing: int
    hits: int


class MatchingCell(VersionCell, frozen=True):
    labels: int
    same: int


class PairableCell(VersionCell, frozen=True):
    label: str


class MarginCell(VersionCell, frozen=True):
    kind: str
    who: str
    label: str


class IdenticalCell(VersionCell, frozen=True):
    kind: str


class ClassifiedCell(VersionCell, frozen=True):
    control: str
    arm: str


class ShareCell(VersionCell, frozen=True):
    control: str
    label: str
    arm: str
    person: bool
    model: bool


class ClassCell(VersionCell, frozen=True):
    name: str
    person: bool
    model: bool


class RiskCell(VersionCell, frozen=True):
    band: float | None
    label: str
    agrees: bool


class LearningCell(VersionCell, frozen=True):
    person: str
    band: int
    agrees: bool


class ContestCell(VersionCell, frozen=True):
    person: str
    lead: int


class PaceCell(VersionCell, frozen=True):
    person: str
    length: int
    arm: str
    power: int


class TwinsCell(VersionCell, frozen=True):
    figure: str
    level: str | float


def _family(kind: type[Cell]) -> str:
    return kind.__name__.removesuffix("Cell").lower()


_FAMILIES = {_family(kind): kind for base in (Cell, VersionCell, PartCell) for kind in base.__subclasses__()}
Tally = Counter[Cell]


def from_row(row: Sequence[Any]) -> Cell:
    kind = _FAMILIES[row[1]]
    return msgspec.convert([row[0], *row[2:]] if issubclass(kind, VersionCell) else row[2:], kind)


class Cells(Tally):
    """A tally that is complete, and can be read by family."""

    def __init__(self, counts: Iterable[tuple[Cell, int]]) -> None:
        super().__init__({cell: count for cell, count in counts if count})
        self._families: defaultdict[tuple[type[Cell], str], list[Any]] = defaultdict(list)
        # Sums of floats depend on their order, and a file has to give the live study's very numbers.
        for cell, count in sorted(self.items(), key=repr):
            self._families[type(cell), getattr(cell, "version", "")].append((cell, count))

    def of[C: Cell](self, family: type[C], version: str = "") -> list[tuple[C, int]]:
        return self._families.get((family, version), [])

    def worth(self, version: str, figure: str, level: str | float, n: int) -> float:
        """What each of a figure's `n` items is worth if twins among them say nothing new (Kish)."""
        return n / (n + self[TwinsCell(version, figure, level)])
