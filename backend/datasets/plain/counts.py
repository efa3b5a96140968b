"""Counts the tasks of an export that share a pattern, from the outcomes of one of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from backend.datasets.plain.tasks import PlainTask, records, unpacked
from blind_policy.cells import Tally
from blind_policy.classification import UNCOUNTED, Outcome, classify
from blind_policy.ledger import Task
from blind_policy.study import Study
from blind_policy.tally import (
    as_one_cluster,
    count_days,
    count_outcomes,
    count_pace,
    count_person,
    count_submitted,
    log_time,
)

_EPOCH_DAY = 719_163


class Pattern:
    """`days` counts tasks by their labels' days. `times` is by a label's place, person and task length."""

    def __init__(self, task: PlainTask, has_note: bool) -> None:
        self.task = unpacked(task.packed())
        self.has_note = has_note
        self.days: Counter[tuple[int, ...]] = Counter()
        self.times: defaultdict[tuple[int, int | None, int], list[float | None]] = defaultdict(list)


def count_pattern(tally: Tally, study: Study, pattern: Pattern) -> None:
    (task,) = records(study, [(pattern.task, pattern.has_note)])
    _count_record(tally, study, pattern, task)


def count_twin_patterns(tally: Tally, study: Study, twins: Sequence[Pattern]) -> None:
    """Each pattern holds one task, and all the tasks have the same data."""
    tasks, tallies = records(study, [(twin.task, twin.has_note) for twin in twins]), []
    for twin, task in zip(twins, tasks, strict=True):
        if task.labels:
            tallies.append(Tally())
            _count_record(tallies[-1], study, twin, task)
    tally.update(as_one_cluster(tallies))


def _count_record(tally: Tally, study: Study, pattern: Pattern, task: Task) -> None:
    outcomes = classify(study, task)
    counted = {place: outcome for place, outcome in enumerate(outcomes) if outcome.reason not in UNCOUNTED}
    for place, outcome in counted.items():
        label = task.labels[place]
        if outcome.reason == "foreign_prediction" and pattern.task.bare_ids():
            outcome.reason = "no_model_answer"
        if label.made_by == "person":
            blind = not label.last.prefilled and all(
                p.created_at > label.created_at for p in task.predictions
            )
            count_submitted(tally, outcome, blind, pattern.days.total())
    _count(tally, study, pattern, counted)
    for version in list(task.answers)[1:]:
        _count(tally, study, pattern, _scoring(study, task, outcomes, version))


def _scoring(study: Study, task: Task, outcomes: Sequence[Outcome], version: str) -> dict[int, Outcome]:
    """A blind label belongs to no version, so it also scores those that answered its task later."""
    answer = task.answers[version]
    return {
        index: Outcome("blind", "", version, o.result, answer, study.agree(version, o.result, answer.result))
        for index, o in enumerate(outcomes)
        if o.kind == "blind"
    }


def _count(tally: Tally, study: Study, pattern: Pattern, by_place: dict[int, Outcome]) -> None:
    places, outcomes = list(by_place), list(by_place.values())
    count_outcomes(tally, study, outcomes, set(study.versions), pattern.days.total())
    for days, count in pattern.days.items():
        count_days(tally, outcomes, [days[place] - _EPOCH_DAY for place in places], count)
    labelled: Counter[tuple[int, int | None]] = Counter()
    for (place, person, length), times in pattern.times.items():
        if place in by_place:
            labelled[place, person] += len(times)
            logs = [log_time(seconds) for seconds in times if seconds]
            count_pace(tally, by_place[place], str(person), length, logs)
    for (place, person), count in labelled.items():
        count_person(tally, study, outcomes, places.index(place), str(person), 0, count)
