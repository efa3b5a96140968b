"""What is known about one task, and how a sighting of it in Label Studio adds to that.

Webhooks repeat, go missing and overtake each other, so `merge` gives the same record in any order.
These records are stored field by position: add fields at the end, with a default.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from blind_policy.form import Result
from blind_policy.study import Study


class Record(Struct, array_like=True, omit_defaults=True, gc=False):
    pass


class Revision(Record):
    """An annotation as it stood at one time. Label Studio itself keeps only the last."""

    at: int
    result: Result
    skipped: bool = False
    parent_prediction: int | None = None
    lead_time: float | None = None

    @property
    def prefilled(self) -> bool:
        return self.parent_prediction is not None or any(
            region.origin.startswith("prediction") for region in self.result
        )


Maker = Literal["person", "import", "prediction", "label"]


class Label(Record):
    """One annotation. `first` is None when it had been overwritten before we saw it.

    `period`, `drawn` and `reveals` (how many the person had had) are fixed when we first see it.
    """

    id: int
    created_at: int
    annotator: int | None
    made_by: Maker
    first: Revision | None
    update: Revision | None = None
    beside_prediction: bool = False
    seen_at: int = 0
    period: int = 0
    reveals: int = 0
    drawn: bool = False
    before_study: bool = False
    deleted: bool = False

    @property
    def key(self) -> str:
        return identity(self.id, self.created_at)

    @property
    def last(self) -> Revision:
        revision = self.update or self.first
        assert revision is not None
        return revision


class Prediction(Record):
    """A prediction that Label Studio holds or held, ours or anyone's."""

    id: int
    created_at: int
    version: str
    deleted: bool = False


class Answer(Record):
    """`digest` stands for the text that the model was given."""

    result: Result
    rationale: str
    confidence: float | None
    digest: str = ""


class Failure(Record):
    """Why there is no answer. `paid` counts the replies that arrived and were of no use."""

    reason: str
    paid: int
    attempts: int
    at: int


Way = Literal["suggestion", "preview", "note", "export", "handoff"]


class Exposure(Record):
    """An answer leaving our store.

    `before` holds the labels that the task already had, as they then stood. Every other label counts as
    later, so the order never rests on two machines' clocks.
    """

    way: Way
    version: str
    period: int
    before: dict[str, Result | None]

    @property
    def presumed(self) -> bool:
        """Stands for an exposure that Redis may have lost, of an answer that is not known."""
        return self.way == "preview" and not self.version


class Task(Record):
    """`blind_from` is the period since which the task is blind; `blind_chance` is how likely that was.

    `rounds` gives, for each round whose population it is in, the first cut that it is above. `covered` is
    the round whose handoff covers it. `counted` names the tally that holds its counts.
    """

    id: int
    created_at: int
    overlap: int
    blind_from: int | None = None
    blind_chance: float = 0.0
    counted: str = ""
    length: int = 0
    answers: dict[str, Answer] = {}
    exposures: list[Exposure] = []
    labels: list[Label] = []
    predictions: list[Prediction] = []
    listed_at: int = 0
    has_note: bool = False
    rounds: dict[int, int] = {}
    reserved: bool = False
    covered: int = 0
    second_label: bool = False
    failures: dict[str, Failure] = {}
    deleted: bool = False

    @property
    def key(self) -> str:
        return identity(self.id, self.created_at)

    def standing_labels(self) -> dict[str, Result | None]:
        return {label.key: label.last.result for label in self.labels}


class Sighting(Struct, gc=False):
    """A task as one request, webhook or export showed it, at the time `at` by our clock.

    A `complete` sighting lists all the task's labels and predictions, so any others have been deleted.
    `used` stands for labels or predictions that a webhook counts without listing them.
    """

    id: int
    created_at: int
    at: int
    digest: str = ""
    length: int = 0
    overlap: int | None = None
    labels: list[Label] = []
    predictions: list[Prediction] = []
    has_note: bool = False
    used: bool = False
    complete: bool = False

    @property
    def key(self) -> str:
        return identity(self.id, self.created_at)


def identity(number: int, created_at: int) -> str:
    """SQLite gives a deleted row's id to the next row, so an id alone names nothing."""
    return f"{number}:{created_at}"


def task_id(key: str) -> int:
    return int(key.partition(":")[0])


def merge(study: Study, task: Task, seen: Sighting) -> None:
    if seen.overlap is not None:
        task.overlap = seen.overlap
    if seen.digest and not task.labels:
        task.length = seen.length
        _drop_outdated_answers(task, seen.digest)
    if seen.has_note and not any(exposure.way == "note" for exposure in task.exposures):
        task.exposures.append(Exposure("note", "", study.period_at(seen.at), task.standing_labels()))
    task.has_note |= seen.has_note

    labels = {label.key: label for label in task.labels}
    for label in seen.labels:
        known = labels.get(label.key) or replace(
            label, period=study.period_at(label.created_at), drawn=task.reserved
        )
        labels[label.key] = _merge_label(known, label)
    task.labels = sorted(labels.values(), key=lambda label: (label.created_at, label.id))
    predictions = {(p.created_at, p.id): p for p in (*seen.predictions, *task.predictions)}
    task.predictions = [predictions[key] for key in sorted(predictions)]

    if seen.complete:
        _mark_deleted(task, seen)


def _drop_outdated_answers(task: Task, digest: str) -> None:
    """The text can be edited after an answer was prepared. One that has been shown stays on record."""
    exposed = {exposure.version for exposure in task.exposures}
    task.answers = {
        version: answer
        for version, answer in task.answers.items()
        if answer.digest == digest or version in exposed
    }


def _merge_label(known: Label, seen: Label) -> Label:
    # Label Studio clears `parent_prediction` when the prediction is deleted; the copy that has it wins.
    firsts = [revision for revision in (known.first, seen.first) if revision]
    updates = [revision for revision in (known.update, seen.update) if revision]
    return replace(
        known,
        made_by=min(known.made_by, seen.made_by, key=("prediction", "label", "import", "person").index),
        first=max(firsts, key=lambda revision: revision.parent_prediction is not None, default=None),
        update=max(updates, key=lambda r: (r.at, r.parent_prediction is not None), default=None),
        beside_prediction=known.beside_prediction or seen.beside_prediction,
        seen_at=min(known.seen_at, seen.seen_at),
        before_study=known.before_study or seen.before_study,
    )


def _mark_deleted(task: Task, seen: Sighting) -> None:
    if seen.at < task.listed_at:
        return
    task.listed_at = seen.at
    task.deleted = False
    labels = {label.key for label in seen.labels}
    for label in task.labels:
        # A label that we heard of after the listing began is newer than the listing, not deleted.
        label.deleted = label.key not in labels and label.seen_at < seen.at
    predictions = {(prediction.id, prediction.created_at) for prediction in seen.predictions}
    for prediction in task.predictions:
        prediction.deleted = (prediction.id, prediction.created_at) not in predictions


def mark_gone(task: Task, at: int) -> None:
    """Label Studio no longer had the task at `at`."""
    _mark_deleted(task, Sighting(task.id, task.created_at, at, complete=True))
    task.deleted = task.listed_at == at
