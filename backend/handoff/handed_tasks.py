"""Takes tasks that have a machine label out of the stream, and gives those that have none back to people.

Label Studio converts predictions first and counts the labels afterwards, in no transaction. If its database
is locked in between, the tasks have their label and are still served. So are those that want a second label.
"""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

from backend.handoff.machine_labels import patiently
from backend.label_studio.client import LabelStudio
from backend.progress import progress
from backend.store import Store
from backend.sync.consequences import withdraw
from backend.sync.intake import observe_listing, revise
from blind_policy.certification.handing import handed_predictions, is_done_by_machine, overlap_after_undo
from blind_policy.classification import HANDOFF_PREFIX
from blind_policy.errors import UserError
from blind_policy.ledger import Label, Task
from blind_policy.study import Study

_BATCH = 200
_PASSES = 3


class Repairs(NamedTuple):
    """The keys of the tasks that were marked as `finished`, and of those `given_back` to people."""

    finished: set[str]
    given_back: set[str]

    def sentences(self) -> list[str]:
        counts = {
            "Marked {:,} tasks that have a machine label as finished.": len(self.finished),
            "Took the handoff's prediction off {:,} tasks that have no machine label.": len(self.given_back),
        }
        return [sentence.format(count) for sentence, count in counts.items() if count]


def still_served(studio: LabelStudio, study: Study) -> list[int]:
    """The ids of the tasks that carry a handoff's answer and that Label Studio takes for unfinished."""
    return studio.tasks(study.project).unfinished_with_prediction(HANDOFF_PREFIX)


def finish_tasks(store: Store, studio: LabelStudio, study: Study) -> Repairs:
    """Returns only once Label Studio has listed no task as `still_served`."""
    repairs, passes = Repairs(set(), set()), 0
    while ids := patiently(studio.tuning, study, partial(still_served, studio, study)):
        if (passes := passes + 1) > _PASSES:
            raise UserError(
                f"Label Studio still serves {len(ids):,} tasks that were handed off, such as task {ids[0]}; "
                f"see its log, then run `blind-policy handoff {study.project}` again."
            )
        for number, batch in enumerate(batched(ids, _BATCH, strict=False)):
            progress("Finishing tasks", number * _BATCH, len(ids))
            patiently(studio.tuning, study, partial(_repair, store, studio, study, batch, repairs))
        progress("Finishing tasks", len(ids), len(ids))
    return repairs


def _repair(store: Store, studio: LabelStudio, study: Study, ids: Sequence[int], repairs: Repairs) -> None:
    asked_at = store.now()
    listed = studio.tasks(study.project).by_id(ids)
    tasks = observe_listing(store, study, listed, asked_at).values()
    done = {task.key: task for task in tasks if is_done_by_machine(task)}
    others = [task for task in tasks if task.key not in done]
    give_back(store, studio, study, others)
    repairs.given_back.update(task.key for task in others)

    def remember(_: Study, task: Task) -> None:
        task.overlap_before = task.overlap if task.overlap > 1 else task.overlap_before

    def lowered(_: Study, task: Task) -> None:
        task.overlap, task.second_label, task.stated_at = 1, False, max(task.stated_at, store.now())

    store.tasks.update(study.uid, done, remember)
    for task in done.values():
        labels = len(_submitted(task))
        studio.change_task(task.id, overlap=1, is_labeled=True, total_annotations=labels)
    store.tasks.update(study.uid, done, lowered)
    repairs.finished.update(done)


def give_back(store: Store, studio: LabelStudio, study: Study, tasks: Sequence[Task]) -> None:
    """For tasks without a machine label: restores their overlap, and takes the handoff's prediction off."""
    # Worked out and stored first: once the prediction is gone, nothing else marks the task as handed off.
    overlaps = {t.key: overlap_after_undo(study, t) for t in tasks}
    raised = [task for task in tasks if task.overlap_before or overlaps[task.key] != task.overlap]

    def set_overlap(done: bool, _: Study, task: Task) -> None:
        task.overlap, task.stated_at = overlaps[task.key], max(task.stated_at, store.now())
        task.overlap_before = 0 if done else task.overlap

    revise(store, study.uid, (task.key for task in raised), partial(set_overlap, False))
    withdraw(store, studio, study, tasks, handed_predictions)
    for task in raised:
        overlap, people = overlaps[task.key], {label.annotator for label in _submitted(task)}
        studio.change_task(task.id, overlap=overlap, is_labeled=len(people) >= overlap)
    store.tasks.update(study.uid, (task.key for task in raised), partial(set_overlap, True))


def _submitted(task: Task) -> list[Label]:
    return [label for label in task.labels if not (label.deleted or label.last.skipped)]
