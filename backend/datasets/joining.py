"""`report FILE --project ID`: a plain export's labels, with the stored answers and exposures."""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO

from msgspec import Struct

from backend.clock import micros
from backend.json_array import read_array
from backend.label_studio.payloads import Annotation, Id, Moment, StoredPrediction, TaskPayload, read_task
from backend.store import Store
from backend.store.records import Names
from blind_policy.cells import Cells
from blind_policy.errors import UserError
from blind_policy.ledger import Prediction, Task, merge
from blind_policy.report import Report, build_report
from blind_policy.study import Study
from blind_policy.tally import count_tasks
from blind_policy.twins import share


class _Task(Struct, gc=False):
    id: Id
    created_at: Moment
    updated_at: Moment | None = None
    annotations: list[Annotation] = []
    predictions: list[StoredPrediction | int] = []


def report_joined(store: Store, uid: str, file: IO[bytes]) -> Report:
    """Nothing is written: the file may be old, or edited."""
    study = store.studies.get(uid)
    tally = count_tasks(study, _records(store, study, file))
    return build_report(study, Cells(tally.items()), store.records.get(uid, Names).by_id)


def _records(store: Store, study: Study, file: IO[bytes]) -> Iterator[Task]:
    """The file's tasks, and the others that have deleted labels, which no export lists but which count."""
    listed: set[str] = set()
    twins: defaultdict[str, list[Task]] = defaultdict(list)
    for task in _listed(store, study, file, listed):
        if task.twins:
            twins[task.content].append(task)
        else:
            yield task
    for task in (task for task in store.tasks.scan(study.uid) if task.key not in listed):
        task.labels = [label for label in task.labels if label.deleted]
        if task.twins:
            twins[task.content].append(task)
        elif task.labels:
            yield task
    for group in twins.values():
        # The file may show a prediction or a moved label that the store has not seen yet.
        share(study, group)
        yield from (task for task in group if task.labels or task.key in listed)


def _listed(store: Store, study: Study, file: IO[bytes], listed: set[str]) -> Iterator[Task]:
    """Adds the key of each to `listed`."""
    matched = 0
    for block in read_array(file, _Task):
        payloads = [TaskPayload(t.id, t.created_at, {}, annotations=t.annotations) for t in block]
        for entry, payload in zip(block, payloads, strict=True):
            payload.predictions = [p for p in entry.predictions if not isinstance(p, int)]
        stored = store.tasks.read(study.uid, [payload.key for payload in payloads]).tasks
        matched += len(stored)
        for entry, payload in zip(block, payloads, strict=True):
            if payload.key not in listed:
                listed.add(payload.key)
                new = Task(payload.id, micros(payload.created_at), study.overlap)
                yield _joined(study, stored.get(payload.key, new), entry, payload, store.now())
    if not matched:
        raise UserError(
            f"No task in the file belongs to the study of project {study.project}; check --project."
        )


def _joined(study: Study, task: Task, entry: _Task, payload: TaskPayload, at: int) -> Task:
    seen = read_task(payload, None, at)
    # A prediction of which we know only the id may have come first, and from anyone.
    known = {prediction.id for prediction in (*task.predictions, *task.markers)}
    seen.predictions += [
        Prediction(p, 0, "") for p in entry.predictions if isinstance(p, int) and p not in known
    ]
    standing, until = {label.key for label in seen.labels}, micros(entry.updated_at or entry.created_at)
    # A label that the file lacks was deleted, unless it is newer than the file.
    task.labels = [x for x in task.labels if x.key in standing or x.deleted or x.created_at <= until]
    for label in task.labels:
        label.deleted = label.key not in standing
    merge(study, task, seen)
    return task
