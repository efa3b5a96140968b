"""Several versions' figures on the same labels, each beside those of the version in use."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from blind_policy.cells import Cells, Tally
from blind_policy.certification.routes import Prospect, best_round, prospect_of
from blind_policy.classification import Outcome
from blind_policy.comparing.cases import Case
from blind_policy.estimates import Interval, clustered_share, paired_difference, wilson
from blind_policy.exposure import may_disclose
from blind_policy.ledger import Answer
from blind_policy.report.classes import ClassFigures, classes_of
from blind_policy.study import ModelVersion, Study
from blind_policy.tally import as_one_cluster, count_outcomes

# A version that answers less than this share of the tasks is left out, or it would shrink everyone's sample.
_LEAST_ANSWERED = 0.5
_NOTABLY_UNANSWERED = 0.05


class Entry(NamedTuple):
    """`answers` are by the question of a case's task."""

    name: str
    version: ModelVersion
    answers: Mapping[str, Answer]


class Scores(Struct):
    """`unanswered` counts tasks. `labels` are those that `plan` expects to finish the dataset with it.

    `cost` and `tokens` are for 1,000 tasks, and `seconds` for one. `problem` is why answers are missing.
    """

    name: str
    model_version: str
    unanswered: int
    agree: int = 0
    agreement: float | None = None
    low: float | None = None
    high: float | None = None
    difference: Interval | None = None
    classes: dict[str, ClassFigures] = {}
    labels: int | None = None
    cost: float | None = None
    tokens: int | None = None
    seconds: float | None = None
    problem: str | None = None


class Search(Struct):
    """A search saw `tuning_tasks`, `tried` so many prompts, and took `calls` of the `most_calls` allowed."""

    tuning_tasks: int
    tried: int
    calls: int
    most_calls: int
    diff: list[str]


class Comparison(Struct):
    """On `n` labels of so many `tasks`, of which some are `earlier` than the study.

    The version in use is the first of the `candidates`. There is a `winner` only if it is clearly better.
    """

    project: int
    n: int
    tasks: int
    earlier: int
    candidates: list[Scores]
    winner: str | None = None
    verdict: str = ""
    warnings: list[str] = []
    search: Search | None = None


def compare(study: Study, cases: Sequence[Case], entries: Sequence[Entry], prospect: Prospect) -> Comparison:
    """On the tasks that all have answered. `prospect` has the tasks that are still to be labelled."""
    scores = [
        Scores(e.name, e.version.fingerprint(), sum(c.task.question not in e.answers for c in cases))
        for e in entries
    ]
    pairs = zip(entries, scores, strict=True)
    usable = [(entry, own) for entry, own in pairs if own.unanswered <= (1 - _LEAST_ANSWERED) * len(cases)]
    clusters: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        if all(case.task.question in entry.answers for entry, _ in usable):
            clusters[case.cluster].append(case)
    sizes = [sum(len(case.labels) for case in cluster) for cluster in clusters.values()]
    study = replace(study, versions=study.versions | {own.model_version: e.version for e, own in usable})
    baseline: list[int] = []
    for entry, own in usable if clusters else ():
        hits, cells = _score(study, own.model_version, entry.answers, [*clusters.values()])
        agreement = wilson(clustered_share(Counter(zip(sizes, hits, strict=True))))
        own.agree, own.agreement, own.low, own.high = (
            sum(hits),
            agreement.value,
            agreement.low,
            agreement.high,
        )
        if own is scores[0]:
            baseline, own.difference = hits, Interval(0.0, 0.0, 0.0)
        elif baseline:
            leads = (ours - theirs for ours, theirs in zip(hits, baseline, strict=True))
            own.difference = paired_difference(Counter(zip(sizes, leads, strict=True)))
        own.classes, risks = (
            classes_of(cells, own.model_version),
            prospect_of(study, cells, own.model_version),
        )
        own.labels = best_round(
            study, prospect._replace(risks=risks.risks, n=risks.n, found=risks.found)
        ).labels
    given = [label for cluster in clusters.values() for case in cluster for label in case.labels]
    earlier, tasks = sum(label.kind == "earlier" for label in given), len({label.task for label in given})
    comparison = Comparison(study.project, len(given), tasks, earlier, scores)
    _judge(comparison, len(cases))
    return comparison


def _score(
    study: Study, version: str, answers: Mapping[str, Answer], clusters: Sequence[Sequence[Case]]
) -> tuple[list[int], Cells]:
    """The agreeing labels of each cluster, and the same counts as the report would have."""
    hits, total = [], Tally()
    for cluster in clusters:
        tallies, agreeing = [], 0
        for case in cluster:
            answer, tally = answers[case.task.question], Tally()
            agrees = [study.agree(version, label.result, answer.result) for label in case.labels]
            outcomes = [
                Outcome("drawn", "", version, label.result, answer, hit)
                for label, hit in zip(case.labels, agrees, strict=True)
            ]
            count_outcomes(tally, study, outcomes, {version} if may_disclose(case.task) else set())
            tallies.append(tally)
            agreeing += sum(agrees)
        hits.append(agreeing)
        total.update(as_one_cluster(tallies))
    return hits, Cells(total.items())


def _judge(comparison: Comparison, asked: int) -> None:
    current, *others = comparison.candidates
    comparison.warnings = [
        f"{own.name} gave no answer for {own.unanswered:,} of {asked:,} tasks, "
        + ("so it is not scored." if own.agreement is None else "and no candidate is scored on those.")
        for own in comparison.candidates
        if own.unanswered > _NOTABLY_UNANSWERED * asked
    ]
    best = max(others, key=lambda own: own.agreement or 0, default=None)
    if current.agreement is None:
        comparison.verdict = "The version in use has too few answers to compare any other with."
    elif best is None or best.difference is None:
        comparison.verdict = f"The version in use agrees with {current.agreement:.0%} of the labels."
    else:
        gain = best.difference
        change = (
            f"{best.agreement:.1%} against {current.agreement:.1%}, a difference of {gain.value * 100:+.1f} "
            f"points ({gain.low * 100:+.1f} to {gain.high * 100:+.1f})"
        )
        if gain.low > 0:
            comparison.winner = best.name
            comparison.verdict = f"{best.name} agrees with people more often: {change}."
        elif gain.value > 0:
            comparison.verdict = f"The gain of {best.name} is within noise: {change}."
        else:
            comparison.verdict = (
                f"No candidate does better than the version in use. {best.name} has {change}."
            )
    if comparison.winner and len(others) > 1:
        comparison.warnings.append(
            "The best of several candidates looks better than it is. A certificate takes fresh draws."
        )
