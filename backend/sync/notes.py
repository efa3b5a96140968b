"""Notes: the model's answer goes on a task that a person has labelled otherwise, and comes off again."""

import time
from collections.abc import Iterable, Sequence

from backend.clock import comes_true
from backend.label_studio.client import LabelStudio
from backend.label_studio.note_text import Note
from backend.label_studio.payloads import TaskPayload, Webhook, read_task
from backend.store import Store
from backend.sync.intake import note_changes, observe_listing, revise
from backend.sync.signposts import namer, point_to_notes
from blind_policy.cells import TotalCell
from blind_policy.content import NOTE_KEY, own_data
from blind_policy.ledger import Sighting, Task, merge, task_id
from blind_policy.reveals import (
    expose_note,
    is_shared,
    note_worded,
    reveal_due,
    stances,
    withdrawal_due,
    wording,
)
from blind_policy.study import Study

# Label Studio gives up on a webhook after one second.
_HOLD_SECONDS = 0.8


def reveal(store: Store, studio: LabelStudio, uid: str, key: str) -> None:
    """Writes the task's note, words it anew or withdraws it, whichever is due."""
    with store.claims.hold(f"reveal:{uid}:{key}"):
        study, _, tasks = store.tasks.read(uid, [key])
        if (
            not study.connected
            or key not in tasks
            or not (tasks[key].shows_note or reveal_due(study, tasks[key]))
        ):
            return
        version = reveal_due(study, tasks[key])
        if version and tasks[key].answers[version].unexplained:
            # Its arrival queues this job again.
            ask_for_rationales(store, uid, [(key, version)])
            return
        # Any Label Studio user can forge a webhook, and a PATCH replaces all of the data.
        # So both the decision and the data come from the task as it is now.
        asked_at = store.now()
        if (payload := _listed(studio, study.project, key)) is None:
            return
        if withdrawal_due(observe_listing(store, study, [payload], asked_at)[key]):
            _erase(studio, payload)
            point_to_notes(store, studio, uid)
            revise(store, uid, [key], lambda _, task: _noted(task, store.now(), shown=False))
            if not store.tasks.count(uid, TotalCell("notes")):
                # The tab goes with the last note.
                point_to_notes(store, studio, uid)
        else:
            _write(store, studio, uid, payload)


def ask_for_rationales(store: Store, uid: str, wanted: Iterable[tuple[str, str]]) -> list[str]:
    """`wanted` are (task key, version). Gives the names of their jobs."""
    store.jobs.schedule("explain", uid, names := [f"{key} {version}" for key, version in wanted])
    return names


def _listed(studio: LabelStudio, project: int, key: str) -> TaskPayload | None:
    found = studio.tasks(project).by_id([task_id(key)])
    return next((task for task in found if task.key == key), None)


def _write(store: Store, studio: LabelStudio, uid: str, payload: TaskPayload) -> None:
    listed, key = {label.id for label in payload.annotations}, payload.key

    def expose(study: Study, task: Task) -> tuple[Study, Task, str] | None:
        if any(label.id not in listed and not label.deleted for label in task.labels):
            return None
        version = expose_note(study, task)
        return (study, task, version) if version else None

    if (exposed := store.tasks.update(uid, [key], expose)[key]) is None:
        return
    study, task, version = exposed
    # A note that people have taken out of the data stays out.
    if NOTE_KEY in payload.data or not task.shows_note:
        form, name = study.versions[version].form.for_task(payload.data), namer(store, studio, uid)
        note = Note(form, task.answers[version], stances(study, task), is_shared(task), name)
        if (data := payload.data | note.data(study.label_config)) != payload.data:
            studio.change_task(payload.id, data=data)
        if not task.shows_note:
            store.tasks.update(uid, [key], lambda _, task: _noted(task, store.now(), shown=True))
        point_to_notes(store, studio, uid, add=key)
    # Last, because a webhook is held until then, and the stream fetches the notice right after it.
    said = wording(study, task)
    revise(store, uid, [key], lambda _, task: note_worded(task, said))


def _erase(studio: LabelStudio, payload: TaskPayload) -> None:
    if (data := own_data(payload.data)) != payload.data:
        studio.change_task(payload.id, data=data)


def _noted(task: Task, at: int, shown: bool) -> None:
    task.has_note, task.note_withdrawn, task.stated_at = True, not shown, max(task.stated_at, at)


def await_reveal(store: Store, uid: str, seen: Sighting) -> None:
    """Holds a webhook until its task's note is right: quick view reloads the task only once, on our reply."""

    def due() -> bool:
        study, _, tasks = store.tasks.read(uid, [seen.key])
        if (task := tasks.get(seen.key)) is None:
            return False
        withdrawn = task.note_withdrawn
        merge(study, task, seen)
        task.note_withdrawn = withdrawn
        return note_changes(study, task)

    comes_true(lambda: not due(), _HOLD_SECONDS, 0.01)


def await_withdrawals(store: Store, study: Study, hook: Webhook) -> None:
    """Holds a webhook that may put tasks with a note back in the stream, while those notes come off."""
    deadline, uid = time.monotonic() + _HOLD_SECONDS, study.uid
    deleted = {label.id for label in hook.annotations}
    overlap = hook.project.maximum_annotations or 0
    overlap *= overlap > study.overlap
    if not ((deleted or overlap) and store.tasks.count(uid, TotalCell("notes"))):
        return
    keys: Sequence[str] = [
        task.key
        for task in store.tasks.scan(uid)
        if task.shows_note and (task.overlap < overlap or any(label.id in deleted for label in task.labels))
    ]
    store.jobs.schedule("reveal", uid, keys)
    comes_true(lambda: not store.jobs.pending("reveal", uid, keys), deadline - time.monotonic(), 0.01)


def opens_under_a_note(payload: TaskPayload) -> bool:
    """Judged by the request alone, so that it holds when a webhook was lost or is still on its way."""
    if not payload.data.get(NOTE_KEY):
        return False
    seen = read_task(payload, None, 0)
    return withdrawal_due(
        Task(seen.id, seen.created_at, seen.overlap or 1, labels=seen.labels, has_note=True)
    )


def withdraw_note(store: Store, studio: LabelStudio, uid: str, key: str) -> None:
    if payload := _listed(studio, int(uid.partition(".")[0]), key):
        _erase(studio, payload)
    point_to_notes(store, studio, uid, drop=key)


def withdraw_stale_notes(store: Store, studio: LabelStudio, study: Study) -> None:
    """Before a project is connected again: nobody heard of the labels that were deleted meanwhile."""
    noted = [task.id for task in store.tasks.scan(study.uid) if task.shows_note]
    for payload in filter(opens_under_a_note, studio.tasks(study.project).by_id(noted)):
        _erase(studio, payload)
