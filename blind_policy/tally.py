"""Turns classified labels into counts, from which the whole report is made.

Counts add up, so a live study keeps them current by swapping one task's, and a file can count many equal
tasks in one step. A cell is (model version, family, details...); those about the whole study have no version.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import log
from typing import Any

from blind_policy.certification.rounds import member_state
from blind_policy.classification import UNCOUNTED, Outcome, answering_version, classify
from blind_policy.exposure import is_out, lacks_labels, mode_withholds
from blind_policy.ledger import Label, Task
from blind_policy.study import SECOND, Study

LAYOUT = 2
"""Raise this when cells change meaning. Stored tallies are then rebuilt from the ledger."""

Cell = tuple[Any, ...]
Tally = Counter[Cell]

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
    tally, labels, hits, sizes = Tally(), Tally(), Tally(), Tally()
    for own in tallies:
        for cell, count in own.items():
            version, family, *details = cell
            if family == "group":
                labels[cell[:-2]] += cell[-2] * count
                hits[cell[:-2]] += cell[-1] * count
                continue
            tally[cell] += count
            if family == "pairs":
                sizes[version, family, ""] += count
            elif family in ("classified", "calibration") and details[1] in ("blind", "agree", "disagree"):
                sizes[version, family, details[0]] += count
    tally.update((*cell, n, hits[cell]) for cell, n in labels.items())
    # These figures keep no clusters, so their intervals are widened by how many pairs of twins they hold.
    for (version, *figure), n in sizes.items():
        if n > 1 and len(tallies) > 1:
            tally[version, "twin_pairs", *figure] += n * (n - 1)
    return tally


def count_task(study: Study, task: Task) -> Tally:
    """By itself. `count_tasks` also makes one cluster of twins."""
    tally: Tally = Counter()
    outcomes = classify(study, task) if task.labels else []
    tally["", "records"] = 1
    if not task.deleted:
        tally["", "tasks", task.blind_from is not None] = 1
        if task.shows_note:
            tally["", "notes"] = 1
        if task.preselected and lacks_labels(task):
            tally["", "preselected"] = 1
        live = (prediction for prediction in task.predictions if not prediction.deleted)
        if (
            task.blind_from is not None
            and not task.labels
            and any(answering_version(p.version) not in study.versions for p in live)
        ):
            tally["", "foreign"] = 1
        for version, failure in task.failures.items():
            tally[version, "failure", failure.reason] = 1
    for number, band in task.rounds.items():
        tally["", "round", number, band, member_state(study.rounds[number - 1], task, outcomes)] = 1
    counted = [pair for pair in zip(task.labels, outcomes, strict=True) if pair[1].reason not in UNCOUNTED]
    if not counted:
        return tally

    outcomes = [outcome for _, outcome in counted]
    _count_design(tally, study, task, counted)
    # A count by the model's label could give away an answer that someone still has to label blind.
    count_outcomes(tally, study, outcomes, {o.version for o in outcomes if is_out(task, o.version)})
    count_days(tally, outcomes, [label.created_at // DAY for label, _ in counted])
    for index, (label, outcome) in enumerate(counted):
        person = str(label.annotator)
        count_person(tally, study, outcomes, index, person, label.reveals)
        if label.first and label.first.lead_time:
            count_pace(tally, outcome, person, task.length.bit_length(), [log_time(label.first.lead_time)])
    return tally


def _count_design(tally: Tally, study: Study, task: Task, labels: Sequence[tuple[Label, Outcome]]) -> None:
    """Whether people reach, and skip, both arms alike."""
    labelled = False
    for label, outcome in labels:
        if label.made_by != "person" or outcome.reason == "outside_study" or label.drawn:
            continue
        if (period := study.periods[label.period]).verify:
            continue
        count_submitted(tally, outcome, mode_withholds(study, task, label.period))
        labelled |= outcome.reason != "skipped" and period.display == "blind_sample"
    # Twins are one draw, and only the task that it was made for stands for it.
    if labelled and 0 < task.blind_chance < 1 and task.lot == task.key:
        tally["", "reached", round(task.blind_chance, 4), task.blind_from is not None] += 1


def count_submitted(tally: Tally, outcome: Outcome, withheld: bool, weight: int = 1) -> None:
    tally["", "submitted", withheld, outcome.reason == "skipped"] += weight


def _count_group(
    tally: Tally, dimension: str, level: object, labels: Iterable[tuple[Outcome, bool]], weight: int
) -> None:
    """`labels` are of one task, each with whether it agrees."""
    clusters: defaultdict[Cell, list[bool]] = defaultdict(list)
    for outcome, agrees in labels:
        if outcome.reaction:
            tally[outcome.version, "reaction", dimension, level, outcome.reaction] += weight
        if outcome.answer is None or outcome.kind == "excluded":
            continue
        clusters[outcome.version, "group", dimension, level, outcome.kind, outcome.stratum].append(agrees)
        if outcome.suggested:
            tally[outcome.version, "accepted", dimension, level, outcome.kind, outcome.accepted] += weight
    for cell, agreements in clusters.items():
        tally[*cell, len(agreements), sum(agreements)] += weight


def count_outcomes(
    tally: Tally, study: Study, outcomes: Sequence[Outcome], disclosed: set[str], weight: int = 1
) -> None:
    """All that does not depend on who labelled, when, or how fast."""
    _count_group(tally, "all", "", ((outcome, outcome.agrees) for outcome in outcomes), weight)
    by_version: defaultdict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.kind == "excluded":
            tally["", "excluded", outcome.reason] += weight
        if outcome.answer is None:
            continue
        if outcome.kind in ("blind", "shown"):
            by_version[outcome.version].append(outcome)
        elif outcome.reason == "suggestion_late" and outcome.stratum is not None:
            tally[outcome.version, "late", outcome.stratum, outcome.agrees] += weight
        confidence = outcome.answer.confidence
        if outcome.kind in ("blind", "drawn") and confidence is not None and outcome.version in disclosed:
            band = max(band for band in CONFIDENCE_BANDS if band <= confidence)
            tally[outcome.version, "calibration", band, "agree" if outcome.agrees else "disagree"] += weight
            tally[outcome.version, "calibration", band, "thousandths"] += round(confidence * 1000) * weight
    for version, compared in by_version.items():
        _count_values(tally, study, compared, version in disclosed, weight)


def _count_values(tally: Tally, study: Study, outcomes: list[Outcome], disclosed: bool, weight: int) -> None:
    version, answer, rule = outcomes[0].version, outcomes[0].answer, study.settings.rule
    assert answer is not None
    form = study.versions[version].form
    controls = form.compared(rule)
    model, people = form.read(answer.result), [form.read(outcome.result) for outcome in outcomes]
    labels = list(zip(outcomes, people, strict=True))
    if len(controls) > 1:
        for c in controls:
            same = ((outcome, c.same(values[c.name], model[c.name], rule)) for outcome, values in labels)
            _count_group(tally, "control", c.name, same, weight)

    def name(values: dict[str, Any]) -> str:
        return " | ".join(control.words(values[control.name]) for control in controls)

    classifies = all(control.categories(model[control.name]) is not None for control in controls)
    blind = [(outcome, values) for outcome, values in labels if outcome.kind == "blind"]
    if len(blind) > 1:
        peers = [_peers(study, [outcome for outcome, _ in blind], index) for index in range(len(blind))]
        hits = sum(outcome.agrees for outcome, _ in blind)
        tally[version, "pairs", len(blind), sum(peers) // 2, hits] += weight
        if classifies:
            given = Counter(name(values) for _, values in blind)
            tally[version, "matching", len(blind), sum(n * (n - 1) for n in given.values())] += weight
            for label, count in given.items():
                tally[version, "pairable", label] += count * weight
    if not disclosed:
        return

    if classifies:
        _count_group(
            tally, "model_label", name(model)[:_LONGEST_NAME], ((o, o.agrees) for o in outcomes), weight
        )
        for outcome, values in labels:
            tally[version, "margin", outcome.kind, "people", name(values)] += weight
            tally[version, "margin", outcome.kind, "model", name(model)] += weight
            tally[version, "identical", outcome.kind] += weight * (name(values) == name(model))
    # One label per task and arm, so that the shares' intervals need no clustering.
    firsts = {outcome.kind: values for outcome, values in reversed(labels)}
    for control in controls:
        by_model = control.categories(model[control.name])
        if by_model is None:
            continue
        for kind, values in firsts.items():
            arm = "both" if kind == "shown" and "blind" in firsts else kind
            by_person = control.categories(values[control.name]) or []
            tally[version, "classified", control.name, arm] += weight
            for label in {*by_model, *by_person}:
                tally[version, "share", control.name, label, arm, label in by_person, label in by_model] += (
                    weight
                )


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
    _count_group(tally, "annotator", person, [(own, own.agrees)], weight)
    if own.reaction:
        tally["", "reveals", person] += weight
    if own.kind != "blind":
        return
    band = max(band for band in REVEAL_BANDS if band <= reveals)
    tally[own.version, "learning", person, band, own.agrees] += weight
    blind = [n for n, other in enumerate(outcomes) if other.kind == "blind" and other.version == own.version]
    if len(blind) > 1:
        # The alt-test: left out in turn, is this person or the model closer to the others?
        with_person = _peers(study, [outcomes[n] for n in blind], blind.index(index))
        with_model = sum(outcomes[n].agrees for n in blind if n != index)
        tally[own.version, "contest", person, (with_person > with_model) - (with_person < with_model)] += (
            weight
        )


def log_time(seconds: float) -> int:
    """Clipped, since a tab left open over lunch says nothing about the task."""
    return round(log(min(max(seconds, 0.1), 1800)) * LOG_UNIT)


def count_pace(tally: Tally, outcome: Outcome, person: str, length: int, times: Sequence[int]) -> None:
    """`length` is the band of the task's length, and `times` are from `log_time`."""
    if outcome.kind in ("blind", "shown") and times:
        cell = (outcome.version, "pace", person, length, "accepted" if outcome.accepted else outcome.kind)
        tally[*cell, 0] += len(times)
        tally[*cell, 1] += sum(times)
        tally[*cell, 2] += sum(time * time for time in times)


class Cells:
    """A tally, arranged for reading."""

    def __init__(self, tally: Iterable[tuple[Sequence[Any], int]]) -> None:
        self._rows: defaultdict[tuple[str, str], list[tuple[Any, ...]]] = defaultdict(list)
        for (version, family, *details), count in tally:
            if count:
                self._rows[version, family].append((*details, count))
        # Sums of floats depend on their order, and a file has to give the live study's very numbers.
        for rows in self._rows.values():
            rows.sort(key=repr)

    def rows(self, version: str, family: str) -> list[tuple[Any, ...]]:
        """The details of each cell, followed by its count."""
        return self._rows.get((version, family), [])

    def counts(self, version: str, family: str) -> Counter[Any]:
        return Counter({row[0] if len(row) == 2 else row[:-1]: row[-1] for row in self.rows(version, family)})

    def worth(self, version: str, family: str, level: object, n: int) -> float:
        """What each of a figure's `n` items is worth if twins among them say nothing new (Kish)."""
        return n / (n + self.counts(version, "twin_pairs")[family, level])
