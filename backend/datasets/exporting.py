"""`export`: the dataset with each label's provenance, and no answer that may not be disclosed yet."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO

import msgspec
from msgspec.structs import replace

from backend.datasets.cross_check import out_of_step
from backend.datasets.disclosing import Row, listed_rows, unlisted_records
from backend.datasets.export_table import write_table
from backend.datasets.final.estimating import estimate_of
from backend.datasets.provenance import KEY, Header, Provenance, describe_answers, describe_label
from backend.handoff.errands import Errands
from backend.label_studio.client import LabelStudio
from backend.reporting.live import bring_up_to_date, live_report
from backend.store import Store
from backend.store.migrations import FORMAT
from backend.store.records import Names
from blind_policy.cells import Tally
from blind_policy.errors import UserError
from blind_policy.ledger import Task
from blind_policy.settings import SECRET
from blind_policy.study import Study
from blind_policy.tally import count_task, count_tasks


def write_export(store: Store, studio: LabelStudio, uid: str, output: IO[bytes], as_csv: bool) -> int:
    """Gives the number of tasks in the JSON, or of rows in the CSV."""
    bring_up_to_date(store, studio, uid)
    rows = listed_rows(store, studio, uid)
    if as_csv:
        return write_table(store.studies.get(uid), rows, output)
    return _write_json(store, studio, uid, rows, output)


class _Rest:
    """What the whole records count, less what their public copies do."""

    def __init__(self) -> None:
        self._tally = Tally()
        self._twins: list[tuple[Task, Task]] = []

    def add(self, study: Study, task: Task, public: Task) -> None:
        if task.twins and task.labels:
            self._twins.append((task, public))
        elif task.labels and task != public:
            self._tally.update(count_task(study, task))
            self._tally.subtract(count_task(study, public))

    def cells(self, study: Study) -> list[tuple[tuple[object, ...], int]]:
        # Twins' labels are one cluster, so one withheld answer changes the counts of the whole group.
        withheld = {task.content for task, public in self._twins if task != public}
        pairs = [pair for pair in self._twins if pair[0].content in withheld]
        rest = count_tasks(study, (task for task, _ in pairs))
        rest.subtract(count_tasks(study, (public for _, public in pairs)))
        rest.update(self._tally)
        return [(cell.as_row(), n) for cell, n in rest.items() if n]


def _write_json(store: Store, studio: LabelStudio, uid: str, rows: Iterator[Row], output: IO[bytes]) -> int:
    """The header is known last and has to come first, so the other tasks wait in a temporary file."""
    rest, listed, people = _Rest(), set[str](), set[str]()

    def account(study: Study, task: Task, public: Task) -> None:
        rest.add(study, task, public)
        people.update(str(person) for label in task.labels for person in (label.annotator, label.last.by))

    def header() -> Header:
        unlisted = unlisted_records(store, uid, listed)
        study, report = store.studies.get(uid), live_report(store, studio, uid)
        for pair in unlisted:
            account(study, *pair)
        public_study = replace(study, salt="", settings=replace(study.settings, **dict.fromkeys(SECRET, "")))
        names = {key: name for key, name in store.records.get(uid, Names).by_id.items() if key in people}
        status = report.handoff, report.usage, report.checked_at
        found = Header(
            FORMAT, public_study, names, *status, rest.cells(study), [task for _, task in unlisted]
        )
        if store.records.get(uid, Errands).sample:
            # The label config may have lost its classes since.
            with suppress(UserError):
                found.estimate = estimate_of(store, studio, uid)
        return found

    first = None
    with TemporaryFile() as others:
        for row in rows:
            listed.add(row.task.key)
            account(row.study, row.task, row.public)
            if first is None:
                first = row
            else:
                others.write(b",\n" + _entry(row))
        output.write(b"[" + (_entry(first, header()) if first else b""))
        others.seek(0)
        shutil.copyfileobj(others, output)
        output.write(b"]\n")
    return len(listed)


def _entry(row: Row, header: Header | None = None) -> bytes:
    labels = [describe_label(row.study, judged, row.public) for judged in row.labels]
    answers, differing = describe_answers(row.study, row.public), out_of_step(row.payload, row.task)
    provenance = Provenance(row.task.blind_from is not None, labels, answers, row.public, differing, header)
    return msgspec.json.encode(row.exported | {KEY: provenance})
