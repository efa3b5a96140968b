"""One row for each task. It holds people's labels and machine labels, and no other answer of the model."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from backend.datasets.provenance import standing_labels
from backend.label_studio.client import LabelStudio
from backend.label_studio.payloads import TaskPayload, read_task
from backend.store import Store
from backend.suggesters.versions import answerable
from blind_policy.content import as_text, own_data
from blind_policy.controls.base import Control, Values
from blind_policy.exposure import lacks_labels
from blind_policy.finishing.resolution import Resolved, resolve
from blind_policy.form import Form
from blind_policy.ledger import Task, merge
from blind_policy.study import Study


class Stored(Struct, gc=False):
    """An annotation, as far as the ledger does not keep it."""

    id: int
    result: Any = None
    ground_truth: bool | None = False


class Listed(Struct, gc=False):
    annotations: list[Stored] = []


class Final(NamedTuple):
    task: Task
    data: dict[str, Any]
    resolved: Resolved
    result: Any


def final_form(study: Study) -> Form:
    return study.versions[study.version].form if study.version else answerable(study)


def finals_of_project(store: Store, studio: LabelStudio, uid: str) -> Iterator[Final]:
    """What the export shows is merged into the records in memory only, since a check has just been made."""
    study, totals, _ = store.tasks.read(uid)
    studio.project_of(study)
    form, asked_at = final_form(study), store.now()
    for block in studio.tasks(study.project).everything(dict[str, Any], totals.tasks):
        payloads, listed = msgspec.convert(block, list[TaskPayload]), msgspec.convert(block, list[Listed])
        study, _, tasks = store.tasks.read(uid, [payload.key for payload in payloads])
        moved_from = {label.moved_from for task in tasks.values() for label in task.labels} - {""}
        origins = store.tasks.read(uid, [*moved_from]).tasks if moved_from else {}
        for payload, own in zip(payloads, listed, strict=True):
            seen = read_task(payload, None, asked_at, complete=True)
            merge(study, task := tasks.get(seen.key) or Task(seen.id, seen.created_at, study.overlap), seen)
            yield final_of(study, form, task, payload.data, own.annotations, origins)


def final_of(
    study: Study,
    form: Form,
    task: Task,
    data: dict[str, Any],
    stored: Sequence[Stored],
    origins: dict[str, Task],
) -> Final:
    results = {one.id: one.result for one in stored}
    labels = [judged for judged in standing_labels(study, task, origins) if judged.label.id in results]
    resolved = resolve(study, form.for_task(data), labels, {one.id for one in stored if one.ground_truth})
    return Final(task, own_data(data), resolved, results[resolved.label.id] if resolved.label else None)


def cells_of(form: Form, final: Final) -> dict[str, Any]:
    """All but the data. Missing text is empty and never null, so any row tells a column's type."""
    resolved, own = final.resolved, form.for_task(final.data)
    shown = own.visible(resolved.label.last.result) if resolved.label else {}
    labels = {control.name: _label(control, shown.get(control.name, [])) for control in own.controls}
    several = len(labels) > 1
    label = labels if several else next(iter(labels.values()))
    return {
        "task": final.task.id,
        "label": as_text(label) if resolved.label else "",
        **{
            f"label.{name}": as_text(one) if resolved.label else "" for name, one in labels.items() if several
        },
        "source": resolved.origin,
        "certificate": resolved.certificate,
        "people": resolved.people,
        "complete": not lacks_labels(final.task),
        "result": as_text(final.result),
    }


def _label(control: Control, values: Values) -> object:
    """A class, a number or a text as itself, several classes as a list, and regions as they are stored."""
    value = control.read(values)
    if (classes := control.categories(value)) is not None:
        return classes if getattr(control, "multiple", False) else next(iter(classes), "")
    if control.TYPE in ("number", "textarea"):
        return control.words(value) if values else ""
    return values
