"""Estimators with 95% intervals. They take counts, so their cost does not grow with the study."""

from collections.abc import Mapping, Sequence
from math import atan, cos, hypot, pi, sin, sqrt
from statistics import NormalDist
from typing import NamedTuple

from msgspec import Struct

NORMAL = NormalDist()
Z = NORMAL.inv_cdf(0.975)

Clusters = Mapping[tuple[int, int], int]
"""How many tasks have each (labels, agreeing labels)."""


class Share(NamedTuple):
    """`size` is the number of independent labels that would be as informative as those counted."""

    value: float
    size: float


class Interval(Struct):
    value: float
    low: float
    high: float


def totals(clusters: Clusters) -> tuple[int, int]:
    """(labels, agreeing labels)."""
    return sum(n * k for (n, _), k in clusters.items()), sum(hits * k for (_, hits), k in clusters.items())


def clustered_share(clusters: Clusters) -> Share:
    """There must be at least one label."""
    (n, hits), tasks = totals(clusters), sum(clusters.values())
    value = hits / n
    if tasks in (1, n) or value in (0, 1):
        # Nothing shows how alike the labels of one task are, so assume the worst.
        return Share(value, tasks)
    spread = sum(k * (agreeing - value * labels) ** 2 for (labels, agreeing), k in clusters.items())
    variance = tasks / (tasks - 1) * spread / n**2
    return Share(value, min(max(value * (1 - value) / variance, tasks), n) if variance else n)


def wilson(share: Share, z: float = Z) -> Interval:
    value, n = share
    centre = (value + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * sqrt(value * (1 - value) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return Interval(value, centre - half if value > 0 else 0.0, centre + half if value < 1 else 1.0)


def difference(strata: Sequence[tuple[Share, Share]], z: float = Z) -> Interval:
    """First share minus second, within each stratum, pooled with Mantel-Haenszel weights (Newcombe)."""
    weights = [a.size * b.size / (a.size + b.size) for a, b in strata]
    first, second = (wilson(_weighted(side, weights), z) for side in zip(*strata, strict=True))
    value = first.value - second.value
    below = hypot(first.value - first.low, second.high - second.value)
    above = hypot(first.high - first.value, second.value - second.low)
    return Interval(value, value - below, value + above)


def _weighted(shares: Sequence[Share], weights: Sequence[float]) -> Share:
    if len(shares) == 1:
        return shares[0]
    total = sum(weights)
    pairs = list(zip(shares, weights, strict=True))
    return Share(
        min(1.0, sum(weight * share.value for share, weight in pairs) / total),
        total**2 / sum(weight**2 / share.size for share, weight in pairs),
    )


def paired_difference(clusters: Clusters) -> Interval:
    """Between two versions on the same labels. `clusters` counts tasks by (labels, net labels won).

    As in Agresti and Min's interval, half a task is added for each way in which two versions can fare, so
    that few disagreements between them do not pass for certainty.
    """
    n, lead = totals(clusters)
    size = n / sum(clusters.values())
    padded = [*((*cluster, k) for cluster, k in clusters.items()), (size, size, 0.5), (size, -size, 0.5)]
    total = n + 2 * size
    centre = lead / total
    spread = sum(k * (won - centre * labels) ** 2 for labels, won, k in [*padded, (size, 0, 1)])
    half = Z * sqrt(spread) / total
    return Interval(lead / n, max(-1.0, min(centre - half, lead / n)), min(1.0, max(centre + half, lead / n)))


def kappa(agreement: float, people: Mapping[str, int], model: Mapping[str, int]) -> float | None:
    """Cohen's kappa, from how often each side gave each label."""
    chance = sum(count * model.get(label, 0) for label, count in people.items()) / sum(people.values()) ** 2
    return (agreement - chance) / (1 - chance) if chance < 1 else None


def prediction_powered(
    both: int, human: int, model: int, n: int, model_rest: int, rest: int, worth: float = 1
) -> Interval:
    """PPI++ for the share of one label.

    Of `n` blind tasks people gave it on `human`, the model on `model`, and both on `both`. The model gave it
    on `model_rest` of the `rest`. A blind task is `worth` less than 1 where some are twins.
    """
    y, f, f_all = human / n, model / n, (model + model_rest) / (n + rest)
    covariance, spread = both / n - y * f, f_all * (1 - f_all)
    weight = min(1.0, max(0.0, covariance / ((1 + n / rest) * spread))) if rest and spread else 0.0
    value = min(1.0, max(0.0, y + weight * (model_rest / rest - f))) if weight else y
    variance = (y * (1 - y) - 2 * weight * covariance + weight**2 * f * (1 - f)) / n
    variance += weight**2 * spread / rest if weight else 0
    # Wilson's form keeps a rare label's interval from collapsing to a point.
    usable = variance > 1e-12 and 0 < value < 1
    return wilson(Share(value, worth * (value * (1 - value) / variance if usable else n)))


def labels_for_power(blind: float, gap: float, blind_share: float, power: float = 0.8) -> float:
    """The labels, in both arms together, that would show `gap` with this probability."""
    blind = min(blind, 1 - gap)
    shown, shown_share = blind + gap, 1 - blind_share
    pooled = blind * blind_share + shown * shown_share
    null = sqrt(pooled * (1 - pooled) / (blind_share * shown_share))
    actual = sqrt(blind * (1 - blind) / blind_share + shown * (1 - shown) / shown_share)
    return ((Z * null + NORMAL.inv_cdf(power) * actual) / gap) ** 2


def student_cdf(t: float, df: int) -> float:
    """The finite series for whole degrees of freedom. Importing SciPy for it would double a report's time."""
    if df > 5000:
        return NORMAL.cdf(t)
    angle = atan(t / sqrt(df))
    term, series = cos(angle) if df % 2 else 1.0, 0.0
    for k in range(2 + df % 2, df + 1, 2):
        series += term
        term *= cos(angle) ** 2 * (k - 1) / k
    within = 2 / pi * (angle + sin(angle) * series) if df % 2 else sin(angle) * series
    return (1 + within) / 2
