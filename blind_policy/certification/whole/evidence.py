"""The test behind a handoff: valid however often it is checked, for a finite population.

Handing over R tasks allows floor((1 - t) R) disagreements among them. With those already seen, a false claim
therefore needs at least some D0 in the population. The e-value weighs "fewer than D0" against "D0".
"""

from collections.abc import Sequence
from heapq import nlargest
from math import floor, sqrt

from blind_policy.errors import UserError
from blind_policy.study import Evidence

_CEILING = 1e12


def e_value(population: int, bad: int, n: int, misses: int) -> float:
    """The mean hypergeometric likelihood of 0 ... bad - 1 disagreements, over the likelihood of `bad`."""
    good = population - bad
    if misses >= bad:
        return 0.0
    if n - misses > good:
        return _CEILING
    # The sum over D of C(D, d) C(N - D, n - d) is a hypergeometric tail:
    # the sum over j > d of C(D0, j) C(N + 1 - D0, n + 1 - j).
    j = misses + 1
    term = (bad - misses) / j * (good + 1) / (good + 1 - n + misses) / bad
    total = 0.0
    while total < _CEILING and term > total * 1e-12:
        total += term
        term *= (bad - j) / (j + 1) * (n + 1 - j) / (good + 1 - n + j)
        j += 1
    return min(total, _CEILING)


def _needed(covered: int, seen: int, threshold: float) -> int:
    """The fewest disagreements in the population with which the claim could be false."""
    return seen + floor((1 - threshold) * covered + 1e-9) + 1


def _best(population: int, bad: int, prefixes: Sequence[tuple[int, int]]) -> tuple[float, int, int]:
    """Any prefix may be used, so only the few that look strongest are worked out."""
    rate = bad / population
    likely = nlargest(3, prefixes, key=lambda prefix: (prefix[0] * rate - prefix[1]) / sqrt(prefix[0]))
    return max(
        ((e_value(population, bad, n, misses), n, misses) for n, misses in likely), default=(1.0, 0, 0)
    )


def prefixes_of(outcomes: Sequence[bool | None]) -> list[tuple[int, int]]:
    """(length, misses) at the end of each run of agreements. An open slot is a miss."""
    found: list[tuple[int, int]] = []
    misses = 0
    for n, outcome in enumerate(outcomes, 1):
        if not outcome:
            misses += 1
        elif found and found[-1] == (n - 1, misses):
            found[-1] = (n, misses)
        else:
            found.append((n, misses))
    return found


def passes(
    prefixes: Sequence[tuple[int, int]],
    population: int,
    covered: int,
    seen: int,
    threshold: float,
    alpha: float,
) -> bool:
    return covered > 0 and _best(population, _needed(covered, seen, threshold), prefixes)[0] >= 1 / alpha


def weigh(
    prefixes: Sequence[tuple[int, int]],
    population: int,
    covered: int,
    seen: int,
    threshold: float,
    alpha: float,
    cut: int = 0,
) -> Evidence:
    if covered <= 0:
        return Evidence(cut, population, 0, seen, 0, 0, 0.0, certified=False, low=0.0)
    needed = _needed(covered, seen, threshold)
    value, n, misses = _best(population, needed, prefixes)
    certified = value >= 1 / alpha
    # The least allowance that passes, looked for on the side of the threshold that the verdict points to.
    allowance = needed - seen - 1
    fails, holds = (-1, allowance) if certified else (allowance, covered)
    while holds - fails > 1:
        middle = (fails + holds) // 2
        if _best(population, seen + middle + 1, prefixes)[0] >= 1 / alpha:
            holds = middle
        else:
            fails = middle
    return Evidence(cut, population, covered, seen, n, misses, value, certified, 1 - holds / covered)


def certify(
    outcomes: Sequence[bool | None], population: int, threshold: float = 0.9, confidence: float = 0.95
) -> Evidence:
    """Whether the model agrees with people on at least `threshold` of the population's unlabelled tasks.

    `outcomes` says, in drawn order, whether each task's blind label agreed; None is no blind label yet.
    The result has `.certified`, and `.low`, the lower bound on that agreement.
    """
    if not (0 < threshold < 1 and 0 < confidence < 1):
        raise UserError("threshold and confidence must be between 0 and 1.")
    if population < len(outcomes):
        raise UserError(f"The population ({population}) is smaller than the number of outcomes.")
    known = [bool(outcome) for outcome in outcomes if outcome is not None]
    covered = population - len(known)
    return weigh(prefixes_of(outcomes), population, covered, known.count(False), threshold, 1 - confidence)
