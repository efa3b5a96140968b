"""The test of "at most `allowed` of the pool's tasks are errors". It is valid however often it is checked.

If the claim were false, the pool would have held, at each draw, `allowed` + 1 errors and all that were found
from then on. Call their share p. A draw multiplies the e-value by 1 + bet * (p - x), where x is 1 for an
error. That grows with p, so the e-value never exceeds the martingale that has the true share in place of p.
"""

from collections.abc import Iterable, Mapping, Sequence
from heapq import nsmallest
from math import exp, floor, log
from typing import NamedTuple

from blind_policy.assignment import keyed_draw
from blind_policy.study import Round

CEILING = 1e12


class Test(NamedTuple):
    """`place` says which of a draw's bets is its own. `found` counts the known errors by band.

    `drawn` says whether each drawn task with a blind label is an error.
    """

    place: int
    allowed: int
    drawn: Mapping[str, bool]
    found: Mapping[int, float]


class Wealth(NamedTuple):
    """`best` is the highest e-value, reached after `n` draws with `misses`, and `last` is the latest's log.

    `slope` is what one more error found elsewhere adds to that log.
    """

    best: float
    n: int
    misses: int
    last: float
    slope: float


def drawn_keys(salt: str, pool: Iterable[str], size: int) -> tuple[str, ...]:
    return tuple(nsmallest(size, pool, key=lambda key: keyed_draw(salt, key)))


def errors_allowed(round_: Round, population: int) -> int:
    return floor(round_.max_error * population + 1e-9)


def implied_agreement(round_: Round, population: int, covered: int) -> float:
    return max(0.0, 1 - errors_allowed(round_, population) / max(covered, 1))


def misses_allowed(round_: Round, known: int) -> int:
    """Of a class to which people have assigned `known` of the round's tasks."""
    return floor(known * (1 - round_.minimum_recall) / round_.minimum_recall + 1e-9)


def errors_ahead(round_: Round, found: Mapping[int, float]) -> list[float]:
    """For each draw, the errors that were still in the pool when it was made, and that are known by now."""
    ahead = [found.get(0, 0) + sum(n for band, n in found.items() if band > 1)]
    for band in range(2, len(round_.draws) + 1):
        ahead.append(ahead[-1] - found.get(band, 0))
    return ahead[: len(round_.draws)]


def wealth(round_: Round, test: Test, pending: Mapping[str, float] = frozendict()) -> Wealth:
    """A drawn task without a blind label counts as an error.

    For a forecast, `pending` gives the chance of an error for those that are about to be labelled.
    """
    best, last, slope, n, misses = (0.0, 0, 0), 0.0, 0.0, 0, 0
    for draw, ahead in zip(round_.draws, errors_ahead(round_, test.found), strict=True):
        bet = draw.bets[test.place]
        for taken, key in enumerate(draw.keys):
            pool, known = draw.pool - taken, test.drawn.get(key)
            error = pending.get(key, 1) if known is None else known
            factor = 1 + bet * (min(1.0, (test.allowed + 1 + ahead) / pool) - error)
            ahead -= pending.get(key, 0) if known is None else known
            last, slope, n, misses = (
                last + log(factor),
                slope + bet / pool / factor,
                n + 1,
                misses + (error > 0),
            )
            if last > best[0]:
                best = last, n, misses
    return Wealth(exp(min(best[0], log(CEILING))), best[1], best[2], last, slope)


def bands_of_drawn(round_: Round) -> dict[str, int]:
    return {key: band for band, draw in enumerate(round_.draws, 2) for key in draw.keys}


def strength(round_: Round, tests: Sequence[Test], pool: int) -> Wealth:
    """Of the weakest test. A pool that is no larger than the allowance needs no evidence."""
    certain = Wealth(CEILING, 0, 0, 0.0, 0.0)
    return min(certain if pool <= test.allowed else wealth(round_, test) for test in tests)


def draws_are_fair(round_: Round, bands: Mapping[str, int]) -> bool:
    """Whether each draw is the one that its salt gives, from a pool that held all that stayed in it."""
    drawn = [key for draw in round_.draws for key in draw.keys]
    if len(set(drawn)) < len(drawn) or any(not bands.get(key) for key in drawn):
        return False
    for band, draw in enumerate(round_.draws, 2):
        pool = {key for key, own in bands.items() if own == 0 or own >= band}.union(draw.keys)
        sound_bets = len(draw.bets) == 1 + len(round_.protect) and all(0 <= bet < 1 for bet in draw.bets)
        in_band = all(bands[key] in (1, band) for key in draw.keys)
        if not (sound_bets and in_band and len(pool) <= draw.pool):
            return False
        if drawn_keys(draw.salt, pool, len(draw.keys)) != draw.keys:
            return False
    return True
