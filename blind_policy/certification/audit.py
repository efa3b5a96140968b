"""After a handoff: an always-valid test, on a few held-back tasks, that agreement is under the threshold."""

from collections.abc import Sequence
from math import ceil, exp, lgamma, log

from msgspec import Struct

MINIMUM = 20
ALPHA = 0.05
# How much of the threshold's agreement may be gone, with the weight of each case. At 0.90: 0.85 to 0.50.
_FALLS = ((0.055, 0.2), (0.11, 0.4), (0.22, 0.3), (0.45, 0.1))


class Audit(Struct):
    """`detectable` is the agreement at which so many labels would have revoked four times in five."""

    size: int
    n: int
    agree: int
    revokes: bool
    detectable: float | None


def audit_size(covered: int, rate: float) -> int:
    return min(covered, max(MINIMUM, ceil(covered * rate - 1e-9)))


def revokes(n: int, misses: int, threshold: float) -> bool:
    total = 0.0
    for fall, weight in _FALLS:
        lower = threshold * (1 - fall)
        evidence = misses * log((1 - lower) / (1 - threshold)) + (n - misses) * log(lower / threshold)
        total += weight * exp(min(evidence, 50))
    return total >= 1 / ALPHA


def examine(outcomes: Sequence[bool | None], threshold: float) -> Audit:
    """`outcomes` are in drawn order.

    An open slot counts for the model, so picking hard tasks cannot revoke.
    """
    misses, revoked = 0, False
    for n, outcome in enumerate(outcomes, 1):
        if outcome is False:
            misses += 1
            revoked = revoked or revokes(n, misses, threshold)
    labelled = sum(outcome is not None for outcome in outcomes)
    return Audit(len(outcomes), labelled, labelled - misses, revoked, _detectable(labelled, threshold))


def _detectable(n: int, threshold: float) -> float | None:
    needed = next((misses for misses in range(1, n + 1) if revokes(n, misses, threshold)), None)
    if needed is None:
        return None

    def escapes(agreement: float) -> float:
        ways = (lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) for k in range(needed))
        logs = (w + k * log(1 - agreement) + (n - k) * log(agreement) for k, w in enumerate(ways))
        return sum(map(exp, logs))

    levels = (percent / 100 for percent in range(int(threshold * 100), 0, -1))
    return next((level for level in levels if escapes(level) <= 0.2), None)
