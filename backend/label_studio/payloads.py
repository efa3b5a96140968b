"""The fields we read from Label Studio's requests, webhooks, listings and exports, and their ledger form.

Decoding keeps only what is declared here, which is how the project's token and passwords are left behind.
"""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from backend.clock import micros
from backend.label_studio import TITLE
from backend.label_studio.label_config import read_config
from blind_policy.content import NOTE_KEY
from blind_policy.controls.relations import RELATIONS
from blind_policy.errors import UserError
from blind_policy.form import Region, Result
from blind_policy.ledger import Label, Maker, Prediction, Revision, Sighting, identity
from blind_policy.study import Study

Moment = Annotated[datetime, Meta(tz=True)]
Id = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Uid = Annotated[str, Meta(pattern=r"^[0-9]{1,19}\.[0-9]{1,19}\Z")]

# Label Studio stamps a new annotation twice, microseconds apart. No request can update it this soon.
UNTOUCHED_MICROSECONDS = 20_000
_MAX_DEPTH = 50


class Item(Struct, gc=False):
    from_name: Any = None
    value: Any = None
    origin: Any = None
    id: Any = None
    item_index: Any = None
    original_width: Any = None
    original_height: Any = None
    from_id: Any = None
    to_id: Any = None
    direction: Any = None
    labels: Any = None


class User(Struct, gc=False):
    id: Id
    email: str | None = None
    first_name: str | None = None
    last_name: str | None = None

    @property
    def name(self) -> str:
        return f"{self.first_name or ''} {self.last_name or ''}".strip() or self.email or str(self.id)


class AnnotationFacts(Struct, gc=False):
    id: Id
    created_at: Moment
    updated_at: Moment
    completed_by: Id | User | None = None
    was_cancelled: bool = False
    lead_time: float | None = None
    task: Id | None = None
    updated_by: Any = UNSET
    import_id: Any = None
    bulk_created: bool | None = False
    parent_prediction: Id | None = None
    parent_annotation: Id | None = None

    def maker(self) -> Maker:
        if self.parent_annotation is not None:
            return "label"
        if self.import_id is not None:
            return "import"
        # Whatever is submitted gets an `updated_by`; bulk actions and imports leave it empty.
        if (self.lead_time if self.updated_by is UNSET else self.updated_by) is None or self.bulk_created:
            return "import" if self.parent_prediction is None else "prediction"
        return "person"


class Annotation(AnnotationFacts, gc=False):
    result: list[Item] | None = None


class StoredPrediction(Struct, gc=False):
    id: Id
    created_at: Moment
    model_version: str | None = None
    result: Any = None

    @property
    def is_marker(self) -> bool:
        return self.model_version == TITLE and self.result == []


class TaskPayload(Struct, gc=False):
    id: Id
    created_at: Moment
    data: dict[str, Any]
    updated_at: Moment | None = None
    meta: Any = None
    overlap: Id | None = None
    total_annotations: int = 0
    total_predictions: Id = 0
    annotations: list[Annotation] = []
    predictions: list[StoredPrediction] = []

    @property
    def key(self) -> str:
        return identity(self.id, micros(self.created_at))


class ProjectRef(Struct):
    id: Id
    created_at: Moment

    @property
    def uid(self) -> str:
        return f"{self.id}.{int(self.created_at.timestamp())}"


class Project(ProjectRef):
    title: str | None
    label_config: str
    expert_instruction: str | None
    maximum_annotations: int
    sampling: str | None
    model_version: str | None
    show_collab_predictions: bool
    evaluate_predictions_automatically: bool
    task_number: int
    total_annotations_number: int
    skipped_annotations_number: int
    total_predictions_number: int

    @property
    def totals(self) -> tuple[int, int, int]:
        labels = self.total_annotations_number + self.skipped_annotations_number
        return self.task_number, labels, self.total_predictions_number


class SetupRequest(Struct):
    project: Uid
    schema: str
    extra_params: Any = None


class PredictRequest(Struct):
    project: Uid
    tasks: list[TaskPayload]
    label_config: str | UnsetType = UNSET


class WebhookProject(ProjectRef):
    maximum_annotations: int | None = None


class Deleted(Struct):
    id: Id


class Webhook(Struct):
    """`tasks` is decoded only for the actions in which it holds whole tasks. `annotations` were deleted."""

    action: str
    project: WebhookProject
    annotations: list[Deleted] = []
    annotation: Annotation | list[Annotation] | None = None
    task: TaskPayload | list[TaskPayload] | None = None
    tasks: msgspec.Raw = msgspec.Raw(b"[]")


def decode[T](body: bytes | msgspec.Raw, shape: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{what} is malformed: {error}.") from None
    except RecursionError:
        raise UserError(f"{what} is nested too deeply.") from None


def read_result(items: list[Item] | None) -> Result:
    named = [item for item in items or () if isinstance(item.from_name, str)]
    relations = _relations(items or [], named) if len(named) < len(items or ()) else {}
    return tuple(
        Region(
            item.from_name,
            _storable(item.value),
            str(item.origin or ""),
            _storable(_beside(item) | relations.get(id(item), {})) or None,
        )
        for item in named
    )


def _beside(item: Item) -> dict[str, Any]:
    beside = {} if item.item_index is None else {"item_index": item.item_index}
    if item.original_width and isinstance(item.value, dict) and "rle" in item.value:
        # A mask cannot be decoded without its size.
        beside |= {"original_width": item.original_width, "original_height": item.original_height}
    return beside


def _relations(items: list[Item], named: list[Item]) -> dict[int, dict[str, list[Any]]]:
    """By the identity of the item that they start at. Each has the value of its other end, and no ids."""
    regions = (item for item in named if item.id is not None and isinstance(item.value, dict))
    # Of a region's items, the one that marks it.
    marks = {str(i.id): i for i in sorted(regions, key=lambda i: any(k.endswith("labels") for k in i.value))}
    found: dict[int, dict[str, list[Any]]] = {}
    for item in (item for item in items if item.from_id is not None):
        if (start := marks.get(str(item.from_id))) and (end := marks.get(str(item.to_id))):
            arrow = {"direction": item.direction or "right", "labels": item.labels or []}
            found.setdefault(id(start), {RELATIONS: []})[RELATIONS].append(
                {"to": end.value | _beside(end), **arrow}
            )
    return found


def _storable(value: Any, depth: int = 0) -> Any:
    """Label Studio takes any JSON, but MessagePack limits integers to 64 bits, and depth too."""
    if depth > _MAX_DEPTH:
        return None
    if isinstance(value, dict):
        return {name: _storable(part, depth + 1) for name, part in value.items()}
    if isinstance(value, list):
        return [_storable(part, depth + 1) for part in value]
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value


def read_label(
    annotation: AnnotationFacts, result: list[Item] | None, at: int, just_created: bool = False
) -> Label:
    created, updated = micros(annotation.created_at), micros(annotation.updated_at)
    skipped, parent = annotation.was_cancelled, annotation.parent_prediction
    revision = Revision(updated, read_result(result), skipped, parent, annotation.lead_time)
    untouched = just_created or updated - created < UNTOUCHED_MICROSECONDS
    if not untouched and type(annotation.updated_by) is int and 0 <= annotation.updated_by < 2**63:
        revision.by = annotation.updated_by
    person = annotation.completed_by
    return Label(
        annotation.id,
        created,
        person.id if isinstance(person, User) else person,
        annotation.maker(),
        first=revision if untouched else None,
        update=None if untouched else revision,
        seen_at=at,
    )


def read_task(task: TaskPayload, study: Study | None, at: int, complete: bool = False) -> Sighting:
    """Without a study, it says nothing of what the task shows."""
    seen = Sighting(
        task.id,
        micros(task.created_at),
        at,
        overlap=task.overlap,
        labels=[read_label(annotation, annotation.result, at) for annotation in task.annotations],
        has_note=bool(task.data.get(NOTE_KEY)),
        complete=complete,
        prediction_count=task.total_predictions,
    )
    for stored in task.predictions:
        prediction = Prediction(stored.id, micros(stored.created_at), stored.model_version or "")
        (seen.markers if stored.is_marker else seen.predictions).append(prediction)
    seen.used = task.total_predictions > len(seen.markers)
    if study:
        content = study.views[0].read(task.data)
        seen.contents = (content.key, *(view.key(task.data) for view in study.views[1:]))
        seen.spelling, seen.length = content.spelling, content.length
        # A study that is running has no version while its label config cannot be read.
        if study.version or not study.periods:
            seen.preselected = read_config(study.label_config).preselects(task.data)
    return seen


def read_webhook(hook: Webhook, study: Study | None, at: int) -> list[Sighting]:
    if hook.action == "TASKS_CREATED":
        tasks = decode(hook.tasks, list[TaskPayload], "The webhook")
        sightings = [read_task(task, study, at) for task in tasks]
        for task, seen in zip(tasks, sightings, strict=True):
            seen.used |= task.total_annotations > 0
        return sightings
    if hook.action not in ("ANNOTATION_CREATED", "ANNOTATIONS_CREATED", "ANNOTATION_UPDATED"):
        return []

    created = hook.action != "ANNOTATION_UPDATED"
    by_id = {task.id: task for task in _listed(hook.task)}
    sightings = []
    for annotation in _listed(hook.annotation):
        owner = by_id.get(annotation.task if annotation.task is not None else -1)
        if owner is None:
            raise UserError(f"The webhook is malformed: annotation {annotation.id} comes without its task.")
        seen = read_task(owner, study, at)
        label = read_label(annotation, annotation.result, at, created)
        label.beside_prediction = created and owner.total_predictions > 0
        if not created:
            label.first, label.update = None, label.last
        seen.labels = [label]
        sightings.append(seen)
    if not sightings:
        raise UserError(f"The webhook is malformed: {hook.action} has no annotation.")
    return sightings


def _listed[T](value: T | list[T] | None) -> list[T]:
    return value if isinstance(value, list) else [] if value is None else [value]
