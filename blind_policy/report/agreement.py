"""Agreement in each arm and the gap between them, for a whole version or for one part of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import asdict, astuple

from blind_policy.cells import (
    AcceptedCell,
    Cells,
    GroupCell,
    IdenticalCell,
    LateCell,
    MarginCell,
    ReactionCell,
)
from blind_policy.estimates import Interval, Share, Z, clustered_share, difference, kappa, totals, wilson

GAP_MINIMUM = 5

Counts = Counter[tuple[int, int]]


class Arm(Struct):
    n: int = 0
    agree: int = 0
    agreement: float | None = None
    low: float | None = None
    high: float | None = None
    kappa: float | None = None


class SuggestedArm(Arm):
    accept_rate: float | None = None


class Gap(Interval):
    randomised: bool
    blind_n: int
    shown_n: int


class Relabels(Struct):
    """Of the `revealed` disagreements, `n` were changed, and `switched` of those to the model's label."""

    n: int
    switched: int
    revealed: int
    switch_rate: float | None


class Part(Struct):
    name: str
    blind: Arm
    shown: SuggestedArm
    gap: Gap | None
    relabels: Relabels


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def relabels_of(reactions: Counter[str]) -> Relabels:
    revealed, switched = reactions.total(), reactions["switched"]
    return Relabels(revealed - reactions["kept"], switched, revealed, ratio(switched, revealed))


class Group:
    """The labels of one annotator, one day, one control, and so on."""

    def __init__(self) -> None:
        self.strata: defaultdict[str, defaultdict[float | None, Counts]] = defaultdict(
            lambda: defaultdict(Counter)
        )
        self.accepted: Counter[tuple[str, bool]] = Counter()
        self.reactions: Counter[str] = Counter()

    def clusters(self, kind: str) -> Counts:
        return sum(self.strata[kind].values(), Counter())

    def arm(self, kind: str) -> Arm:
        clusters = self.clusters(kind)
        return Arm(*totals(clusters), *astuple(wilson(clustered_share(clusters)))) if clusters else Arm()

    def suggested_arm(self, kind: str) -> SuggestedArm:
        accepted = self.accepted[kind, True]
        return SuggestedArm(
            **asdict(self.arm(kind)), accept_rate=ratio(accepted, accepted + self.accepted[kind, False])
        )

    def randomised(self) -> list[tuple[Counts, Counts]]:
        """(shown, blind) among tasks that had the same chance of being blind: a changed rate fakes no gap."""
        shown, blind = self.strata["shown"], self.strata["blind"]
        return [(shown[chance], blind[chance]) for chance in shown if chance is not None and chance in blind]

    def unrandomised(self) -> list[tuple[Counts, Counts]]:
        pair = self.clusters("shown"), self.clusters("blind")
        return [pair] if all(pair) else []

    def gap(self, z: float = Z) -> Gap | None:
        randomised = self.randomised()
        return gap_of(randomised or self.unrandomised(), bool(randomised), z=z)

    def part(self, name: str) -> Part:
        return Part(
            name, self.arm("blind"), self.suggested_arm("shown"), self.gap(), relabels_of(self.reactions)
        )


def gap_of(
    pairs: list[tuple[Counts, Counts]], randomised: bool, worth: tuple[float, float] = (1, 1), z: float = Z
) -> Gap | None:
    """`worth` is what a label in each arm is worth, where the pairs themselves do not show its clustering."""
    shown_n, blind_n = (sum(totals(pair[side])[0] for pair in pairs) for side in (0, 1))
    if min(shown_n, blind_n) < GAP_MINIMUM:
        return None

    def share(clusters: Counts, side: int) -> Share:
        value, size = clustered_share(clusters)
        return Share(value, size * worth[side])

    interval = difference([(share(shown, 0), share(blind, 1)) for shown, blind in pairs], z)
    return Gap(**asdict(interval), randomised=randomised, blind_n=blind_n, shown_n=shown_n)


def groups_of(cells: Cells, version: str) -> defaultdict[str, defaultdict[object, Group]]:
    """By dimension, then by level."""
    groups: defaultdict[str, defaultdict[object, Group]] = defaultdict(lambda: defaultdict(Group))
    for g, count in cells.of(GroupCell, version):
        groups[g.dimension][g.level].strata[g.kind][g.stratum][g.labels, g.hits] += count
    for a, count in cells.of(AcceptedCell, version):
        groups[a.dimension][a.level].accepted[a.kind, a.accepted] += count
    for r, count in cells.of(ReactionCell, version):
        groups[r.dimension][r.level].reactions[r.reaction] += count
    return groups


def adjusted_gap(whole: Group, people: Iterable[Group]) -> Gap | None:
    """Within each annotator, since people who met more blind tasks may also be stricter."""
    if not whole.unrandomised():
        return None
    randomised = bool(whole.randomised())
    pairs = [pair for own in people for pair in (own.randomised() if randomised else own.unrandomised())]
    shown, blind = (clustered_share(side).size / totals(side)[0] for side in whole.unrandomised()[0])
    return gap_of(pairs, randomised, (shown, blind))


def assigned_gap(cells: Cells, version: str, whole: Group) -> Gap | None:
    """With late suggestions put back, since they drop slow tasks from the shown arm alone."""
    late = cells.of(LateCell, version)
    shown = defaultdict(
        Counter, {chance: Counter(clusters) for chance, clusters in whole.strata["shown"].items()}
    )
    for cell, count in late:
        shown[cell.stratum][1, int(cell.agrees)] += count
    blind = whole.strata["blind"]
    pairs = [(shown[chance], blind[chance]) for chance in shown if chance is not None and chance in blind]
    return gap_of(pairs, True) if late else None


def kappa_of(cells: Cells, version: str, kind: str) -> float | None:
    margins = [(cell, count) for cell, count in cells.of(MarginCell, version) if cell.kind == kind]
    people, model = ({c.label: n for c, n in margins if c.who == who} for who in ("people", "model"))
    identical = cells[IdenticalCell(version, kind)]
    return kappa(identical / sum(people.values()), people, model) if people else None
