"""`report FILE --project ID`: a plain export's labels, with the stored answers and exposures."""

from typing import IO

from msgspec import Struct

from backend.clock import now
from backend.json_array import read_array
from backend.label_studio.payloads import Annotation, Id, Moment, StoredPrediction, TaskPayload, read_task
from backend.store import Store
from backend.store.records import Names
from blind_policy.errors import UserError
from blind_policy.ledger import Prediction, Task, merge
from blind_policy.report import Report, build_report
from blind_policy.tally import Cells, Tally, count_task


class _Task(Struct, gc=False):
    id: Id
    created_at: Moment
    annotations: list[Annotation] = []
    predictions: list[StoredPrediction | int] = []


def report_joined(store: Store, uid: str, file: IO[bytes]) -> Report:
    """Nothing is written: the file may be old, or edited."""
    study, tally, matched = store.studies.get(uid), Tally(), 0
    for block in read_array(file, _Task):
        payloads = [
            TaskPayload(
                t.id,
                t.created_at,
                {},
                annotations=t.annotations,
                predictions=[p for p in t.predictions if not isinstance(p, int)],
            )
            for t in block
        ]
        study, _, stored = store.tasks.read(uid, [payload.key for payload in payloads])
        matched += len(stored)
        for entry, payload in zip(block, payloads, strict=True):
            seen = read_task(payload, None, now())
            task = stored.get(seen.key) or Task(seen.id, seen.created_at, study.overlap)
            # A prediction of which we know only the id may have come first, and from anyone.
            known = {prediction.id for prediction in task.predictions}
            seen.predictions += [
                Prediction(p, 0, "") for p in entry.predictions if isinstance(p, int) and p not in known
            ]
            listed = {label.key for label in seen.labels}
            task.labels = [label for label in task.labels if label.key in listed]
            merge(study, task, seen)
            tally.update(count_task(study, task))
    if not matched:
        raise UserError(
            f"No task in the file belongs to the study of project {study.project}; check --project."
        )
    return build_report(study, Cells(tally.items()), store.records.get(uid, Names).by_id)
