"""Has Label All Tasks serve the tasks that rounds need.

With uncertainty sampling, the stream first gives out the tasks that have a prediction of the selected model,
and respects their locks and overlap. So each such task gets a marker: an empty prediction.
"""

from collections.abc import Iterable, Sequence
from functools import partial

from backend.label_studio import UNCERTAINTY
from backend.label_studio.client import LabelStudio
from backend.label_studio.tabs import tabs_of
from backend.store import Store
from backend.store.records import Queue
from backend.sync.consequences import withdraw
from backend.sync.intake import refresh
from blind_policy.cells import TotalCell
from blind_policy.exposure import lacks_labels
from blind_policy.ledger import Prediction, Task, live_markers
from blind_policy.study import SECOND, Study

# Markers of finished tasks do no harm for a moment, and are cheaper to delete together.
_TIDY_SECONDS = 10


def serve(store: Store, studio: LabelStudio, study: Study, keys: Sequence[str]) -> None:
    """For a caller that holds the round's claim. Without `keys`, it leaves the project as it found it."""
    uid, queue = study.uid, store.records.get(study.uid, Queue)
    marked = _marked(store.tasks.read(uid, [*{*keys, *queue.wave}]).tasks.values())
    if store.tasks.count(uid, TotalCell("markers")) > len(marked):
        # After a restore or a crash there can be markers that the queue does not list.
        marked = _marked(store.tasks.scan(uid))
    stale = [task for key, task in marked.items() if key not in keys]
    tidy = not keys or store.now() > queue.tidied_at + _TIDY_SECONDS * SECOND or any(map(lacks_labels, stale))
    if keys and (tidy or queue.sampling is None):
        _take_sampling(store, studio, study, queue)
    queue.wave = [*dict.fromkeys((*keys, *marked))]
    store.records.save(uid, queue)

    for key in (key for key in keys if key not in marked):
        queue.served += 1
        # One person alone is given the lowest score first.
        if marker := studio.add_marker(key, queue.served / 1e6):
            store.tasks.update(uid, [key], partial(_keep, marker, store.now()))
    if tidy:
        listed = refresh(store, studio, study, [task.key for task in stale])
        withdraw(store, studio, study, [task for task, _ in listed.values()], live_markers)
        queue.wave, queue.tidied_at = [*keys], store.now()
    elif stale:
        store.jobs.schedule("round", uid, delay=_TIDY_SECONDS)
    if not keys and queue.sampling is not None:
        if studio.project_of(study)[0].sampling == UNCERTAINTY:
            studio.sdk.projects.update(study.project, sampling=queue.sampling or None)
        queue.sampling = None
    if queue.tab is not None:
        # The Blind queue of format 1, which gave everyone the same task.
        if queue.tab in tabs_of(studio, study.project):
            studio.sdk.views.delete(str(queue.tab))
        queue.tab = None
    store.records.save(uid, queue)


def _marked(tasks: Iterable[Task]) -> dict[str, Task]:
    return {task.key: task for task in tasks if live_markers(task) and not task.deleted}


def _keep(marker: Prediction, at: int, _: Study, task: Task) -> None:
    if marker not in task.markers:
        task.markers.append(marker)
    # A listing that began earlier lacks the marker, which must not pass for its deletion.
    task.listed_at = max(task.listed_at, at)


def _take_sampling(store: Store, studio: LabelStudio, study: Study, queue: Queue) -> None:
    """If someone chooses another sampling meanwhile, that is the one to go back to."""
    sampling = studio.project_of(study)[0].sampling or ""
    if queue.sampling is None or sampling != UNCERTAINTY:
        queue.sampling = sampling
        store.records.save(study.uid, queue)
    if sampling != UNCERTAINTY:
        studio.sdk.projects.update(study.project, sampling=UNCERTAINTY)
