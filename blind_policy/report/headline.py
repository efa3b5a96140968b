"""How often the model is right, from every randomly drawn blind label with its proper weight.

The corpus falls into parts: the tasks that people reached in the ordinary way, and the tasks of each round.
Within a round, each wave of draws gives an unbiased estimate by itself: what was known of the tasks that had
left the pool, plus what the wave showed of the pool (Des Raj).
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from blind_policy.cells import REACHED, SAMPLE, Cells, GroupCell, PlaceCell, RoundCell, TasksCell, TotalCell
from blind_policy.estimates import Share, wilson
from blind_policy.study import Round, Study

_FEWEST = 5
_NEARLY_ALL = 0.95


class Headline(Struct):
    """From `n` labels, one for each task. It `describes` so many `tasks`, which may not be all."""

    value: float
    low: float
    high: float
    n: int
    tasks: int
    describes: str


class _Part(NamedTuple):
    """`spread` is the variance of `rate`, and `weight` what it would be if each label's own were 1."""

    tasks: float
    rate: float
    spread: float
    weight: float
    n: int


class _Wave(NamedTuple):
    """`n` draws with `hits` from the `pool`. Of those that had `left` it, `agreeing` of the `known` agree."""

    pool: int
    n: int
    hits: int
    left: int
    known: int
    agreeing: int


def headline_of(study: Study, cells: Cells, version: str) -> Headline | None:
    """A file from elsewhere has no record of a draw, and so no headline."""
    if not (study.uid and version):
        return None
    worth = _worth(cells, version)
    corpus = cells[TasksCell(True)] + cells[TasksCell(False)]
    reached = _reached(cells, version, worth)
    rounds = [part for chain in _chains(study.rounds) if (part := _of_rounds(cells, version, chain))]
    parts, sample = [*filter(None, [reached]), *rounds], _sample(cells, version, corpus, worth)
    covered = sum(part.tasks for part in parts)
    if sample and (covered < _NEARLY_ALL * corpus or sample.n > sum(part.n for part in parts)):
        parts, covered = [sample], corpus
    if not (parts and covered):
        return None
    rate = min(1.0, sum(part.tasks * part.rate for part in parts) / covered)
    spread = sum((part.tasks / covered) ** 2 * part.spread for part in parts)
    weight = sum((part.tasks / covered) ** 2 * part.weight for part in parts)
    size = rate * (1 - rate) / spread if spread > 1e-12 and 0 < rate < 1 else 1 / weight
    interval, tasks = wilson(Share(rate, size)), min(round(covered), corpus)
    if tasks == corpus:
        describes = f"all {corpus:,} tasks"
    else:
        which = " or that ".join(["people have reached"] * bool(reached) + ["a round holds"] * bool(rounds))
        describes = f"the {tasks:,} of {corpus:,} tasks that {which}"
    return Headline(rate, interval.low, interval.high, sum(part.n for part in parts), tasks, describes)


def _worth(cells: Cells, version: str) -> float:
    """What a blind task counts for, where twins among them say little that is new."""
    tasks = sum(n for cell, n in cells.of(PlaceCell, version) if cell.number == REACHED)
    clusters = sum(n for c, n in cells.of(GroupCell, version) if c.dimension == "all" and c.kind == "blind")
    return min(1.0, clusters / tasks) if tasks and clusters else 1.0


def _reached(cells: Cells, version: str, worth: float) -> _Part | None:
    labels = [(c.agrees, 1 / c.chance, n) for c, n in cells.of(PlaceCell, version) if c.number == REACHED]
    if not labels:
        return None
    total = sum(weight * n for _, weight, n in labels)
    rate = sum(weight * n for agrees, weight, n in labels if agrees) / total
    weight = sum(weight**2 * n for _, weight, n in labels) / total**2 / worth
    count = sum(n for *_, n in labels)
    return _Part(max(cells[TotalCell("reached")], 1), rate, rate * (1 - rate) * weight, weight, count)


def _sample(cells: Cells, version: str, corpus: int, worth: float) -> _Part | None:
    counts = Counter({c.agrees: n for c, n in cells.of(PlaceCell, version) if c.number == SAMPLE})
    if (n := counts.total()) < max(_FEWEST, _NEARLY_ALL * cells[TotalCell("sampled")]):
        return None
    rate = counts[True] / n
    return _Part(corpus, rate, rate * (1 - rate) / n / worth, 1 / n / worth, n)


def _chains(rounds: Sequence[Round]) -> list[list[Round]]:
    """Rounds over the same tasks go together. One over what a handoff left is no sample of anything new."""
    chains: list[list[Round]] = []
    for round_ in rounds:
        if not chains or round_.attempt == 1:
            chains.append([round_])
        elif not any(earlier.handed for earlier in rounds[: round_.number - 1]):
            chains[-1].append(round_)
    return chains


def _of_rounds(cells: Cells, version: str, chain: Sequence[Round]) -> _Part | None:
    waves = [wave for index in range(len(chain)) for wave in _waves(cells, version, chain[: index + 1])]
    if (draws := sum(wave.n for wave in waves)) < _FEWEST:
        return None
    rate = spread = weight = 0.0
    for wave in waves:
        drawn, share = wave.hits / wave.n, wave.pool / (wave.pool + wave.left)
        # A task that left without a label is taken to be like the others that left.
        before = wave.agreeing / wave.known if wave.known else drawn
        rate += wave.n / draws * (share * drawn + (1 - share) * before)
        own = (wave.n / draws * (share if wave.known else 1)) ** 2 / wave.n
        smoothed = (wave.hits + 0.5) / (wave.n + 1)
        spread, weight = spread + own * smoothed * (1 - smoothed), weight + own
    numbers = {round_.number for round_ in chain}
    size = max(sum(n for cell, n in cells.of(RoundCell) if cell.number == number) for number in numbers)
    n = draws + max(0, *(wave.known - draws + wave.n for wave in waves))
    return _Part(size, rate, spread, weight, n)


def _waves(cells: Cells, version: str, chain: Sequence[Round]) -> Iterator[_Wave]:
    """Of the chain's last round."""
    round_, earlier = chain[-1], {r.number for r in chain[:-1]}
    members = Counter[int]()
    for cell, n in cells.of(RoundCell):
        members[cell.band] += n * (cell.number == round_.number)
    places = cells.of(PlaceCell, version)
    outside = [(cell, n) for cell, n in places if cell.number in earlier]
    own = [(cell, n) for cell, n in places if cell.number == round_.number]

    def wave(pool: int, drawn: list[tuple[PlaceCell, int]], known: list[tuple[PlaceCell, int]]) -> _Wave:
        left = members.total() - pool + _count(outside)[0]
        return _Wave(pool, *_count(drawn), left, *_count([*known, *outside]))

    for band, draw in enumerate(round_.draws, 2):
        drawn = [(cell, n) for cell, n in own if cell.drawn == "round" and cell.band == band]
        # Until a wave is in, its labelled part is whatever people came to first.
        if drawn and cells[PlaceCell("", round_.number, band, "round", 1, False)] >= _NEARLY_ALL * len(
            draw.keys
        ):
            yield wave(draw.pool, drawn, [(cell, n) for cell, n in own if 0 < cell.band < band])
    if not round_.partial and (drawn := [(cell, n) for cell, n in own if cell.drawn == "round"]):
        known = [(cell, n) for cell, n in own if not cell.drawn]
        yield wave(members.total() - _count(known)[0], drawn, known)
    audited = [(cell, n) for cell, n in own if cell.drawn == "audit"]
    if round_.handed and audited and _count(audited)[0] >= _NEARLY_ALL * round_.audit:
        yield wave(round_.handed.covered, audited, [(cell, n) for cell, n in own if cell.drawn != "audit"])


def _count(places: Sequence[tuple[PlaceCell, int]]) -> tuple[int, int]:
    """(labels, agreeing labels)."""
    return sum(n for _, n in places), sum(n for cell, n in places if cell.agrees)
