"""Tasks that the stream serves first outside any round: a sample's, and those that want a second label."""

from itertools import batched

from msgspec import Struct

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
