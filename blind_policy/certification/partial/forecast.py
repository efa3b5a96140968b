"""The cheapest way to pass a test: how many of the riskiest tasks to clear, and how many then to draw."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

from blind_policy.settings import Settings

_HIGHEST_BET = 0.9


class Tier(NamedTuple):
    """Tasks of about equal risk, their expected `errors`, and the slack `gained` by labelling them."""

    tasks: float
    errors: float
    gained: float


class Forecast(NamedTuple):
    """`slack` is how far under the allowance the errors that are left will be."""

    clear: float
    draws: float
    slack: float

    @property
    def labels(self) -> float:
        return self.clear + self.draws


def forecast(
    tiers: Sequence[Tier], allowed: float, need: float, slope: float = 0, least: float = 0
) -> Forecast:
    """`tiers` are the pool, riskiest first, of which at `least` so many must be cleared anyway.

    The log e-value has to rise by `need`, and each error that is found adds `slope` to it.
    """
    tasks, errors, gain = (sum(column) for column in zip(*tiers, Tier(0, 0, 0), strict=True))
    best, cleared, gained = Forecast(max(least, tasks - allowed, 0), 0, 0), 0.0, 0.0
    for tier in tiers:
        if cleared >= best.labels:
            break
        if cleared + tier.tasks > least:
            slack = allowed + 1 - errors + gained
            left = Tier(tasks - cleared, errors * (1 - gained / gain) if gain else 0, gain - gained)
            draws = _draws_needed(left, slack, need - slope * gained, slope)
            if max(cleared, least) + draws < best.labels:
                best = Forecast(max(cleared, least), draws, slack + draws * left.gained / left.tasks)
        cleared, gained = cleared + tier.tasks, gained + tier.gained
    return best


def _draws_needed(pool: Tier, slack: float, need: float, slope: float) -> float:
    rate, gain = min(max(pool.errors / pool.tasks, 1e-6), 0.99), pool.gained / pool.tasks

    def growth(draws: float) -> float:
        gap = (slack + draws * gain) / (pool.tasks - draws / 2)
        bet = bet_for(rate, gap)
        each = rate * log(1 + bet * (min(rate + gap, 1) - 1)) + (1 - rate) * log(1 + bet * min(rate + gap, 1))
        return draws * (each + slope * gain)

    low, high = 0.0, pool.tasks
    while need > 0 and high - low > 1 + low / 50:
        low, high = (low, middle) if growth(middle := (low + high) / 2) >= need else (middle, high)
    return high if need > 0 else 0


def bet_for(rate: float, gap: float) -> float:
    """Kelly's, where errors come at `rate` and a false claim would need `gap` more."""
    share = min(rate + gap, 0.999)
    return min(_HIGHEST_BET, gap / (share * (1 - share))) if gap > 0 else 0.0


def clearing_until(tiers: Sequence[Tier], slack: float, per_task: float = 0) -> float:
    """How many tasks have to go until a `slack` that is negative no longer is. Each also costs `per_task`."""
    cleared = 0.0
    for tier in tiers:
        if slack >= 0:
            break
        step = tier.gained - per_task * tier.tasks
        cleared, slack = cleared + tier.tasks * (min(1, -slack / step) if step > 0 else 1), slack + step
    return cleared


def lowest_agreement(threshold: float, max_error: float) -> float:
    """Of the part that is handed over. Under the usual threshold, a higher `max_error` would do nothing."""
    usual = threshold == Settings().end_human_annotation_agreement
    return min(threshold, 1 - 2 * max_error) if usual else threshold
