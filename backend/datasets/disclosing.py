"""Reads a project for an export, and records the exposure of each answer that the export will hold."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from backend.datasets.provenance import standing_labels
from backend.label_studio.client import LabelStudio
from backend.label_studio.payloads import TaskPayload
from backend.store import Store
from backend.sync.intake import observe_listing
from backend.sync.reconcile import check_disconnected
from blind_policy.classification import classify
from blind_policy.exposure import expose_export
from blind_policy.finishing.resolution import Judged
from blind_policy.ledger import Answer, Task
from blind_policy.study import Study


class Row(NamedTuple):
    """`task` is the whole record, and `public` is without the answers that stay withheld."""

    exported: dict[str, Any]
    payload: TaskPayload
    study: Study
    task: Task
    public: Task
    labels: list[Judged]


def listed_rows(store: Store, studio: LabelStudio, uid: str) -> Iterator[Row]:
    """One for each task that Label Studio holds."""
    study, totals, _ = store.tasks.read(uid)
    if not study.connected:
        study = check_disconnected(store, studio, study)
    asked_at = store.now()
    disclosed: dict[str, tuple[Study, dict[str, Answer]]] = {}

    def disclose(study: Study, task: Task) -> None:
        disclosed[task.key] = study, dict(expose_export(study, task))

    for block in studio.tasks(study.project).everything(dict[str, Any], totals.tasks):
        payloads = msgspec.convert(block, list[TaskPayload])
        tasks = observe_listing(store, study, payloads, asked_at, disclose)
        moved_from = {label.moved_from for task in tasks.values() for label in task.labels} - {""}
        origins = store.tasks.read(uid, [*moved_from]).tasks if moved_from else {}
        for exported, payload in zip(block, payloads, strict=True):
            task, (then, answers) = tasks[payload.key], disclosed.pop(payload.key)
            labels = [*standing_labels(then, task, origins)]
            yield Row(exported, payload, then, task, _public(task, answers), labels)


def unlisted_records(store: Store, uid: str, listed: Collection[str]) -> list[tuple[Task, Task]]:
    """The whole and the public record of every other task.

    A deleted task's answers are disclosed only where a label is compared with one, since the exposure also
    holds for any later import of its content. Its rationales stay out: they may quote what was deleted.
    """
    study, totals, _ = store.tasks.read(uid)
    if len(listed) == totals.records:
        return []
    tasks = [task for task in store.tasks.scan(uid) if task.key not in listed]
    compared = (task.key for task in tasks if any(outcome.answer for outcome in classify(study, task)))

    def disclose(study: Study, task: Task) -> tuple[Task, Task]:
        answers = expose_export(study, task)
        return task, _public(task, {version: replace(a, rationale="") for version, a in answers.items()})

    disclosed = store.tasks.update(uid, compared, disclose)
    return [disclosed.get(task.key) or (task, _public(task, {})) for task in tasks]


def _public(task: Task, answers: dict[str, Answer]) -> Task:
    task.words = b""
    # An exposure keeps the answer for a text that has been edited since, which may be today's answer too.
    exposures = [e if e.version in answers else replace(e, answer=None) for e in task.exposures]
    return replace(task, answers=answers, exposures=exposures)
