"""Tasks that the stream serves first outside any round: a sample's, and those that want a second label."""

from collections.abc import Sequence
from itertools import batched

from msgspec import Struct

from backend.label_studio.client import LabelStudio
from backend.label_studio.tabs import tabs_of
from backend.store import Store
from blind_policy.exposure import lacks_labels
from blind_policy.ledger import Task
from blind_policy.study import Study

_SERVED = 50


class Errands(Struct):
    """`keys` may still need their label. `sample` is the size asked for, and `tab` lists conflicts."""

    keys: list[str] = []
    sample: int = 0
    tab: int | None = None


def open_errands(store: Store, study: Study) -> list[str]:
    """The next ones. For a caller that holds the round's claim."""
    errands = store.records.get(study.uid, Errands)
    found: list[str] = []
    done: set[str] = set()
    for keys in batched(errands.keys, 4 * _SERVED, strict=False):
        tasks = store.tasks.read(study.uid, keys).tasks
        found += [key for key in keys if key in tasks and is_open(tasks[key])]
        done.update(set(keys).difference(found))
        if len(found) >= _SERVED:
            break
    if done:
        errands.keys = [key for key in errands.keys if key not in done]
        store.records.save(study.uid, errands)
    return found[:_SERVED]


def is_open(task: Task) -> bool:
    if task.errand == "sample" and (task.covered or task.exposures or task.labels):
        return False
    return task.errand in ("sample", "mend") and lacks_labels(task)


def waiting_for_mending(store: Store, uid: str) -> list[Task]:
    tasks = store.tasks.read(uid, store.records.get(uid, Errands).keys).tasks.values()
    return [task for task in tasks if task.errand == "mend" and is_open(task)]


def people_of(task: Task) -> int:
    return sum(not (label.deleted or label.last.skipped) for label in task.labels)


def take_back(store: Store, studio: LabelStudio, study: Study, tasks: Sequence[Task]) -> None:
    for task in tasks:
        set_overlap(store, studio, study, task, max(min(task.overlap - 1, people_of(task)), study.overlap))
        store.tasks.update(study.uid, [task.key], lambda _, task: setattr(task, "errand", ""))


def set_overlap(store: Store, studio: LabelStudio, study: Study, task: Task, overlap: int) -> None:
    def note(_: Study, own: Task) -> None:
        own.overlap, own.stated_at = overlap, max(own.stated_at, store.now())

    studio.change_task(task.id, overlap=overlap, is_labeled=people_of(task) >= overlap)
    store.tasks.update(study.uid, [task.key], note)


def remove_tab(studio: LabelStudio, project: int, errands: Errands) -> None:
    if errands.tab is not None and errands.tab in tabs_of(studio, project):
        studio.sdk.views.delete(str(errands.tab))
    errands.tab = None


def call_off(store: Store, studio: LabelStudio, study: Study) -> None:
    """For `disconnect`, which leaves no task reopened and no tab of ours. It holds the round's claim."""
    take_back(store, studio, study, waiting_for_mending(store, study.uid))
    remove_tab(studio, study.project, errands := store.records.get(study.uid, Errands))
    store.records.save(study.uid, errands)
