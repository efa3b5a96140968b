"""Carries out what a change of settings means for the tasks that already exist."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import batched

from backend.label_studio.client import LabelStudio
from backend.store import Store
from backend.store.records import Progress
from backend.sync.intake import revise
from blind_policy.assignment import can_become_blind, draw, later_cut, wants_second_label, widen
from blind_policy.exposure import lacks_labels, shows_nothing
from blind_policy.ledger import Prediction, Task
from blind_policy.rescoring import answers_owed
from blind_policy.study import Period, Study

_DELETED_AT_ONCE = 500
_QUEUED_AT_ONCE = 2000


def apply_settings(
    store: Store, studio: LabelStudio, uid: str, progress: Progress, changed: Sequence[Task] | None
) -> None:
    """Brings `progress` up to date. `changed` are the tasks that were just read; None is all of them."""
    study = store.studies.get(uid)
    then, current = last_applied(study, progress), study.periods[-1]
    rate = study.settings.second_label_rate

    def tasks(everything: bool) -> Iterable[Task]:
        return store.tasks.scan(uid) if everything or changed is None else changed

    new_overlap = bool(progress.overlap) and study.overlap != progress.overlap
    if new_overlap:
        # Label Studio changes each task's overlap without a trace, and disclosure depends on it.
        keys = [t.key for t in tasks(everything=True) if t.overlap != study.overlap or t.overlap_before]
        revise(store, uid, keys, partial(_take_overlap, store.now()))
    wider = current.blind_rate > then.blind_rate or current.minimum_blind_sample > then.minimum_blind_sample
    if wider:
        _widen_blind_set(store, study)
    if rate:
        _ask_for_second_labels(store, studio, study, tasks(wider or rate > progress.second_label_rate))
    if shows_nothing(study):
        # A suggestion that was on its way during the switch turns up among the changed tasks later.
        def ours(task: Task) -> list[Prediction]:
            return [p for p in task.predictions if not p.deleted and p.version in study.versions]

        still_open = filter(lacks_labels, tasks(new_overlap or progress.settled < len(study.periods)))
        withdraw(store, studio, study, still_open, ours)
    if progress.scoring != (
        scoring := f"{len(study.successions)} {study.version} {study.settings.earlier_labels}"
    ):
        owing = (task.key for task in store.tasks.scan(uid) if answers_owed(study, task))
        for chunk in batched(owing, _QUEUED_AT_ONCE, strict=False):
            store.jobs.schedule("answer", uid, chunk)
        progress.scoring = scoring
    progress.settled, progress.overlap, progress.second_label_rate = len(study.periods), study.overlap, rate


def last_applied(study: Study, progress: Progress) -> Period:
    return study.periods[max(progress.settled, 1) - 1]


def _take_overlap(at: int, study: Study, task: Task) -> None:
    task.overlap, task.stated_at = study.overlap, max(task.stated_at, at)
    # Label Studio may leave a handed task at overlap 1, and then only an undo gives it the new one.
    task.overlap_before = study.overlap if task.overlap_before and study.overlap > 1 else 0


def _widen_blind_set(store: Store, study: Study) -> None:
    candidates, blind_elsewhere = {}, set()
    for task in store.tasks.scan(study.uid):
        if can_become_blind(task):
            candidates[task.key] = task.lot
        elif task.blind_from is not None and not task.deleted:
            blind_elsewhere.add(task.lot)
    cut = later_cut(
        [draw(study, lot) for lot in set(candidates.values())], study.settings, len(blind_elsewhere)
    )
    store.tasks.update(study.uid, candidates, lambda study, task: widen(study, task, cut))


def _ask_for_second_labels(store: Store, studio: LabelStudio, study: Study, tasks: Iterable[Task]) -> None:
    def flag(study: Study, task: Task) -> bool:
        task.second_label |= wants_second_label(study, task)
        return task.second_label

    for task in [task for task in tasks if wants_second_label(study, task)]:
        # Flagged first, so that the answer stays withheld even if Label Studio is not told until later.
        if store.tasks.update(study.uid, [task.key], flag)[task.key]:
            studio.change_task(task.id, overlap=2)
            store.tasks.update(study.uid, [task.key], lambda _, task: setattr(task, "overlap", 2))


def withdraw(
    store: Store,
    studio: LabelStudio,
    study: Study,
    tasks: Iterable[Task],
    ours: Callable[[Task], list[Prediction]],
) -> None:
    """Deletes those predictions from Label Studio. Quick view prefills any that is stored."""

    def withdrawn(_: Study, task: Task) -> None:
        for prediction in ours(task):
            prediction.deleted = True

    affected = [task for task in tasks if ours(task)]
    for start in range(0, len(affected), _DELETED_AT_ONCE):
        batch = affected[start : start + _DELETED_AT_ONCE]
        only_ours = []
        for task in batch:
            # An open task with a marker can get a suggestion at any moment. If that were deleted too,
            # Label Studio would refuse the label that is made from it.
            in_the_stream = lacks_labels(task) and any(marker in ours(task) for marker in task.markers)
            stored = sum(not prediction.deleted for prediction in (*task.predictions, *task.markers))
            if len(ours(task)) == stored and not in_the_stream:
                only_ours.append(task.id)
                continue
            for prediction in ours(task):
                studio.sdk.predictions.delete(prediction.id)
        studio.act("delete_tasks_predictions", study.project, only_ours)
        store.tasks.update(study.uid, [task.key for task in batch], withdrawn)
