"""Writes the model's labels into Label Studio, and takes them out again.

Label Studio has no bulk route for annotations, so each goes in as a prediction and is then converted. An
import that timed out can still land after a rerun has sent its own. So each import has a name, and a task is
converted under one name only.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from backend.clock import iso, now
from backend.label_studio.client import LabelStudioError
from backend.label_studio.payloads import TaskPayload
from backend.progress import progress
from backend.services import Services
from backend.study.intake import observe_listing
from backend.study.preparation import fetch
from backend.study.settle import withdraw
from blind_policy.classification import HANDOFF_PREFIX, handoff_name, is_machine_label
from blind_policy.exposure import expose_handoff, is_labelled
from blind_policy.ledger import Label, Prediction, Task
from blind_policy.study import Round, Study

# After each import Label Studio recounts all tasks with a prediction, so imports have to be few.
_BATCH_IMPORTED = 200_000
_BATCH = 500
_BATCH_UNDONE = 200
_PAUSES = (1, 5, 15)


def write_labels(services: Services, study: Study, round_: Round) -> int:
    """For the covered tasks that have no label and are not held back. Gives the number written."""
    covered = (task for task in services.store.tasks.scan(study.uid) if task.covered == round_.number)
    todo = sorted((t.id, t.key) for t in covered if not t.reserved and not is_labelled(t))
    written = 0
    progress("Writing labels", 0, len(todo))
    for start in range(0, len(todo), _BATCH_IMPORTED):
        keys, before = [key for _, key in todo[start : start + _BATCH_IMPORTED]], written
        for done in _write_patiently(services, study, round_, keys):
            written = before + done
            progress("Writing labels", min(written, len(todo) - 1), len(todo))
    progress("Writing labels", len(todo), len(todo))
    return written


def _write_patiently(services: Services, study: Study, round_: Round, keys: Sequence[str]) -> Iterator[int]:
    """Goes on after an error of Label Studio's own, such as a locked database."""
    for pause in (*_PAUSES, None):
        try:
            yield from accumulate(_write(services, study, round_, keys))
            return
        except LabelStudioError as error:
            # After a timeout Label Studio may still be at work, and a second import would only add to it.
            if error.status != 500 or pause is None:
                again = f"`blind-policy handoff {study.project}` resumes the handoff"
                raise LabelStudioError(f"{str(error).rstrip('.')}; {again}.", error.status) from None
            time.sleep(pause)


def _write(services: Services, study: Study, round_: Round, keys: Sequence[str]) -> Iterator[int]:
    """Gives the number of labels that are there already, and then of those that each step adds."""
    store, label_studio = services.store, services.label_studio
    # An interrupted run may have got further than it knew.
    _, totals, batch = store.tasks.read(study.uid, keys)
    unsure = [key for key, task in batch.items() if _was_handed(task) and not is_labelled(task)]
    if len(unsure) > max(1000, totals.tasks // 4):
        # Listing a task takes four times as long as exporting it.
        asked_at = now()
        for block in label_studio.export(study.project, TaskPayload, totals.tasks):
            observe_listing(store, study, block, asked_at)
    else:
        _refresh(services, study, unsure)
    exposed = store.tasks.update(
        study.uid, keys, lambda study, task: (task, expose_handoff(study, task, round_.number))
    )
    yield sum(len(_machine_labels(task)) for task, _ in exposed.values())
    form, name = study.versions[round_.version].form, handoff_name(round_.version, iso(now()))
    predictions, by_name = [], defaultdict(list)
    for task, answer in exposed.values():
        if answer and (stored := _handed_predictions(task)):
            by_name[stored[0].version].append(task.key)
        elif answer:
            by_name[name].append(task.key)
            result, score = form.items(answer.result), answer.confidence
            predictions.append({"task": task.id, "result": result, "score": score, "model_version": name})
    label_studio.import_predictions(study.project, predictions)
    for name, named in by_name.items():
        for start in range(0, len(named), _BATCH):
            tasks = store.tasks.read(study.uid, named[start : start + _BATCH]).tasks
            ids = [task.id for task in tasks.values() if not is_labelled(task)]
            label_studio.annotate_from_predictions(study.project, ids, name)
            yield len(ids)


def _refresh(services: Services, study: Study, keys: Sequence[str]) -> dict[str, Task]:
    asked_at = now()
    found = fetch(services, study, keys)
    return observe_listing(services.store, study, (found[key] for key in keys if key in found), asked_at)


def _handed_predictions(task: Task) -> list[Prediction]:
    return [p for p in task.predictions if not p.deleted and p.version.startswith(HANDOFF_PREFIX)]


def remove_labels(services: Services, study: Study, round_: Round) -> tuple[int, int]:
    """Gives the number of labels removed, and of those kept because a person has edited them."""
    covered = (
        t for t in services.store.tasks.scan(study.uid) if t.covered == round_.number and not t.deleted
    )
    keys = [task.key for task in covered if _was_handed(task)]
    removed = kept = 0
    for start in range(0, len(keys), _BATCH_UNDONE):
        progress("Removing labels", start, len(keys))
        tasks = list(_refresh(services, study, keys[start : start + _BATCH_UNDONE]).values())
        ours = [label for task in tasks for label in _machine_labels(task)]
        edited = sum(label.update is not None for label in ours)
        removed, kept = removed + len(ours) - edited, kept + edited
        _remove(services, study, tasks)
    progress("Removing labels", len(keys), len(keys))
    return removed, kept


def _was_handed(task: Task) -> bool:
    return any(exposure.way == "handoff" for exposure in task.exposures)


def _machine_labels(task: Task) -> list[Label]:
    return [label for label in task.labels if not label.deleted and is_machine_label(task, label)]


def _remove(services: Services, study: Study, tasks: Sequence[Task]) -> None:
    """In bulk where a task holds nothing but what we wrote, and one by one elsewhere."""
    label_studio = services.label_studio
    doomed = {task.key: [label for label in _machine_labels(task) if label.update is None] for task in tasks}
    only_ours: dict[int | None, list[int]] = {}
    for task in tasks:
        if len(doomed[task.key]) == 1 == sum(not label.deleted for label in task.labels):
            only_ours.setdefault(doomed[task.key][0].annotator, []).append(task.id)
            continue
        for label in doomed[task.key]:
            label_studio.call("DELETE", f"/api/annotations/{label.id}/")
    for author, ids in only_ours.items():
        label_studio.act("delete_tasks_annotations", study.project, ids, annotator=author)

    def mark(_: Study, task: Task) -> None:
        for label in task.labels:
            label.deleted |= any(label.key == gone.key for gone in doomed[task.key])

    services.store.tasks.update(study.uid, doomed, mark)
    unedited = [task for task in tasks if len(doomed[task.key]) == len(_machine_labels(task))]
    withdraw(services, study, unedited, _handed_predictions)
