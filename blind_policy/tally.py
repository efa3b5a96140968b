"""Turns classified labels into counts, from which the whole report is made.

Counts add up, so a live study keeps them current by swapping one task's, and a file can count many equal
tasks in one step.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import log
from typing import Any

from msgspec.structs import replace

from blind_policy import cells as c
from blind_policy.cells import Tally
from blind_policy.certification.members import member_state, was_picked
from blind_policy.classification import UNCOUNTED, Outcome, answering_version, classify
from blind_policy.exposure import is_labelled, is_out, lacks_labels, mode_withholds
from blind_policy.ledger import Label, Task, live_markers
from blind_policy.places import count_places
from blind_policy.rescoring import is_fair, rescored
from blind_policy.study import SECOND, Study

LAYOUT = 4
"""Raise this when cells change meaning. Stored tallies are then rebuilt from the ledger."""

DAY = 86_400 * SECOND
LOG_UNIT = 1000
REVEAL_BANDS = (0, 5, 20)
CONFIDENCE_BANDS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_LONGEST_NAME = 120


def count_tasks(study: Study, tasks: Iterable[Task]) -> Tally:
    """`tasks` must hold every labelled twin of those among them that are labelled."""
    tally = Tally()
    twins: defaultdict[str, list[Task]] = defaultdict(list)
    for task in tasks:
        if task.twins and task.labels:
            twins[task.content].append(task)
        else:
            tally.update(count_task(study, task))
    for group in twins.values():
        tally.update(count_twins(study, group))
    return tally


def count_twins(study: Study, tasks: Sequence[Task]) -> Tally:
    """Their labels are one cluster, since the model's answer is the same for all."""
    return as_one_cluster([count_task(study, task) for task in tasks])


def as_one_cluster(tallies: Sequence[Tally]) -> Tally:
    """Adds up the tallies of single tasks that are twins."""
    tally, labels, hits, sizes = Tally(), Counter[c.GroupCell](), Tally(), Tally()
    paired, leads = Counter[c.PairedCell](), Tally()
    for cell, count in (pair for own in tallies for pair in own.items()):
        match cell:
            case c.GroupCell():
                labels[group := replace(cell, labels=0, hits=0)] += cell.labels * count
                hits[group] += cell.hits * count
                continue
            case c.PairedCell():
                paired[versions := replace(cell, labels=0, lead=0)] += cell.labels * count
                leads[versions] += cell.lead * count
                continue
            case c.PairsCell():
                sizes[c.TwinsCell(cell.version, "pairs", "")] += count
            case c.ClassifiedCell(arm="blind"):
                sizes[c.TwinsCell(cell.version, "classified", cell.control)] += count
            case c.ClassCell():
                sizes[c.TwinsCell(cell.version, "class", cell.name)] += count
            case c.CalibrationCell(of="agree" | "disagree"):
                sizes[c.TwinsCell(cell.version, "calibration", cell.band)] += count
        tally[cell] += count
    tally.update(replace(group, labels=n, hits=hits[group]) for group, n in labels.items())
    tally.update(replace(versions, labels=n, lead=leads[versions]) for versions, n in paired.items())
    # These figures keep no clusters, so their intervals are widened by how many pairs of twins they hold.
    tally.update({cell: n * (n - 1) for cell, n in sizes.items() if n > 1 and len(tallies) > 1})
    return tally


def count_task(study: Study, task: Task) -> Tally:
    """By itself. `count_tasks` also makes one cluster of twins."""
    tally: Tally = Counter()
    outcomes = classify(study, task) if task.labels else []
    tally[c.TotalCell("records")] = 1
    if not task.deleted:
        tally[c.TasksCell(task.blind_from is not None)] = 1
        if live_markers(task):
            tally[c.TotalCell("markers")] = 1
        if not is_labelled(task):
            tally[c.TotalCell("unlabelled")] = 1
        if not (task.labels or task.predictions or task.rounds or task.preselected):
            tally[c.TotalCell("untried")] = 1
        if task.sampled:
            tally[c.TotalCell("sampled")] = 1
        if task.shows_note:
            tally[c.TotalCell("notes")] = 1
        if task.preselected and lacks_labels(task):
            tally[c.TotalCell("preselected")] = 1
        live = (prediction for prediction in task.predictions if not prediction.deleted)
        if (
            task.blind_from is not None
            and not task.labels
            and any(answering_version(p.version) not in study.versions for p in live)
        ):
            tally[c.TotalCell("foreign")] = 1
        for version, failure in task.failures.items():
            tally[c.FailureCell(version, failure.reason)] = 1
    for number, band in task.rounds.items():
        tally[c.RoundCell(number, band, member_state(study.rounds[number - 1], task, outcomes))] = 1
    counted = [pair for pair in zip(task.labels, outcomes, strict=True) if pair[1].reason not in UNCOUNTED]
    if not counted:
        return tally

    _count_design(tally, study, task, counted)
    for label, outcome in counted:
        tally[c.TotalCell("unassisted")] += bool(outcome.unassisted)
        if label.first and label.first.lead_time:
            times = [log_time(label.first.lead_time)]
            count_pace(tally, outcome, str(label.annotator), task.length.bit_length(), times)
    picked = was_picked(study, task)
    if len(task.answers) > 1:
        counted = [*counted, *rescored(study, task, counted)]
        _count_paired(tally, study, [] if picked else counted)
    count_places(tally, study, task, counted)
    outcomes = [outcome for _, outcome in counted]
    # A count by the model's label could give away an answer that someone still has to label blind.
    disclosed = {outcome.version for outcome in outcomes if is_out(task, outcome.version)}
    count_outcomes(tally, study, outcomes, disclosed, picked=picked)
    count_days(tally, outcomes, [label.created_at // DAY for label, _ in counted])
    for index, (label, outcome) in enumerate(counted):
        if outcome.kind not in ("earlier", "second"):
            count_person(tally, study, outcomes, index, str(label.annotator), label.reveals)
    return +tally


def _count_paired(tally: Tally, study: Study, labels: Sequence[tuple[Label, Outcome]]) -> None:
    scores: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    for label, outcome in labels:
        if outcome.unassisted and outcome.answer:
            scores[outcome.version][label.key] = outcome.agrees
    for earlier, later in set(study.successions):
        if both := scores[earlier].keys() & scores[later].keys():
            lead = sum(scores[later][key] - scores[earlier][key] for key in both)
            tally[c.PairedCell(later, earlier, len(both), lead)] += 1


def _count_design(tally: Tally, study: Study, task: Task, labels: Sequence[tuple[Label, Outcome]]) -> None:
    """Whether people reach, and skip, both arms alike."""
    labelled = False
    for label, outcome in labels:
        if (
            label.made_by != "person"
            or label.before_study
            or outcome.reason == "outside_study"
            or label.drawn
        ):
            continue
        if (period := study.periods[label.period]).verify or label.errand:
            continue
        count_submitted(tally, outcome, mode_withholds(study, task, label.period))
        labelled |= outcome.reason != "skipped" and period.display == "blind_sample"
    # Twins are one draw, and only the task that it was made for stands for it.
    if labelled and 0 < task.blind_chance < 1 and task.lot == task.key:
        tally[c.ReachedCell(round(task.blind_chance, 4), task.blind_from is not None)] += 1


def count_submitted(tally: Tally, outcome: Outcome, withheld: bool, weight: int = 1) -> None:
    tally[c.SubmittedCell(withheld, outcome.reason == "skipped")] += weight


def _count_group(
    tally: Tally, dimension: str, level: str | int, labels: Iterable[tuple[Outcome, bool]], weight: int
) -> None:
    """`labels` are of one task, each with whether it agrees."""
    clusters: defaultdict[tuple[str, str, float | None], list[bool]] = defaultdict(list)
    for outcome, agrees in labels:
        if outcome.reaction:
            tally[c.ReactionCell(outcome.version, dimension, level, outcome.reaction)] += weight
        if outcome.answer is None or outcome.kind == "excluded":
            continue
        clusters[outcome.version, outcome.kind, outcome.stratum].append(agrees)
        if outcome.suggested:
            tally[c.AcceptedCell(outcome.version, dimension, level, outcome.kind, outcome.accepted)] += weight
    for (version, kind, stratum), hits in clusters.items():
        tally[c.GroupCell(version, dimension, level, kind, stratum, len(hits), sum(hits))] += weight


def count_outcomes(
    tally: Tally,
    study: Study,
    outcomes: Sequence[Outcome],
    disclosed: set[str],
    weight: int = 1,
    picked: bool = False,
) -> None:
    """All that does not depend on who labelled, when, or how fast.

    A task that a round `picked` by its risk is no fair sample of any class or confidence.
    """
    _count_group(tally, "all", "", ((outcome, outcome.agrees) for outcome in outcomes), weight)
    by_version: defaultdict[str, list[Outcome]] = defaultdict(list)
    sampled: set[str] = set()
    for outcome in outcomes:
        if outcome.kind == "excluded":
            tally[c.ExcludedCell(outcome.reason)] += weight
        if outcome.answer is None:
            continue
        if outcome.kind in ("blind", "shown"):
            by_version[outcome.version].append(outcome)
        elif outcome.reason == "suggestion_late" and outcome.stratum is not None:
            tally[c.LateCell(outcome.version, outcome.stratum, outcome.agrees)] += weight
        if is_fair(outcome, picked) and outcome.version in disclosed:
            _count_unassisted(tally, study, outcome, outcome.version not in sampled, weight)
            sampled.add(outcome.version)
    for version, compared in by_version.items():
        _count_values(tally, study, compared, version in disclosed, weight)


def _count_unassisted(tally: Tally, study: Study, outcome: Outcome, first: bool, weight: int) -> None:
    """Classes and risk count only a task's `first` such label, so that their intervals need no clustering."""
    assert outcome.answer is not None
    version, confidence, band = outcome.version, outcome.answer.confidence, None
    if confidence is not None:
        band = max(band for band in CONFIDENCE_BANDS if band <= confidence)
        tally[c.CalibrationCell(version, band, "agree" if outcome.agrees else "disagree")] += weight
        tally[c.CalibrationCell(version, band, "thousandths")] += round(confidence * 1000) * weight
    if confidence is None and (stated := outcome.answer.stated) is not None:
        band = max(band for band in CONFIDENCE_BANDS if band <= stated)
    if first:
        form, rule = study.versions[version].form, study.settings.rule
        person = form.classes(outcome.result, rule)
        model = form.classes(outcome.answer.result, rule)
        tally[c.RiskCell(version, band, "|".join(sorted(model))[:_LONGEST_NAME], outcome.agrees)] += weight
        # A rule that allows some distance can make different classes agree.
        for name in person if outcome.agrees else person | model:
            tally[c.ClassCell(version, name, name in person, outcome.agrees or name in model)] += weight


def _count_values(tally: Tally, study: Study, outcomes: list[Outcome], disclosed: bool, weight: int) -> None:
    version, answer, rule = outcomes[0].version, outcomes[0].answer, study.settings.rule
    assert answer is not None
    form = study.versions[version].form
    controls = form.compared(rule)
    model, people = form.read(answer.result), [form.read(outcome.result) for outcome in outcomes]
    labels = list(zip(outcomes, people, strict=True))
    if len(controls) > 1:
        for one in controls:
            same = ((o, one.same(values[one.name], model[one.name], rule)) for o, values in labels)
            _count_group(tally, "control", one.name, same, weight)

    def name(values: dict[str, Any]) -> str:
        return " | ".join(control.words(values[control.name]) for control in controls)

    classifies = all(control.categories(model[control.name]) is not None for control in controls)
    blind = [(outcome, values) for outcome, values in labels if outcome.kind == "blind"]
    if len(blind) > 1:
        peers = [_peers(study, [outcome for outcome, _ in blind], index) for index in range(len(blind))]
        hits = sum(outcome.agrees for outcome, _ in blind)
        tally[c.PairsCell(version, len(blind), sum(peers) // 2, hits)] += weight
        if classifies:
            given = Counter(name(values) for _, values in blind)
            tally[c.MatchingCell(version, len(blind), sum(n * (n - 1) for n in given.values()))] += weight
            for label, count in given.items():
                tally[c.PairableCell(version, label)] += count * weight
    if not disclosed:
        return

    if classifies:
        _count_group(
            tally, "model_label", name(model)[:_LONGEST_NAME], ((o, o.agrees) for o in outcomes), weight
        )
        for outcome, values in labels:
            tally[c.MarginCell(version, outcome.kind, "people", name(values))] += weight
            tally[c.MarginCell(version, outcome.kind, "model", name(model))] += weight
            tally[c.IdenticalCell(version, outcome.kind)] += weight * (name(values) == name(model))
    # One label per task and arm, so that the shares' intervals need no clustering.
    firsts = {outcome.kind: values for outcome, values in reversed(labels)}
    for control in controls:
        by_model = control.categories(model[control.name])
        if by_model is None:
            continue
        for kind, values in firsts.items():
            arm = "both" if kind == "shown" and "blind" in firsts else kind
            by_person = control.categories(values[control.name]) or []
            tally[c.ClassifiedCell(version, control.name, arm)] += weight
            for label in {*by_model, *by_person}:
                gave = label in by_person, label in by_model
                tally[c.ShareCell(version, control.name, label, arm, *gave)] += weight


def _peers(study: Study, blind: Sequence[Outcome], index: int) -> int:
    """How many of the other blind labels agree with this one."""
    own = blind[index]
    return sum(
        study.agree(own.version, own.result, other.result) for n, other in enumerate(blind) if n != index
    )


def count_days(tally: Tally, outcomes: Sequence[Outcome], days: Sequence[int], weight: int = 1) -> None:
    for day in set(days):
        labels = (
            (outcome, outcome.agrees) for outcome, own in zip(outcomes, days, strict=True) if own == day
        )
        _count_group(tally, "day", day, labels, weight)


def count_person(
    tally: Tally,
    study: Study,
    outcomes: Sequence[Outcome],
    index: int,
    person: str,
    reveals: int,
    weight: int = 1,
) -> None:
    own = outcomes[index]
    _count_group(tally, "annotator", person, [(replace(own, reaction=None), own.agrees)], weight)
    if own.reaction:
        reactor = person if own.reactor is None else str(own.reactor)
        tally[c.ReactionCell(own.version, "annotator", reactor, own.reaction)] += weight
        tally[c.RevealsCell(reactor)] += weight
    if own.kind != "blind":
        return
    band = max(band for band in REVEAL_BANDS if band <= reveals)
    tally[c.LearningCell(own.version, person, band, own.agrees)] += weight
    blind = [n for n, other in enumerate(outcomes) if other.kind == "blind" and other.version == own.version]
    if len(blind) > 1:
        # The alt-test: left out in turn, is this person or the model closer to the others?
        with_person = _peers(study, [outcomes[n] for n in blind], blind.index(index))
        with_model = sum(outcomes[n].agrees for n in blind if n != index)
        lead = (with_person > with_model) - (with_person < with_model)
        tally[c.ContestCell(own.version, person, lead)] += weight


def log_time(seconds: float) -> int:
    """Clipped, since a tab left open over lunch says nothing about the task."""
    return round(log(min(max(seconds, 0.1), 1800)) * LOG_UNIT)


def count_pace(tally: Tally, outcome: Outcome, person: str, length: int, times: Sequence[int]) -> None:
    """`length` is the band of the task's length, and `times` are from `log_time`."""
    if outcome.kind in ("blind", "shown") and times:
        arm = "accepted" if outcome.accepted else outcome.kind
        for power, total in enumerate((len(times), sum(times), sum(time * time for time in times))):
            tally[c.PaceCell(outcome.version, person, length, arm, power)] += total
