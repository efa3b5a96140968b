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
    """An annotation as it stood at one time, and who saved it. Label Studio itself keeps only the last."""

    at: int
    result: Result
    skipped: bool = False
    parent_prediction: int | None = None
    lead_time: float | None = None
    by: int | None = None

    @property
    def prefilled(self) -> bool:
        return self.parent_prediction is not None or any(
            region.origin.startswith("prediction") for region in self.result
        )


Errand = Literal["", "sample", "mend", "settle"]
"""What a task was sent to people for: a sample's label, an unassisted second label, or a ruling."""
Maker = Literal["person", "import", "prediction", "label"]


class Label(Record):
    """One annotation. `first` is None when it had been overwritten before we saw it.

    `period`, `drawn`, `preselected`, `after_edit`, `errand` and `reveals` (how many the person had had) are
    fixed when we first see it. It is `confirmed` once Label Studio has listed it, which no forged webhook
    brings about. `resumed` is the label that replaced a skip. A label `moved_from` a twin is a copy of the
    one given there.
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
    confirmed: bool = False
    preselected: bool = False
    resumed: Revision | None = None
    moved_from: str = ""
    after_edit: bool = False
    errand: Errand = ""

    @property
    def key(self) -> str:
        return identity(self.id, self.created_at)

    @property
    def last(self) -> Revision:
        revision = self.update or self.first
        assert revision is not None
        return revision

    @property
    def given(self) -> Revision | None:
        """The first version that was not a skip, if it is known."""
        return self.resumed if self.first and self.first.skipped else self.first

    @property
    def had_prediction(self) -> bool:
        return self.beside_prediction or (self.first is not None and self.first.prefilled)


class Prediction(Record):
    """A prediction that Label Studio holds or held, ours or anyone's."""

    id: int
    created_at: int
    version: str
    deleted: bool = False


class Answer(Record):
    """`digest` stands for the text that the model was given, in an answer from format 1.

    It is `unexplained` while the model could give a rationale and has not been asked for one. `stated` is
    how sure the model said that it was, where the server gives no `confidence`. It only ranks tasks.
    """

    result: Result
    rationale: str
    confidence: float | None
    digest: str = ""
    unexplained: bool = False
    stated: float | None = None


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
    later, so the order never rests on two machines' clocks. A `twin` exposure happened on a task with the
    same content. `answer` is the one that left, if the text has been edited since and has another by now.
    """

    way: Way
    version: str
    period: int
    before: dict[str, Result | None]
    twin: bool = False
    answer: Answer | None = None

    @property
    def presumed(self) -> bool:
        """Stands for an exposure that Redis may have lost, of an answer that is not known."""
        return self.way == "preview" and not self.version


class Twins(Record):
    """What a task has to know of its twins, whose arm was decided by the draw of the task `lot`.

    `rounds` hold all of them that lack labels, with none labelled yet. The flags say that another of them
    lacks labels (`waiting`); lacks them and is `drawn` for a round or an audit, or `blind` and unexposed, or
    left `outside` a handoff; or has been `labelled`.
    """

    lot: str
    rounds: tuple[int, ...] = ()
    waiting: bool = False
    drawn: bool = False
    blind: bool = False
    outside: bool = False
    labelled: bool = False


class Task(Record):
    """`blind_from` is the period since which the task is blind; `blind_chance` is how likely that was.

    `rounds` gives its band in each round whose population it is in, which is 0 while it can be handed over.
    `covered` is the round whose handoff covers it. `counted` names the tally that holds its counts.

    `content` and `spelling` name what it shows (see `views.py`), and `former` what it showed when it was
    exposed. It is `outdated` if its text was edited after it was labelled. `stated_at` is the time of the
    newest sighting. `overlap_before` is the overlap that a handoff lowered.

    `markers` are the empty predictions that make the stream serve it first. `words` are from `hash_words`.
    `taught` is how many periods the study had when a search for a better prompt first saw its labels.
    `noted` stands for what its note says. It is `sampled` for an estimate of the corpus. `seen_by` had
    labelled it or a twin when it was sent for a second label.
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
    stated_at: int = 0
    content: str = ""
    spelling: str = ""
    twins: Twins | None = None
    preselected: bool = False
    note_withdrawn: bool = False
    overlap_before: int = 0
    outdated: bool = False
    former: list[str] = []
    markers: list[Prediction] = []
    words: bytes = b""
    taught: int = 0
    noted: str = ""
    errand: Errand = ""
    sampled: bool = False
    seen_by: list[int] = []

    @property
    def key(self) -> str:
        return identity(self.id, self.created_at)

    @property
    def lot(self) -> str:
        """The key whose draw decides the task's arm."""
        return self.twins.lot if self.twins else self.key

    @property
    def question(self) -> str:
        """The same for all the tasks that one answer serves."""
        return f"{self.content}/{self.spelling}" if self.content else self.key

    @property
    def drawn(self) -> bool:
        """Whether a round, an audit or a sample needs a blind label on it, or on a twin."""
        return self.reserved or self.errand == "sample" or bool(self.twins and self.twins.drawn)

    @property
    def shows_note(self) -> bool:
        return self.has_note and not (self.note_withdrawn or self.deleted)

    def _stands(self, label: Label) -> bool:
        """A label that was taken back stands only if a round or an exposure already holds it."""
        disclosed = any(label.key in e.before for e in self.exposures if e.way != "preview")
        held = label.given and (label.drawn or disclosed)
        return bool(held) or not (label.last.skipped or (label.deleted and not label.confirmed))

    def standing_labels(self) -> dict[str, Result | None]:
        return {x.key: x.last.result for x in self.labels if self._stands(x)}

    def labels_at(self, time: int) -> dict[str, Result | None]:
        """By Label Studio's clock. What a label then said is not known if it was changed afterwards."""
        earlier = (x for x in self.labels if (x.resumed.at if x.resumed else x.created_at) < time)
        return {
            x.key: x.last.result if x.last.at <= time else None
            for x in earlier
            if self._stands(x) or (x.given and x.last.at > time)
        }


class Sighting(Struct, gc=False):
    """A task as one request, webhook or listing showed it, at the time `at` by our clock.

    A `complete` sighting lists all the task's labels and predictions, so any others have been deleted.
    `used` stands for labels or predictions that a webhook counts without listing them. `contents` name
    what it shows under each of the study's views, the current one first.
    """

    id: int
    created_at: int
    at: int
    contents: tuple[str, ...] = ()
    spelling: str = ""
    length: int = 0
    preselected: bool = False
    overlap: int | None = None
    labels: list[Label] = []
    predictions: list[Prediction] = []
    has_note: bool = False
    used: bool = False
    complete: bool = False
    markers: list[Prediction] = []
    prediction_count: int = 0

    @property
    def content(self) -> str:
        return self.contents[0] if self.contents else ""

    @property
    def key(self) -> str:
        return identity(self.id, self.created_at)


def identity(number: int, created_at: int) -> str:
    """SQLite gives a deleted row's id to the next row, so an id alone names nothing."""
    return f"{number}:{created_at}"


def task_id(key: str) -> int:
    return int(key.partition(":")[0])


def merge(study: Study, task: Task, seen: Sighting) -> None:
    # The person may have opened the task before its preselection was taken out.
    preselected = task.preselected or seen.preselected
    if seen.preselected and not task.stated_at:
        # Format 1 did not record it.
        task.labels = [replace(label, preselected=True) for label in task.labels]
    if seen.contents and (len(seen.contents) == len(study.views) or not task.content):
        _merge_content(study, task, seen)
    if seen.at >= task.stated_at:
        task.stated_at = seen.at
        task.overlap = task.overlap if seen.overlap is None else seen.overlap
        task.note_withdrawn &= not seen.has_note
    if seen.has_note and not any(exposure.way == "note" and not exposure.twin for exposure in task.exposures):
        task.exposures.append(Exposure("note", "", study.period_at(seen.at), task.standing_labels()))
    task.has_note |= seen.has_note

    labels = {label.key: label for label in task.labels}
    task.markers = _united(task.markers, seen.markers)
    for sighted in seen.labels:
        label = _without_markers(task, seen, sighted, sighted.key in labels)
        known = labels.get(label.key) or replace(
            label,
            period=study.period_at(label.created_at),
            drawn=task.drawn,
            preselected=preselected,
            after_edit=task.outdated,
            errand=""
            if task.errand == "settle" and len(task.standing_labels()) < task.overlap
            else task.errand,
        )
        merged = labels[label.key] = _merge_label(known, label)
        merged.confirmed |= seen.complete
        merged.beside_prediction |= any(p.created_at <= label.created_at for p in seen.predictions)
    task.labels = sorted(labels.values(), key=lambda label: (label.created_at, label.id))
    task.predictions = _united(task.predictions, seen.predictions)

    if seen.complete:
        _mark_deleted(task, seen)


def _united(known: list[Prediction], seen: list[Prediction]) -> list[Prediction]:
    predictions = {(p.created_at, p.id): p for p in (*seen, *known)}
    return [predictions[key] for key in sorted(predictions)]


def _without_markers(task: Task, seen: Sighting, label: Label, known: bool) -> Label:
    """A marker holds no answer, so the traces that it leaves on a label prove no exposure.

    A task is read before its marker is deleted, so one that is gone can explain only a label that is `known`.
    """
    if not (markers := {m.id for m in task.markers if known or not m.deleted}):
        return label
    # Label Studio can give a deleted marker's id to a real prediction.
    ids = markers - {p.id for p in (*task.predictions, *seen.predictions) if p.created_at <= label.created_at}
    first, update = (
        replace(r, parent_prediction=None) if r and r.parent_prediction in ids else r
        for r in (label.first, label.update)
    )
    beside = label.beside_prediction and not 0 < seen.prediction_count <= len(markers)
    return replace(label, first=first, update=update, beside_prediction=beside)


def live_markers(task: Task) -> list[Prediction]:
    return [marker for marker in task.markers if not marker.deleted]


def shows_the_same(task: Task, seen: Sighting) -> bool:
    """Under any view. A record that has no content yet may show anything."""
    if task.content and task.content == seen.content:
        return task.spelling == seen.spelling
    return not task.content or task.content in seen.contents


def _merge_content(study: Study, task: Task, seen: Sighting) -> None:
    newest = seen.at >= task.stated_at
    if not shows_the_same(task, seen):
        if not newest:
            return
        _forget_old_text(study, task)
    elif seen.content and not task.content and task.stated_at:
        task.failures = {}
    if task.content not in ("", seen.content, *task.former) and (task.exposures or task.predictions):
        task.former.append(task.content)
    task.content, task.spelling = seen.content, seen.spelling
    if newest:
        task.preselected = seen.preselected
        task.length = task.length if task.labels else seen.length


def _forget_old_text(study: Study, task: Task) -> None:
    """A label keeps the answer that it is compared with, and so does a suggestion that was shown."""
    if any(label.given or not label.last.skipped for label in task.labels):
        task.outdated = True
        return
    for exposure in task.exposures:
        if not exposure.twin:
            exposure.answer = exposure.answer or task.answers.get(exposure.version)
    task.answers, task.failures = {}, {}
    for number in task.rounds if not any(exposure.way == "handoff" for exposure in task.exposures) else ():
        # With another text it was not in the pool of any draw.
        if study.rounds[number - 1].partial:
            task.rounds[number], task.covered = 1, 0


def _merge_label(known: Label, seen: Label) -> Label:
    # Label Studio clears `parent_prediction` when the prediction is deleted; the copy that has it wins.
    firsts = [revision for revision in (known.first, seen.first) if revision]
    first = max(firsts, key=lambda revision: revision.parent_prediction is not None, default=None)
    updates = [revision for revision in (known.update, seen.update, known.resumed) if revision]
    resumed = (revision for revision in updates if first and first.skipped and not revision.skipped)
    # Deleting an account wipes the fields that tell a person's label from an import.
    makers = [x.made_by for x in (known, seen) if x.first and x.annotator is not None]
    return replace(
        known,
        made_by=min(makers or [known.made_by], key=("prediction", "label", "import", "person").index),
        annotator=seen.annotator if known.annotator is None else known.annotator,
        first=first,
        # Format 1 did not record who saved a revision; the copy that says so wins.
        update=max(updates, key=lambda r: (r.at, r.parent_prediction is not None, bool(r.by)), default=None),
        resumed=min(resumed, key=lambda revision: revision.at, default=None),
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
    predictions = {
        (prediction.id, prediction.created_at) for prediction in (*seen.predictions, *seen.markers)
    }
    for prediction in (*task.predictions, *task.markers):
        prediction.deleted = (prediction.id, prediction.created_at) not in predictions


def mark_gone(task: Task, at: int) -> None:
    """Label Studio no longer had the task at `at`."""
    _mark_deleted(task, Sighting(task.id, task.created_at, at, complete=True))
    task.deleted = task.listed_at == at
