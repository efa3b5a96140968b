"""The one way into the ledger, for requests, webhooks and listings alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from backend.label_studio.client import LabelStudio
from backend.label_studio.payloads import TaskPayload, read_task
from backend.store import Store
from backend.store.tasks import Begun, Updated
from blind_policy.assignment import Cut, draw, drawing, later_cut, pin
from blind_policy.cells import RevealsCell
from blind_policy.classification import classify
from blind_policy.exposure import may_disclose
from blind_policy.ledger import Sighting, Task, merge, task_id
from blind_policy.rescoring import answers_owed
from blind_policy.reveals import reveal_due, rewrite_due, withdrawal_due
from blind_policy.study import Study


def observe(
    store: Store,
    uid: str,
    sightings: Sequence[Sighting],
    cut: Cut | None = None,
    then: Callable[[Study, Task], object] | None = None,
    begun: Begun | None = None,
) -> dict[str, Task]:
    """Pins the tasks that are new, merges what was seen, and queues the work that follows from it.

    `then` edits each task further, in the same write.
    """
    by_task: defaultdict[str, list[Sighting]] = defaultdict(list)
    for seen in sightings:
        by_task[seen.key].append(seen)
    drawn = cache(lambda: drawing(sightings))
    new_cut = cache(lambda: cut or _cut(store, uid, drawn()))
    reveals = cache(lambda person: store.tasks.count(uid, RevealsCell(person)))

    def create(study: Study, key: str) -> Task:
        task = Task(by_task[key][0].id, by_task[key][0].created_at, study.overlap)
        if key in drawn():
            pin(study, task, new_cut())
        return task

    def sight(study: Study, task: Task) -> Sequence[str]:
        for seen in by_task[task.key]:
            for label in seen.labels:
                label.reveals = reveals(str(label.annotator))
            merge(study, task, seen)
        return by_task[task.key][-1].contents[1:]

    def change(study: Study, task: Task) -> tuple[Study, Task]:
        if then:
            then(study, task)
        return study, task

    # Twins go together, the one that drew first, so that their records are read and written once.
    keys = sorted(by_task, key=lambda key: by_task[key][0].content)
    merged = store.tasks.update(uid, keys, change, create, begun, sight)
    queue_follow_ups(store, uid, (merged.changed | merged).values())
    return {key: merged.changed.get(key, merged[key])[1] for key in by_task}


def observe_listing(
    store: Store,
    study: Study,
    tasks: Iterable[TaskPayload],
    asked_at: int,
    then: Callable[[Study, Task], object] | None = None,
) -> dict[str, Task]:
    """For tasks that we fetched, which come with all their labels and predictions."""
    return observe(
        store, study.uid, [read_task(task, study, asked_at, complete=True) for task in tasks], then=then
    )


def revise[T](store: Store, uid: str, keys: Iterable[str], change: Callable[[Study, Task], T]) -> Updated[T]:
    """Changes known tasks, and queues the work that follows for them and their twins."""
    updated = store.tasks.update(uid, keys, change)
    queue_follow_ups(store, uid, updated.changed.values())
    return updated


def queue_follow_ups(store: Store, uid: str, tasks: Iterable[tuple[Study, Task]]) -> None:
    labelled = [(study, task) for study, task in tasks if (task.labels or task.has_note) and study.periods]
    if not labelled:
        return
    store.jobs.schedule("reveal", uid, (task.key for study, task in labelled if note_changes(study, task)))
    store.jobs.schedule("answer", uid, (task.key for study, task in labelled if answers_owed(study, task)))
    disputed = {task.key: task.labels[-1].created_at for study, task in labelled if _disputed(study, task)}
    store.records.add_disagreements(uid, disputed)
    study = labelled[-1][0]
    if study.rounds or study.settings.auto_handoff:
        store.jobs.schedule("round", uid, delay=0.2)
    if study.settings.notify_url:
        store.jobs.schedule("notify", uid, delay=1)


def note_changes(study: Study, task: Task) -> bool:
    return bool(reveal_due(study, task) or rewrite_due(study, task)) or (
        study.connected and withdrawal_due(task)
    )


def _disputed(study: Study, task: Task) -> bool:
    if task.deleted or not may_disclose(task):
        return False
    return any(o.answer and not o.agrees and o.kind != "excluded" for o in classify(study, task))


def _cut(store: Store, uid: str, drawn: Mapping[str, Sighting]) -> Cut:
    study, totals, _ = store.tasks.read(uid)
    if totals.blind >= study.settings.minimum_blind_sample:
        return later_cut((), study.settings, totals.blind)
    # Contents are looked up first and the rest is read at one instant, so that a process that races us for
    # these tasks comes to the same blind set.
    old = store.tasks.known_contents(uid, [seen.content for seen in drawn.values()])
    study, totals, known = store.tasks.begin(uid, list(drawn)).loaded
    new = (key for key, seen in drawn.items() if key not in known and seen.content not in old)
    return later_cut([draw(study, key) for key in new], study.settings, totals.blind)


def refresh(
    store: Store, studio: LabelStudio, study: Study, keys: Sequence[str]
) -> dict[str, tuple[Task, TaskPayload]]:
    """Those of the tasks that Label Studio still has, as they are now. No webhook tells of an edited text."""
    asked_at, listed = store.now(), studio.tasks(study.project).by_id([*map(task_id, keys)])
    payloads = {payload.key: payload for payload in listed}
    tasks = observe_listing(store, study, payloads.values(), asked_at)
    return {key: (tasks[key], payloads[key]) for key in keys if key in payloads}
