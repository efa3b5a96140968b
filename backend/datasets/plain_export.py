"""A Label Studio export without our provenance, classified from its predictions and their times.

A large export repeats a few patterns of answer, label and order. So each task only adds to its pattern's
counts, and one task per pattern goes through the ledger and the classification that a live study uses.
"""

from collections import Counter, defaultdict
from datetime import timedelta
from functools import lru_cache
from typing import IO, Any

import msgspec
from msgspec import Raw, Struct

from backend.clock import micros
from backend.datasets.outside import outside_study
from backend.json_array import read_array
from backend.label_studio.payloads import (
    UNTOUCHED_MICROSECONDS,
    AnnotationFacts,
    Item,
    Moment,
    read_label,
    read_result,
)
from blind_policy.classification import HANDOFF_PREFIX, answering_version, classify
from blind_policy.content import NOTE_KEY
from blind_policy.controls import KINDS
from blind_policy.controls.other import Other
from blind_policy.errors import UserError
from blind_policy.form import Form
from blind_policy.ledger import Answer, Exposure, Prediction, Task
from blind_policy.report import Report, build_report
from blind_policy.study import Study
from blind_policy.tally import (
    Cells,
    Tally,
    count_days,
    count_outcomes,
    count_pace,
    count_person,
    count_submitted,
    log_time,
)

_PATTERNS_HELD = 20_000
_UNTOUCHED = timedelta(microseconds=UNTOUCHED_MICROSECONDS)
_EPOCH_DAY = 719_163
_WAY_OUT = (
    "For a project that blind-policy runs, add --project ID or use `blind-policy export`; otherwise "
    "take a snapshot with "
    'serialization_options {"predictions": {"only_id": false}}.'
)


class _Item(Struct, gc=False):
    from_name: Any = None
    type: Any = None
    value: Raw = Raw(b"null")
    origin: Any = None


class _Annotation(AnnotationFacts, gc=False):
    result: list[_Item] | None = None


class _Prediction(Struct, gc=False):
    created_at: Moment
    id: int = 0
    result: list[_Item] | None = None
    model_version: str | None = None
    score: float | None = None

    @property
    def version(self) -> str:
        return answering_version(self.model_version or "unnamed")


class _Task(Struct, gc=False):
    data: dict[str, Any] = {}
    annotations: list[_Annotation] = []
    predictions: list[_Prediction | int] = []


class _Pattern:
    def __init__(self, task: _Task, has_note: bool) -> None:
        # A copy, since a decoded task keeps its whole block of the file alive.
        self.task = msgspec.json.decode(_encode(_Task({}, task.annotations, task.predictions)), type=_Task)
        self.has_note = has_note
        self.days: Counter[tuple[int, ...]] = Counter()
        self.times: defaultdict[tuple[int, int | None, int], list[float | None]] = defaultdict(list)


_encode = msgspec.json.Encoder().encode


class _Counting:
    def __init__(self) -> None:
        self.tally = Tally()
        self.patterns: dict[bytes, _Pattern] = {}
        self.controls: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.labelled: set[str] = set()
        self.names: dict[str, str] = {}
        self.outdated = False

    def add(self, tasks: list[_Task]) -> None:
        """The one loop that every task goes through."""
        patterns = self.patterns
        self.tally["", "tasks", False] += len(tasks)
        for task in tasks:
            labels, length = task.annotations, len(_encode(task.data)).bit_length()
            if len(labels) > 1:
                labels.sort(key=lambda label: (label.created_at, label.id))
            has_note = bool(task.data.get(NOTE_KEY))
            signature: list[object] = [has_note]
            people = []
            for label in labels:
                person = label.completed_by
                if person is not None and not isinstance(person, int):
                    self.names[str(person.id)] = person.name
                    person = person.id
                people.append(person)
                untouched = label.updated_at - label.created_at < _UNTOUCHED
                parent = label.parent_prediction
                signature += (
                    label.result,
                    label.was_cancelled,
                    label.maker(),
                    untouched,
                    parent is None,
                    people.index(person),
                )
            for prediction in task.predictions:
                if isinstance(prediction, int):
                    raise UserError(
                        "The export gives predictions only as ids, so the model's answers are missing. "
                        f"{_WAY_OUT}"
                    )
                at = prediction.created_at
                signature += (prediction.result, prediction.model_version)
                for label in labels:
                    # The score counts only for a blind label, and would make every pattern unique.
                    later = at > label.created_at and (at > label.updated_at, round(prediction.score or 0, 2))
                    signature += (later, prediction.id == label.parent_prediction)
            name = _encode(signature)
            if (pattern := patterns.get(name)) is None:
                name = _folded(task, signature) or name
                pattern = patterns.get(name) or patterns.setdefault(name, _Pattern(task, has_note))
            pattern.days[tuple([label.created_at.toordinal() for label in labels])] += 1
            for index, label in enumerate(labels):
                pattern.times[index, people[index], length].append(label.lead_time)
        if len(patterns) > _PATTERNS_HELD:
            self.flush()

    def flush(self) -> Study:
        """Only the controls that a version predicts somewhere are compared."""
        counted = {cell[0] for cell in self.tally}
        for prediction in (p for pattern in self.patterns.values() for p in _predictions(pattern.task)):
            known = self.controls[prediction.version]
            for item in prediction.result or ():
                if isinstance(item.from_name, str) and item.from_name not in known:
                    known[item.from_name] = str(item.type)
                    self.outdated |= prediction.version in counted
        study = outside_study(
            {version: _form(controls) for version, controls in sorted(self.controls.items())}
        )
        for pattern in self.patterns.values():
            _count(self.tally, study, pattern)
            self.labelled.update(str(i.from_name) for x in pattern.task.annotations for i in x.result or ())
        self.patterns.clear()
        return study


def report_plain_export(file: IO[bytes]) -> Report:
    counting = _Counting()
    while True:
        for block in read_array(file, _Task):
            counting.add(block)
        study = counting.flush()
        if not counting.outdated:
            break
        # A control turned up after labels had been compared without it.
        file.seek(0)
        counting.tally, counting.outdated = Tally(), False
    if not counting.tally["", "tasks", False]:
        raise UserError("The export has no tasks.")
    if not study.versions:
        raise UserError(
            f"The export has no predictions, so there is no model answer to compare with. {_WAY_OUT}"
        )
    predicted = {name for controls in counting.controls.values() for name in controls}
    if predicted and counting.labelled and not predicted & counting.labelled:
        raise UserError(
            f"The predictions are for the control {min(predicted)[:40]!r} and the labels for "
            f"{min(counting.labelled)[:40]!r}; if it was renamed, give both the same from_name."
        )
    return build_report(study, Cells(counting.tally.items()), counting.names)


def _folded(task: _Task, signature: list[object]) -> bytes | None:
    """Spans, boxes and text seldom repeat. Where everyone gave the very same, only that fact matters."""
    results = [label.result for label in task.annotations] + [p.result for p in _predictions(task)]
    free = [[(i.from_name, i.value) for i in result or () if _is_free(str(i.type))] for result in results]
    if not any(free) or free.count(free[0]) < len(free):
        return None

    def fold(items: list[_Item]) -> object:
        return [(i.from_name, i.type, i.origin, _is_free(str(i.type)) or i.value) for i in items]

    return _encode([fold(part) if isinstance(part, list) else part for part in signature])


@lru_cache(maxsize=64)
def _is_free(kind: str) -> bool:
    """Whether the report never counts by this kind of control's value."""
    return not _form({"": kind}).controls[0].classifies


def _form(controls: dict[str, str]) -> Form:
    kinds: Any = (KINDS.get(kind, Other)(name=name, to_name="") for name, kind in sorted(controls.items()))
    return Form((), tuple(kinds))


def _predictions(task: _Task) -> list[_Prediction]:
    return sorted((p for p in task.predictions if not isinstance(p, int)), key=lambda p: p.created_at)


def _items(items: list[_Item] | None) -> list[Item]:
    return [Item(item.from_name, msgspec.json.decode(item.value), item.origin) for item in items or ()]


def _record(study: Study, pattern: _Pattern) -> Task:
    """The ledger's record of a task, as far as its traces tell."""
    predictions = _predictions(pattern.task)
    task = Task(0, 0, 1, labels=[read_label(a, _items(a.result), 0) for a in pattern.task.annotations])
    if pattern.has_note:
        task.exposures.append(Exposure("note", "", 0, {}))
    for prediction in predictions:
        at, version = micros(prediction.created_at), prediction.version
        score = (
            None if prediction.score is None or not 0 <= prediction.score <= 1 else round(prediction.score, 2)
        )
        task.answers.setdefault(version, Answer(read_result(_items(prediction.result)), "", score))
        task.predictions.append(Prediction(prediction.id, at, prediction.model_version or version))
        # What a label said when the prediction came is not known if it was changed afterwards.
        before = {x.key: x.last.result if x.last.at <= at else None for x in task.labels if x.created_at < at}
        handed = (prediction.model_version or "").startswith(HANDOFF_PREFIX)
        task.exposures.append(Exposure("handoff" if handed else "suggestion", version, 0, before))
    for label in task.labels:
        label.period = list(study.versions).index(predictions[0].version) + 1 if predictions else 0
    return task


def _count(tally: Tally, study: Study, pattern: _Pattern) -> None:
    task, weight = _record(study, pattern), pattern.days.total()
    outcomes = classify(study, task)
    count_outcomes(tally, study, outcomes, set(study.versions), weight)
    for label, outcome in zip(task.labels, outcomes, strict=True):
        if label.made_by == "person":
            blind = not label.last.prefilled and all(
                p.created_at > label.created_at for p in task.predictions
            )
            count_submitted(tally, outcome, blind, weight)
    for days, count in pattern.days.items():
        count_days(tally, outcomes, [day - _EPOCH_DAY for day in days], count)
    labelled: Counter[tuple[int, int | None]] = Counter()
    for (index, person, length), times in pattern.times.items():
        labelled[index, person] += len(times)
        count_pace(
            tally, outcomes[index], str(person), length, [log_time(seconds) for seconds in times if seconds]
        )
    for (index, person), count in labelled.items():
        count_person(tally, study, outcomes, index, str(person), 0, count)
