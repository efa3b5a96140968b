"""A task of a Label Studio export, and the ledger's record of it as far as its traces tell."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from backend.clock import micros
from backend.label_studio import TITLE
from backend.label_studio.payloads import AnnotationFacts, Item, Moment, read_label, read_result
from blind_policy.classification import HANDOFF_PREFIX, answering_version
from blind_policy.ledger import Answer, Exposure, Prediction, Task
from blind_policy.study import Study
from blind_policy.twins import link


class PlainItem(Struct, gc=False):
    from_name: Any = None
    type: Any = None
    value: Raw = Raw(b"null")
    origin: Any = None


class _Embedded(Struct, gc=False):
    """Some releases copy into an annotation the prediction that its task had. The others write `{}`."""

    created_at: Moment | None = None
    id: int | None = None
    result: list[PlainItem] | None = None
    model_version: str | None = None
    score: float | None = None


class PlainAnnotation(AnnotationFacts, gc=False):
    result: list[PlainItem] | None = None
    prediction: _Embedded | None = None


def version_named(model_version: str | None) -> str:
    return answering_version(model_version or "unnamed")


class PlainPrediction(Struct, gc=False):
    created_at: Moment
    id: int = 0
    result: list[PlainItem] | None = None
    model_version: str | None = None
    score: float | None = None

    @property
    def version(self) -> str:
        return version_named(self.model_version)


class PlainTask(Struct, gc=False):
    data: dict[str, Any] = {}
    annotations: list[PlainAnnotation] = []
    predictions: list[PlainPrediction | int] = []

    def whole_predictions(self) -> list[PlainPrediction]:
        return [p for p in self.predictions if not isinstance(p, int)]

    def bare_ids(self) -> list[int]:
        return [p for p in self.predictions if isinstance(p, int)]

    def take_embedded(self, label: PlainAnnotation) -> None:
        """Moves the label's copy of a prediction to the task, which may list only its id, or have lost it."""
        copy, label.prediction = label.prediction, None
        assert copy is not None
        number = copy.id or label.parent_prediction or 0
        at = min(copy.created_at or label.created_at, label.created_at)
        if not any(p.id == number and p.created_at <= label.created_at for p in self.whole_predictions()):
            self.predictions = [p for p in self.predictions if p != number]
            self.predictions.append(PlainPrediction(at, number, copy.result, copy.model_version, copy.score))
        # The copy of a marker stays in the annotation for good.
        self.drop_markers()

    def drop_markers(self) -> None:
        """Our markers hold no answer, so neither they nor a label's link to one is an exposure."""
        markers = {p.id for p in self.whole_predictions() if p.model_version == TITLE and p.result == []}
        self.predictions = [p for p in self.predictions if isinstance(p, int) or p.id not in markers]
        for label in (label for label in self.annotations if label.parent_prediction in markers):
            label.parent_prediction = None

    def sort_predictions(self) -> None:
        self.predictions = [*self.bare_ids(), *sorted(self.whole_predictions(), key=lambda p: p.created_at)]

    def packed(self) -> bytes:
        """For keeping, since a decoded task keeps its whole block of the file alive."""
        return msgspec.json.encode(PlainTask({}, self.annotations, self.predictions))


unpacked = msgspec.json.Decoder(PlainTask).decode


def records(study: Study, twins: Sequence[tuple[PlainTask, bool]]) -> list[Task]:
    """For one task, or for all that have the same data. Each comes with whether it has a note."""
    tasks = [_traces(study, number, *twin) for number, twin in enumerate(twins)]
    exposed_at = 0 if any(has_note for _, has_note in twins) else min(map(_first_exposed, tasks))
    if len(tasks) > 1:
        # A prediction that has been deleted is in no list, so a record of its own stands for it.
        unlisted = Task(-1, 0, 1, predictions=[Prediction(0, 0, "")])
        link(study, tasks, [unlisted] if any(map(_had_unlisted_prediction, tasks)) else [])
    for task in tasks:
        for label in task.labels:
            label.period = list(study.versions).index(next(iter(task.answers))) + 1 if task.answers else 0
            if label.first is None and label.last.at < exposed_at:
                # Edited while there was no answer to see, its last version is as blind as its first.
                label.first, label.update = label.last, None
    return tasks


def _traces(study: Study, number: int, plain: PlainTask, has_note: bool) -> Task:
    """A version without controls cannot be compared, so its predictions expose a task and answer nothing."""
    task = Task(number, 0, 1, labels=[read_label(a, _items(a.result), 0) for a in plain.annotations])
    if has_note:
        task.exposures.append(Exposure("note", "", 0, {}))
    # A prediction of which we know only the id may have come first.
    task.predictions = [Prediction(bare, 0, "") for bare in plain.bare_ids()]
    for prediction in plain.whole_predictions():
        at, version = micros(prediction.created_at), prediction.version
        score = (
            None if prediction.score is None or not 0 <= prediction.score <= 1 else round(prediction.score, 2)
        )
        if study.versions[version].form.controls:
            task.answers.setdefault(version, Answer(read_result(_items(prediction.result)), "", score))
        task.predictions.append(Prediction(prediction.id, at, prediction.model_version or version))
        # What a label said when the prediction came is not known if it was changed afterwards.
        before = {x.key: x.last.result if x.last.at <= at else None for x in task.labels if x.created_at < at}
        handed = (prediction.model_version or "").startswith(HANDOFF_PREFIX)
        task.exposures.append(Exposure("handoff" if handed else "suggestion", version, 0, before))
    return task


def _first_exposed(task: Task) -> float:
    return 0 if _had_unlisted_prediction(task) else _first_listed(task)


def _had_unlisted_prediction(task: Task) -> bool:
    """A label that was prefilled before any listed prediction came had a deleted one, of unknown age."""
    return any(label.last.prefilled and label.created_at < _first_listed(task) for label in task.labels)


def _first_listed(task: Task) -> float:
    return min((prediction.created_at for prediction in task.predictions), default=float("inf"))


def _items(items: list[PlainItem] | None) -> list[Item]:
    return [Item(item.from_name, msgspec.json.decode(item.value), item.origin) for item in items or ()]
