"""Counts classified labels into the report. Its fields are the public JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from blind_policy.classification import Outcome, classify
from blind_policy.estimates import Share, clustered_share, difference, wilson
from blind_policy.ledger import Task
from blind_policy.settings import Display
from blind_policy.study import Study

GAP_MINIMUM = 5


class Arm(Struct):
    n: int = 0
    agree: int = 0
    agreement: float | None = None
    low: float | None = None
    high: float | None = None


class ShownArm(Arm):
    accept_rate: float | None = None


class Gap(Struct):
    value: float
    low: float
    high: float
    randomised: bool
    blind_n: int
    shown_n: int


class Relabels(Struct):
    """Of the `revealed` disagreements, `n` were changed, and `switched` of those to the model's label."""

    n: int
    switched: int
    revealed: int
    switch_rate: float | None


class Figures(Struct):
    model_version: str
    blind: Arm
    shown: ShownArm
    gap: Gap | None
    relabels: Relabels


class Handoff(Struct):
    status: str = "not_started"
    queue: list[int] = []


class Report(Figures, kw_only=True):
    """The top level describes the current model version, and `versions` each one that has labels."""

    excluded: dict[str, int]
    handoff: Handoff
    project: int
    title: str
    display: Display
    tasks: int
    blind_tasks: int
    model_failures: dict[str, int]
    versions: list[Figures]
    checked_at: str | None = None


def build_report(study: Study, tasks: Iterable[Task]) -> Report:
    by_version: defaultdict[str, list[Outcome]] = defaultdict(list)
    excluded: Counter[str] = Counter()
    failures: Counter[str] = Counter()
    live = blind = 0
    for task in tasks:
        if not task.deleted:
            live += 1
            blind += task.blind_from is not None
            if failure := task.failures.get(study.version):
                failures[failure.reason] += 1
        for outcome in classify(study, task):
            by_version[outcome.version].append(outcome)
            if outcome.kind == "excluded":
                excluded[outcome.reason] += 1
    versions = {name: _figures(name, by_version[name]) for name in study.versions if name in by_version}
    return Report(
        **asdict(versions.get(study.version) or _figures(study.version, [])),
        excluded=dict(sorted(excluded.items())),
        handoff=Handoff(),
        project=study.project,
        title=study.title,
        display=study.settings.display,
        tasks=live,
        blind_tasks=blind,
        model_failures=dict(sorted(failures.items())),
        versions=list(versions.values()),
    )


def _figures(version: str, outcomes: Sequence[Outcome]) -> Figures:
    blind = [outcome for outcome in outcomes if outcome.kind == "blind"]
    shown = [outcome for outcome in outcomes if outcome.kind == "shown"]
    reactions = Counter(outcome.reaction for outcome in outcomes if outcome.reaction)
    revealed, switched = reactions.total(), reactions["switched"]
    return Figures(
        version,
        _arm(blind),
        ShownArm(**asdict(_arm(shown)), accept_rate=_ratio(sum(x.accepted for x in shown), len(shown))),
        _gap(shown, blind),
        Relabels(revealed - reactions["kept"], switched, revealed, _ratio(switched, revealed)),
    )


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _agreement(outcomes: Sequence[Outcome]) -> Share:
    return clustered_share((outcome.task, outcome.agrees) for outcome in outcomes)


def _arm(outcomes: Sequence[Outcome]) -> Arm:
    if not outcomes:
        return Arm()
    return Arm(len(outcomes), sum(outcome.agrees for outcome in outcomes), *wilson(_agreement(outcomes)))


def _gap(shown: Sequence[Outcome], blind: Sequence[Outcome]) -> Gap | None:
    """Compares tasks that had the same chance of being blind, so a changed rate cannot fake a gap."""
    strata: defaultdict[float, tuple[list[Outcome], list[Outcome]]] = defaultdict(lambda: ([], []))
    for side, outcomes in enumerate((shown, blind)):
        for outcome in outcomes:
            if outcome.stratum is not None:
                strata[outcome.stratum][side].append(outcome)
    randomised = [strata[chance] for chance in sorted(strata) if all(strata[chance])]
    pairs: Sequence[tuple[Sequence[Outcome], Sequence[Outcome]]] = randomised or [(shown, blind)]
    shown_n, blind_n = (sum(len(pair[side]) for pair in pairs) for side in (0, 1))
    if min(shown_n, blind_n) < GAP_MINIMUM:
        return None
    interval = difference([(_agreement(first), _agreement(second)) for first, second in pairs])
    return Gap(*interval, randomised=bool(randomised), blind_n=blind_n, shown_n=shown_n)
