"""`mend`: sends the labels that were likeliest turned to another person, without the suggestion."""

from collections.abc import Sequence
from functools import partial

from backend.answering.choosing.comparing import ready_study
from backend.handoff.errands import Errands, people_of, set_overlap, take_back, waiting_for_mending
from backend.handoff.rounds import step_held
from backend.label_studio.client import LabelStudio
from backend.progress import progress
from backend.store import Store
from backend.sync.consequences import withdraw
from backend.sync.intake import refresh
from backend.sync.reconcile import reconcile
from blind_policy.errors import UserError
from blind_policy.finishing.mending import Mending, Suspect, may_mend, mending_of, suspects
from blind_policy.ledger import Prediction, Task
from blind_policy.report import build_report
from blind_policy.study import Study


def _look(store: Store, uid: str) -> tuple[Mending, list[Suspect]]:
    study, cells = store.tasks.tally(uid)
    found = suspects(study, store.tasks.scan(uid))
    return mending_of(
        study, build_report(study, cells).versions, found, len(waiting_for_mending(store, uid))
    ), found


def mending(store: Store, uid: str) -> Mending:
    return _look(store, uid)[0]


def describe_mending(store: Store, uid: str, count: int) -> str:
    ready_study(store, uid)
    if not count:
        return (
            f"The {len(waiting_for_mending(store, uid)):,} tasks that are waiting for a second label will "
            "be taken back."
        )
    found = mending(store, uid)
    if found.reason or not found.candidates:
        why = (
            f"whether any was turned is not known yet: {found.reason}"
            if found.reason
            else "none took a suggestion"
        )
        raise UserError(f"No label can be sent for mending, because {why}.")
    return (
        f"{min(count, found.candidates):,} tasks will lose their stored suggestion and need one more label. "
        "Label All Tasks will serve them first, to people who have not labelled them. The first labels "
        "stay."
    )


def send_for_mending(store: Store, studio: LabelStudio, uid: str, count: int) -> str:
    """Until `count` are waiting, so that a run which was interrupted can be repeated."""
    reconcile(store, studio, uid)
    describe_mending(store, uid, count)
    with store.claims.hold(f"round:{uid}"):
        study, errands = store.studies.get(uid), store.records.get(uid, Errands)
        waiting = waiting_for_mending(store, uid)
        if not count:
            take_back(store, studio, study, waiting)
            step_held(store, studio, uid)
            return f"{len(waiting):,} tasks were taken back."
        chosen = {one.task.key: one for one in _look(store, uid)[1][: max(0, count - len(waiting))]}
        errands.keys = [*dict.fromkeys([*errands.keys, *chosen])]
        store.records.save(uid, errands)
        # From this write on, the task gets no suggestion and its answer is not disclosed.
        sent = store.tasks.update(uid, chosen, partial(_send, chosen))
        keys = [*(task.key for task in waiting), *(key for key in chosen if sent[key])]
        _reopen(store, studio, study, keys)
        step_held(store, studio, uid)
    return f"{len(keys):,} tasks are waiting for a second label."


def _send(chosen: dict[str, Suspect], study: Study, task: Task) -> bool:
    if may_mend(study, task):
        task.errand, task.seen_by = "mend", sorted(chosen[task.key].seen_by)
    return task.errand == "mend"


def _reopen(store: Store, studio: LabelStudio, study: Study, keys: Sequence[str]) -> None:
    def ours(task: Task) -> list[Prediction]:
        return [p for p in task.predictions if not p.deleted and p.version in study.versions]

    tasks = [task for task, _ in refresh(store, studio, study, keys).values()]
    withdraw(store, studio, study, tasks, ours)
    for done, task in enumerate(tasks, 1):
        if task.overlap <= people_of(task):
            set_overlap(store, studio, study, task, people_of(task) + 1)
        progress("Opening the tasks again", done, len(tasks))
