"""How well people agree with each other on blind tasks, which is as well as a model can be expected to."""

from collections import Counter, defaultdict
from math import sqrt

from msgspec import Struct

from blind_policy.cells import Cells, ContestCell, MatchingCell, PairableCell, PairsCell
from blind_policy.estimates import Interval, Share, clustered_share, student_cdf, wilson

ALT_TEST_PEOPLE = 3
ALT_TEST_TASKS = 30
ALT_TEST_MARGIN = 0.1


class AltTest(Struct):
    """Calderon et al. (2025): the model may replace people if it beats at least half of them."""

    annotators: int
    margin: float
    winning_rate: float
    advantage: float
    passed: bool


class Ceiling(Struct):
    tasks: int
    human_human: Interval
    model_human: Interval
    alpha: float | None
    below_threshold: bool
    alt_test: AltTest | None


def ceiling_of(cells: Cells, version: str, threshold: float) -> Ceiling | None:
    pairs: Counter[tuple[int, int]] = Counter()
    model: Counter[tuple[int, int]] = Counter()
    for cell, count in cells.of(PairsCell, version):
        pairs[cell.labels * (cell.labels - 1) // 2, cell.agreeing] += count
        model[cell.labels, cell.hits] += count
    if not pairs:
        return None
    value, size = clustered_share(pairs)
    # Pairs overlap: m labels are worth m / 2 independent ones at most.
    size = min(size, sum(n / 2 * count for (n, _), count in model.items()))
    worth, with_model = cells.worth(version, "pairs", "", pairs.total()), clustered_share(model)
    people = wilson(Share(value, size * worth))
    against_model = wilson(Share(with_model.value, with_model.size * worth))
    alpha, alt_test = _alpha(cells, version), _alt_test(cells, version)
    return Ceiling(pairs.total(), people, against_model, alpha, value < threshold, alt_test)


def _alpha(cells: Cells, version: str) -> float | None:
    """Krippendorff's alpha for nominal labels."""
    given = [count for _, count in cells.of(PairableCell, version)]
    n = sum(given)
    expected = n * n - sum(count * count for count in given)
    matching = sum(count * cell.same / (cell.labels - 1) for cell, count in cells.of(MatchingCell, version))
    return 1 - (n - 1) * (n - matching) / expected if expected else None


def _alt_test(cells: Cells, version: str) -> AltTest | None:
    contests: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for cell, count in cells.of(ContestCell, version):
        contests[cell.person][cell.lead] += count
    people = [leads for leads in contests.values() if leads.total() >= ALT_TEST_TASKS]
    if len(people) < ALT_TEST_PEOPLE:
        return None
    # Benjamini-Yekutieli at 5%, because the tests share their tasks.
    step = 0.05 / len(people) / sum(1 / rank for rank in range(1, len(people) + 1))
    ranked = enumerate(sorted(map(_p_value, people)), 1)
    beaten = max((rank for rank, p in ranked if p <= rank * step), default=0)
    advantage = sum(1 - leads[1] / leads.total() for leads in people) / len(people)
    return AltTest(len(people), ALT_TEST_MARGIN, beaten / len(people), advantage, 2 * beaten >= len(people))


def _p_value(leads: Counter[int]) -> float:
    """A one-sided t-test that the person leads the model by less than the margin."""
    n = leads.total()
    mean = (leads[1] - leads[-1]) / n
    variance = (leads[1] + leads[-1] - n * mean**2) / (n - 1)
    if variance <= 0:
        return float(mean >= ALT_TEST_MARGIN)
    return student_cdf((mean - ALT_TEST_MARGIN) / sqrt(variance / n), n - 1)
