"""`export`: the dataset with each label's provenance, and no answer that may not be disclosed yet."""

import csv
import io
import shutil
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from backend.clock import now
from backend.datasets.provenance import FORMAT, KEY, ExportedAnswer, ExportedLabel, Header, Provenance
from backend.datasets.table import COLUMNS
from backend.formats.spreadsheet import as_cell
from backend.label_studio.payloads import TaskPayload
from backend.services import Services
from backend.store.records import Names
from backend.study.changes import current_form
from backend.study.intake import observe_listing
from backend.study.reconcile import read_project
from backend.study.reporting import bring_up_to_date, live_report
from blind_policy.classification import Outcome, classify, is_machine_label
from blind_policy.content import Data
from blind_policy.exposure import expose_export
from blind_policy.form import Form, Result
from blind_policy.ledger import Label, Task
from blind_policy.settings import SECRET
from blind_policy.study import Study
from blind_policy.tally import Tally, count_task

_MORE_COLUMNS = (
    "class",
    "reason",
    "final_label",
    "model_version",
    "rationale",
    "confidence",
    "machine",
    "annotation",
)


class _Row(NamedTuple):
    """`task` is the whole record, and `public` is without the answers that stay withheld."""

    exported: dict[str, Any]
    study: Study
    task: Task
    public: Task

    def labels(self) -> Iterator[tuple[Label, Outcome]]:
        pairs = zip(self.task.labels, classify(self.study, self.task), strict=True)
        return ((label, outcome) for label, outcome in pairs if not label.deleted)


def write_export(services: Services, uid: str, output: IO[bytes], as_csv: bool) -> int:
    """Gives the number of tasks."""
    bring_up_to_date(services, uid)
    rows = _rows(services, uid)
    return (
        _write_csv(services.store.studies.get(uid), rows, output)
        if as_csv
        else _write_json(services, uid, rows, output)
    )


def _rows(services: Services, uid: str) -> Iterator[_Row]:
    study, totals, _ = services.store.tasks.read(uid)
    if not study.connected:
        # Nothing has checked yet that the project's number has not gone to another.
        read_project(services, study)
    asked_at = now()
    disclosed: dict[str, tuple[Study, Task]] = {}

    def disclose(study: Study, task: Task) -> None:
        disclosed[task.key] = study, replace(task, answers=expose_export(study, task))

    for block in services.label_studio.export(study.project, dict[str, Any], totals.tasks):
        payloads = msgspec.convert(block, list[TaskPayload])
        tasks = observe_listing(services.store, study, payloads, asked_at, disclose)
        for exported, payload in zip(block, payloads, strict=True):
            then, public = disclosed.pop(payload.key)
            yield _Row(exported, then, tasks[payload.key], public)


def _write_json(services: Services, uid: str, rows: Iterator[_Row], output: IO[bytes]) -> int:
    """The header is known last and has to come first, so the other tasks wait in a temporary file."""
    rest, listed, people = Tally(), set[str](), set[str]()

    def account(study: Study, task: Task, public: Task) -> None:
        listed.add(task.key)
        people.update(str(label.annotator) for label in task.labels)
        if task.labels and len(public.answers) < len(task.answers):
            rest.update(count_task(study, task))
            rest.subtract(count_task(study, public))

    first, count = None, 0
    with TemporaryFile() as others:
        for count, row in enumerate(rows, 1):
            account(row.study, row.task, row.public)
            if count == 1:
                first = row
            else:
                others.write(b",\n" + msgspec.json.encode(row.exported | {KEY: _provenance(row)}))
        output.write(b"[")
        if first:
            study, totals, _ = services.store.tasks.read(uid)
            scanned = services.store.tasks.scan(uid) if totals.tasks < totals.records else ()
            gone = [task for task in scanned if task.deleted and task.key not in listed]
            report = live_report(services, uid)
            deleted = [replace(task, answers={}) for task in gone]
            for task, public in zip(gone, deleted, strict=True):
                account(study, task, public)
            names = {
                k: name for k, name in services.store.records.get(uid, Names).by_id.items() if k in people
            }
            study = replace(study, salt="", settings=replace(study.settings, **dict.fromkeys(SECRET, "")))
            hidden = [(cell, n) for cell, n in rest.items() if n]
            header = Header(
                FORMAT, study, names, report.handoff, report.usage, report.checked_at, hidden, deleted
            )
            output.write(
                msgspec.json.encode(first.exported | {KEY: replace(_provenance(first), header=header)})
            )
        others.seek(0)
        shutil.copyfileobj(others, output)
        output.write(b"]\n")
    return count


def _provenance(row: _Row) -> Provenance:
    answers = [
        ExportedAnswer(
            version,
            row.study.versions[version].form.items(answer.result),
            answer.rationale,
            answer.confidence,
        )
        for version, answer in row.public.answers.items()
    ]
    return Provenance(
        row.task.blind_from is not None, [_label(row, *pair) for pair in row.labels()], answers, row.public
    )


def _label(row: _Row, label: Label, outcome: Outcome) -> ExportedLabel:
    def values(result: Result) -> list[dict[str, Any]]:
        return [{"from_name": region.control, "value": region.value} for region in result]

    relabelled, machine = outcome.reaction in ("switched", "changed"), is_machine_label(row.task, label)
    # Whether a label agrees would give the answer away.
    compared = outcome.answer is not None and outcome.version in row.public.answers
    return ExportedLabel(
        label.id,
        label.annotator,
        "relabel" if relabelled else outcome.kind,
        outcome.reason or None,
        first_counts_as="excluded" if outcome.kind == "relabel" else outcome.kind,
        final_counts_as="shown" if relabelled else outcome.kind,
        first=values(label.first.result) if label.first else None,
        final=values(label.last.result),
        agrees=outcome.agrees if compared else None,
        model_version=outcome.version or None,
        machine=machine,
        revoked=machine
        and row.task.covered > 0
        and row.study.rounds[row.task.covered - 1].state == "revoked",
    )


def _write_csv(study: Study, rows: Iterator[_Row], output: IO[bytes]) -> int:
    form = (
        current_form(study) or next(reversed(study.versions.values())).form
        if study.versions
        else Form((), ())
    )
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    text = io.TextIOWrapper(output, encoding="utf-8-sig", newline="")
    writer, count = csv.writer(text), 0
    writer.writerow([*COLUMNS, *_MORE_COLUMNS, *(f"input.{item.name}" for item in form.inputs)])
    for row in rows:
        count += 1
        data = row.exported["data"]
        inputs = [item.text(item.raw(data)) for item in form.inputs]
        for label, outcome in row.labels():
            writer.writerow(map(as_cell, [*_cells(row, form, data, label, outcome), *inputs]))
    text.detach()
    return count


def _cells(row: _Row, form: Form, data: Data, label: Label, outcome: Outcome) -> list[object]:
    described = _label(row, label, outcome)
    version = (
        row.study.rounds[row.task.covered - 1].version
        if described.machine and row.task.covered
        else outcome.version
    )
    words = (row.study.versions[version].form if version else form).for_task(data).words
    answer = row.public.answers.get(version)
    model = [words(answer.result), answer.rationale, answer.confidence] if answer else [None] * 3
    first, final = words((label.first or label.last).result), words(label.last.result)
    machine = "revoked" if described.revoked else "yes" if described.machine else ""
    counted = [row.task.id, label.annotator, outcome.kind, first, model[0]]
    return [*counted, described.kind, described.reason, final, version, *model[1:], machine, label.id]
