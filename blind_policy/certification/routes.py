"""The ways to a finished dataset, each with the human labels that it is expected to take."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from math import ceil, exp, floor, log, sqrt
from statistics import fmean
from typing import Literal, NamedTuple

from msgspec import Struct

from blind_policy.cells import Cells, ClassCell, RiskCell, TotalCell
from blind_policy.certification.audit import MINIMUM, audit_size
from blind_policy.certification.draws import MOST_LABELS
from blind_policy.certification.members import SMALLEST_POPULATION
from blind_policy.certification.partial.forecast import Tier, clearing_until, forecast, lowest_agreement
from blind_policy.certification.rounds import error_rate, is_open
from blind_policy.certification.whole.evidence import passes
from blind_policy.certification.whole.recall import Found, danger_to
from blind_policy.estimates import NORMAL
from blind_policy.settings import Settings
from blind_policy.study import Study

FEWEST_LABELS = 10
# With too few labels to tell, a corpus this large gets the round that an ordinary model can pass.
_LARGE = 1000
_WORTH_A_ROUND = 0.9
# A partial round's pilot, and the misjudgements that a forecast does not make.
_OVERHEAD, _PILOT = 1.25, 15
_TIERS = 25

Name = Literal["label_everything", "whole_round", "partial_round", "better_model"]


class Route(Struct):
    """`labels` finish the dataset, by hand if the round fails. `chance` is that it ends in a handoff."""

    name: Name
    labels: int | None
    chance: float | None
    cost: float | None = None


class Plan(Struct):
    """From `n` unassisted labels, for `unlabelled` tasks. `best` is the round that `certify` opens."""

    project: int
    n: int
    unlabelled: int
    population: int
    best: Name
    routes: list[Route]


class Prospect(NamedTuple):
    """`risks` are (share of the tasks, error rate), riskiest first, from `n` unassisted labels.

    A round would take `population` of the `unlabelled` tasks, as its `attempt` at them.
    """

    risks: tuple[tuple[float, float], ...]
    n: int
    found: Found
    population: int
    unlabelled: int
    attempt: int = 1


def found_by_class(cells: Cells, version: str) -> Found:
    given = {cell.name for cell, _ in cells.of(ClassCell, version) if cell.person}
    counts = {name: [cells[ClassCell(version, name, True, hit)] for hit in (True, False)] for name in given}
    return {name: (hits, hits + misses) for name, (hits, misses) in sorted(counts.items())}


def prospect_of(study: Study, cells: Cells, version: str = "") -> Prospect:
    """For the tasks that have been in no round. Few labels fall in each group, so each leans on its band."""
    labels, errors, version = Counter[object](), Counter[object](), version or study.version
    for cell, count in cells.of(RiskCell, version):
        for group in ("all", cell.band, (cell.band, cell.label)):
            labels[group] += count
            errors[group] += count * (not cell.agrees)

    def rate(group: object, prior: float, weight: float) -> float:
        return (errors[group] + weight * prior) / (labels[group] + weight)

    overall, groups = rate("all", 0.3, 1), [group for group in labels if isinstance(group, tuple)]
    risks = [(labels[g] / labels["all"], rate(g, rate(g[0], overall, 1), 8)) for g in groups]
    counts = cells[TotalCell("untried")], cells[TotalCell("unlabelled")]
    ranked = tuple(sorted(risks, key=lambda pair: -pair[1]))
    return Prospect(ranked, labels["all"], found_by_class(cells, version), *counts)


def routes(study: Study, prospect: Prospect) -> list[Route]:
    """The better model is one with half the errors. No round has figures until there are some labels."""
    everything = Route("label_everything", prospect.unlabelled * study.overlap, 1.0)
    if prospect.n < FEWEST_LABELS:
        names: tuple[Name, ...] = ("whole_round", "partial_round", "better_model")
        return [everything, *(Route(name, None, None) for name in names)]
    halved = prospect._replace(risks=tuple((share, rate / 2) for share, rate in prospect.risks), found={})
    better = _cheaper(_rounds(study, halved))
    return [everything, *_rounds(study, prospect), Route("better_model", better.labels, better.chance)]


def plan_of(study: Study, prospect: Prospect) -> Plan:
    """A partial round that is running knows better than any forecast from before it."""
    found, best, last = routes(study, prospect), best_round(study, prospect).name, study.last_round
    if last and last.outlook and is_open(last):
        saved, best = _machine_labels(study.settings, last.outlook.handed), "partial_round"
        labels = ceil(max(prospect.unlabelled - saved, 0) * study.overlap)
        found = [Route(best, labels, float(saved > 0)) if route.name == best else route for route in found]
    return Plan(study.project, prospect.n, prospect.unlabelled, prospect.population, best, found)


def best_round(study: Study, prospect: Prospect) -> Route:
    if prospect.n >= FEWEST_LABELS:
        return _cheaper(_rounds(study, prospect))
    partial = prospect.population >= _LARGE or study.settings.protected
    return Route("partial_round" if partial else "whole_round", None, None)


def round_to_advise(study: Study, prospect: Prospect) -> Route | None:
    if prospect.n < max(study.settings.minimum_blind_sample, FEWEST_LABELS):
        return None
    best = best_round(study, prospect)
    saves = best.labels is not None and best.labels <= _WORTH_A_ROUND * prospect.unlabelled * study.overlap
    return best if saves else None


def _cheaper(rounds: Sequence[Route]) -> Route:
    """Only a partial round can finish by sending a class to people, so it wins a tie."""
    return min(reversed(rounds), key=lambda route: route.labels or 0)


def _rounds(study: Study, prospect: Prospect) -> list[Route]:
    settings, size = study.settings, prospect.population
    alpha = error_rate(settings.confidence, prospect.attempt)
    danger = danger_to(prospect.found, settings.minimum_recall)
    whole, partial = _savings(settings, prospect.risks, prospect.n, size, alpha)
    if settings.protected or danger:
        doubt = 0.5 * bool(danger and not danger.sure and not settings.protected)
        whole = whole[0] * doubt, whole[1] * doubt
    ways: dict[Name, tuple[float, float]] = {"whole_round": whole, "partial_round": partial}
    return [
        Route(name, ceil((prospect.unlabelled - saved) * study.overlap), round(chance, 2))
        for name, (saved, chance) in ways.items()
    ]


@lru_cache(maxsize=64)
def _savings(
    settings: Settings, risks: tuple[tuple[float, float], ...], n: int, size: int, alpha: float
) -> tuple[tuple[float, float], tuple[float, float]]:
    """(machine labels, chance) of each kind of round, over the error rates that the labels leave possible."""
    if size < SMALLEST_POPULATION:
        return (0, 0), (0, 0)
    rate = sum(share * risk for share, risk in risks)
    spread = sqrt(1 / (n * rate * (1 - rate) + 0.5))
    wholes, partials = [], []
    for quantile in (0.1, 0.3, 0.5, 0.7, 0.9):
        odds = exp(spread * NORMAL.inv_cdf(quantile))
        moved = [(share, risk * odds / (1 - risk + risk * odds)) for share, risk in risks]
        wholes.append(_whole(settings, sum(share * risk for share, risk in moved), size, alpha))
        partials.append(_machine_labels(settings, size - _partial(settings, moved, size, alpha)))
    whole = fmean(saved * chance for saved, chance in wholes), fmean(chance for _, chance in wholes)
    return whole, (fmean(partials), fmean(saved > 0 for saved in partials))


def _machine_labels(settings: Settings, covered: float) -> float:
    return covered - audit_size(floor(covered), settings.audit_rate) if covered > MINIMUM else 0


def _whole(settings: Settings, rate: float, size: int, alpha: float) -> tuple[float, float]:
    """The chance falls as the labels that it typically takes come near the most that it can have."""
    most, labels, bar = min(MOST_LABELS, size * 0.6), 10.0, settings.end_human_annotation_agreement
    while rate < 1 - bar and (labels := labels * 1.15) < min(3 * most, size):
        n, misses = round(labels), round(labels * rate)
        if passes([(n, misses)], size, size - n, misses, bar, alpha):
            return _machine_labels(settings, size - min(n, most)), NORMAL.cdf(
                2.5 * (sqrt(most / n) - 1) + 0.3
            )
    return 0, 0


def _partial(settings: Settings, risks: Sequence[tuple[float, float]], size: int, alpha: float) -> float:
    """The labels that it takes, by the forecast that steers a running round."""
    tiers = []
    for share, risk in risks:
        parts = ceil(share * _TIERS)
        tiers += [Tier(tasks := size * share / parts, tasks * risk, tasks * risk)] * parts
    tolerated = 1 - lowest_agreement(settings.end_human_annotation_agreement, settings.max_error)
    least = clearing_until(tiers, tolerated * size - sum(tier.errors for tier in tiers), tolerated)
    plan = forecast(tiers, floor(settings.max_error * size), -log(alpha), least=least)
    return plan.clear + _OVERHEAD * plan.draws + _PILOT
