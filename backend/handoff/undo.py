"""Takes a handoff's labels out of Label Studio again, and leaves people's work as it is."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

from backend.handoff.handed_tasks import give_back
from backend.handoff.handing_over import working
from backend.handoff.rounds import step
from backend.label_studio.client import LabelStudio
from backend.progress import progress
from backend.store import Store
from backend.sync.changes import change_round
from backend.sync.intake import refresh
from backend.sync.reconcile import reconcile
from blind_policy.certification import handing
from blind_policy.certification.handing import UNRECORDED, Handed
from blind_policy.certification.states import take
from blind_policy.classification import is_corrected
from blind_policy.exposure import was_handed
from blind_policy.ledger import Task
from blind_policy.study import Study

_BATCH = 200


class Undone(NamedTuple):
    """Of the labels that stay, people have `corrected` some, and have `drafted` a change to the others."""

    round: int
    removed: int
    corrected: int
    drafted: int

    def __str__(self) -> str:
        source = "" if self.round == UNRECORDED else f" of round {self.round}"
        text = f"Removed {self.removed:,} machine labels{source}."
        if self.corrected:
            text += f" Kept {self.corrected:,} that people have edited."
        if self.drafted:
            text += f" Kept {self.drafted:,} that someone is editing; undo again once those drafts are gone."
        return text


def list_handoffs(store: Store, studio: LabelStudio, uid: str) -> list[Handed]:
    """Reads Label Studio first: it may hold a handoff that Redis has lost, or labels that revoke one."""
    reconcile(store, studio, uid)
    step(store, studio, uid)
    return handing.handoffs(store.studies.get(uid), store.tasks.scan(uid))


def plan_undo(store: Store, studio: LabelStudio, uid: str, number: int | None = None) -> Handed:
    found = list_handoffs(store, studio, uid)
    return handing.choose_handoff(store.studies.get(uid), found, number)


def describe_undo(handed: Handed) -> str:
    return (
        f"This undoes {handed}. Drafts and people's corrections stay in Label Studio, and the tasks stay "
        "exposed."
    )


def undo_handoff(store: Store, studio: LabelStudio, uid: str, chosen: int | None) -> Undone:
    number = plan_undo(store, studio, uid, chosen).round
    with working(store, studio, uid):
        study = store.studies.get(uid)
        tasks = list(store.tasks.scan(uid))
        written = {key for key, round_ in handing.rounds_of_labels(study, tasks).items() if round_ == number}
        keys = [task.key for task in tasks if _is_concerned(study, task, number, written)]
        removed = corrected = drafted = 0
        for index, batch in enumerate(batched(keys, _BATCH, strict=False)):
            progress("Removing labels", index * _BATCH, len(keys))
            before = [task for task, _ in refresh(store, studio, study, batch).values()]
            after = _remove(store, studio, study, before, written)
            own = (task for task in after if handing.round_of(study, task) == number)
            give_back(store, studio, study, [task for task in own if not _keeps_label(task, written)])
            left = [label for task in after for label in handing.machine_labels(task, written)]
            removed += sum(len(handing.machine_labels(task, written)) for task in before) - len(left)
            corrected += sum(map(is_corrected, left))
            drafted += sum(not is_corrected(label) for label in left)
        progress("Removing labels", len(keys), len(keys))
        if number != UNRECORDED:
            current = store.studies.get(uid).rounds[number - 1]
            change_round(store, uid, current, take(current, "undo"))
    return Undone(number, removed, corrected, drafted)


def _is_concerned(study: Study, task: Task, number: int, written: set[str]) -> bool:
    if any(label.key in written and not label.deleted for label in task.labels):
        return True
    handed = was_handed(task) or task.overlap_before or handing.handed_predictions(task)
    return bool(handed) and not task.deleted and handing.round_of(study, task) == number


def _keeps_label(task: Task, written: set[str]) -> bool:
    """A correction that we saw only after the edit is known by nothing but its parent prediction."""
    parents = {prediction.id for prediction in handing.handed_predictions(task)}
    edited = (label for label in task.labels if label.first is None and not label.deleted)
    return bool(handing.machine_labels(task, written)) or any(
        label.last.parent_prediction in parents for label in edited
    )


def _remove(
    store: Store, studio: LabelStudio, study: Study, tasks: Sequence[Task], written: set[str]
) -> list[Task]:
    """In bulk where a task holds nothing but what we wrote, then one by one. Gives the tasks as they end."""
    only_ours: defaultdict[int | None, list[int]] = defaultdict(list)
    for task in tasks:
        ours = handing.removable_labels(task, written)
        if len(ours) == 1 == sum(not label.deleted for label in task.labels):
            only_ours[ours[0].annotator].append(task.id)
    for author, ids in only_ours.items():
        studio.delete_only_annotation(study.project, ids, author)

    left = refresh(store, studio, study, [task.key for task in tasks])
    crowded = [task for task, _ in left.values() if handing.removable_labels(task, written)]
    for task in crowded:
        # Deleting an annotation deletes the drafts of changes to it, whoever made them.
        being_edited = studio.annotations_with_drafts(task.id)
        for label in handing.removable_labels(task, written):
            if label.id not in being_edited:
                studio.sdk.annotations.delete(label.id)
    left |= refresh(store, studio, study, [task.key for task in crowded])
    return [task for task, _ in left.values()]
