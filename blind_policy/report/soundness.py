"""Whether the study ran as planned, and whether it is large enough."""

from collections import Counter
from math import ceil, sqrt

from msgspec import Struct

from blind_policy.cells import Cells, ReachedCell, SubmittedCell
from blind_policy.estimates import NORMAL, Share, difference, labels_for_power
from blind_policy.report.agreement import GAP_MINIMUM, Arm, ratio

# The report is read again and again, so a flag has to be rarer than the usual 5%.
_SURPRISING = 0.001


class Skips(Struct):
    n: int
    rate: float | None


class Soundness(Struct):
    """The blind shares are among labelled tasks.

    `more_labels` would show a 10-point gap four times in five.
    """

    planned_blind_share: float | None
    observed_blind_share: float | None
    share_p_value: float | None
    share_mismatch: bool
    blind_skips: Skips
    shown_skips: Skips
    skip_mismatch: bool
    more_labels: int | None


def soundness_of(cells: Cells, blind: Arm, shown: Arm, blind_rate: float) -> Soundness:
    reached = cells.of(ReachedCell)
    tasks = sum(count for _, count in reached)
    expected = sum(cell.chance * count for cell, count in reached)
    observed = sum(count for cell, count in reached if cell.blind)
    variance = sum(cell.chance * (1 - cell.chance) * count for cell, count in reached)
    # The normal approximation is too eager until a few blind tasks are expected.
    p = 2 * NORMAL.cdf(-max(0, abs(observed - expected) - 0.5) / sqrt(variance)) if variance >= 4 else None

    submitted = Counter({(cell.withheld, cell.skipped): n for cell, n in cells.of(SubmittedCell)})
    sizes = {arm: submitted[arm, True] + submitted[arm, False] for arm in (True, False)}
    skips = {arm: Skips(submitted[arm, True], ratio(submitted[arm, True], n)) for arm, n in sizes.items()}
    uneven = False
    if min(sizes.values()) >= GAP_MINIMUM:
        first, second = (Share(skips[arm].n / n, n) for arm, n in sizes.items())
        interval = difference([(first, second)], NORMAL.inv_cdf(1 - _SURPRISING / 2))
        uneven = interval.low > 0 or interval.high < 0

    share = blind.n / (blind.n + shown.n) if min(blind.n, shown.n) >= GAP_MINIMUM else blind_rate
    base = blind.agreement if blind.agreement is not None and blind.n >= 20 else 0.8
    # The arm that is further behind decides: no number of blind labels makes up for shown ones.
    worth = min(blind.n / share, shown.n / (1 - share)) if share < 1 else 0
    more = max(0, ceil(labels_for_power(base, 0.1, share)) - round(worth)) if share < 1 else None
    mismatch = p is not None and p < _SURPRISING
    return Soundness(
        ratio(expected, tasks), ratio(observed, tasks), p, mismatch, skips[True], skips[False], uneven, more
    )
