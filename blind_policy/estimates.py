"""Shares and their difference, with 95% intervals that allow for several labels on one task."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from math import hypot, sqrt
from typing import NamedTuple

Z = 1.959963984540054


class Share(NamedTuple):
    """`size` is the number of independent labels that would be as informative as those counted."""

    value: float
    size: float


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def clustered_share(observations: Iterable[tuple[Hashable, bool]]) -> Share:
    """The share of true values among (task, value) pairs, of which there must be at least one."""
    labels: Counter[Hashable] = Counter()
    hits: Counter[Hashable] = Counter()
    for task, hit in observations:
        labels[task] += 1
        hits[task] += hit
    n, tasks = labels.total(), len(labels)
    value = hits.total() / n
    if tasks == 1 or value in (0, 1):
        # Nothing shows how alike the labels of one task are, so assume the worst.
        return Share(value, tasks)
    spread = sum((hits[task] - value * count) ** 2 for task, count in labels.items())
    variance = tasks / (tasks - 1) * spread / n**2
    return Share(value, min(max(value * (1 - value) / variance, tasks), n) if variance else n)


def wilson(share: Share) -> Interval:
    value, n = share
    centre = (value + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * sqrt(value * (1 - value) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return Interval(value, centre - half if value > 0 else 0.0, centre + half if value < 1 else 1.0)


def difference(strata: Sequence[tuple[Share, Share]]) -> Interval:
    """First share minus second, within each stratum, pooled with Mantel-Haenszel weights (Newcombe)."""
    weights = [a.size * b.size / (a.size + b.size) for a, b in strata]
    first, second = (wilson(_weighted(side, weights)) for side in zip(*strata, strict=True))
    value = first.value - second.value
    return Interval(
        value,
        value - hypot(first.value - first.low, second.high - second.value),
        value + hypot(first.high - first.value, second.value - second.low),
    )


def _weighted(shares: Sequence[Share], weights: Sequence[float]) -> Share:
    if len(shares) == 1:
        return shares[0]
    total = sum(weights)
    pairs = list(zip(shares, weights, strict=True))
    return Share(
        sum(weight * share.value for share, weight in pairs) / total,
        total**2 / sum(weight**2 / share.size for share, weight in pairs),
    )
