"""The report and the certificate of a file that `export` wrote, in this format or an earlier one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import msgspec
from msgspec import Raw, Struct

from backend.datasets.cross_check import Entry, cross_check
from backend.datasets.final.rows import Stored, final_form, final_of
from backend.datasets.final.table import write_final
from backend.datasets.provenance import Header
from backend.json_array import read_array
from backend.label_studio.payloads import Id, Moment, TaskPayload, read_task
from backend.store.migrations import (
    check_format,
    link_exported_twins,
    name_content_by_its_answer,
    upgrade_study,
)
from blind_policy.cells import Cells, ExcludedCell, from_row
from blind_policy.certification.certificate import Certificate, prove
from blind_policy.certification.consistency import Contradiction, check_record, check_rounds
from blind_policy.classification import REASONS, classify
from blind_policy.errors import UserError
from blind_policy.finishing.shares import CorpusEstimate
from blind_policy.ledger import Task, merge
from blind_policy.report import Report, build_report
from blind_policy.study import Study
from blind_policy.tally import count_tasks

_WAY_OUT = "use an unchanged file from `blind-policy export`"


class _Stored(Struct, gc=False):
    record: Task


class _Entry(Struct, gc=False):
    blind_policy: _Stored


class _EntryWithData(_Entry, gc=False):
    id: Id
    created_at: Moment
    data: dict[str, Any] = {}


class _EntryWithLabels(_EntryWithData, gc=False):
    annotations: list[Stored] = []


class _Opening(Struct):
    header: Raw = Raw(b"null")


class _First(Struct):
    blind_policy: _Opening = msgspec.field(default_factory=_Opening)


def report_own_export(file: IO[bytes]) -> Report:
    with _refusing():
        header = _read_header(file)
        study, rest, warnings = header.study, header.rest, []
        records = _records(file, header)
        if header.format == 1 and rest and _rest_counts_exposed_labels(study, records := [*records]):
            rest = []
            warnings.append(
                "The labels whose answers this file withholds are not compared: an earlier release counted "
                "some as blind although a twin had been exposed. Export the project again."
            )
        tally = count_tasks(study, records)
        tally.update({from_row(row): count for row, count in rest})
        cells = Cells(tally.items())
        if any(cell.reason not in REASONS for cell, _ in cells.of(ExcludedCell)):
            raise Contradiction("it excludes a label for an unknown reason")
        report = build_report(study, cells, header.annotators, header.handoff)
    report.warnings += warnings
    report.usage, report.checked_at = header.usage, header.checked_at
    return report


def prove_own_export(file: IO[bytes], number: int | None = None) -> Certificate:
    with _refusing():
        header = _read_header(file)
        check_rounds(header.study)
        keys: set[str] = set()

        def check(record: Task) -> None:
            if record.key in keys:
                raise Contradiction(f"it holds task {record.id} twice")
            keys.add(record.key)
            check_record(header.study, record)

        for record in header.deleted:
            check(record)
        for entry in _entries(file, Entry):
            check(entry.blind_policy.record)
            cross_check(header, entry)
        return prove(header.study, _records(file, header), number)


def estimate_in_own_export(file: IO[bytes]) -> CorpusEstimate | None:
    with _refusing():
        return _read_header(file).estimate


def final_of_own_export(file: IO[bytes], output: IO[bytes], kind: str) -> None:
    with _refusing():
        header = _read_header(file)
        study, form, origins = header.study, final_form(header.study), {t.key: t for t in header.deleted}
        entries = _entries(file, _EntryWithLabels)
        finals = (
            final_of(study, form, x.blind_policy.record, x.data, x.annotations, origins) for x in entries
        )
        write_final(form, finals, output, kind)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Contradiction as clause:
        raise UserError(f"The file contradicts itself: {clause}; {_WAY_OUT}.") from None
    except msgspec.ValidationError as error:
        # A position counts from the start of a block, so it is of no use.
        fault, _, place = str(error).partition(" - at ")
        field = place.strip("`").rpartition(".")[2].partition("[")[0].strip("$")
        raise UserError(f"The file is invalid ({fault}{field and f' in `{field}`'}); {_WAY_OUT}.") from None
    except msgspec.DecodeError, UnicodeError:
        raise
    except LookupError, TypeError, ValueError, AssertionError, ArithmeticError:
        raise UserError(f"The file's records do not fit its study; {_WAY_OUT}.") from None


def _read_header(file: IO[bytes]) -> Header:
    """With its study in today's format. `format` stays the file's."""
    first = next(_entries(file, _First), _First()).blind_policy.header
    # The format is read by itself first, since a later one may have any shape.
    fields = msgspec.json.decode(first, type=dict[str, Raw] | None)
    if not fields or "format" not in fields:
        raise UserError(f"The file's first task does not hold the study; {_WAY_OUT}.")
    stored = msgspec.json.decode(fields["format"], type=int)
    check_format(stored, "The file is")
    if stored < 1:
        raise Contradiction(f"there is no format {stored}")
    header = msgspec.json.decode(first, type=Header)
    header.study = upgrade_study(header.study, stored)
    return header


def _entries[T](file: IO[bytes], shape: type[T]) -> Iterator[T]:
    file.seek(0)
    for block in read_array(file, shape):
        yield from block


def _records(file: IO[bytes], header: Header) -> Iterable[Task]:
    if header.format == 1:
        yield from link_exported_twins(header.study, _named_records(file, header))
    else:
        yield from header.deleted
        yield from (entry.blind_policy.record for entry in _entries(file, _Entry))


def _named_records(file: IO[bytes], header: Header) -> Iterator[Task]:
    """Format 1 names a task's content only in its answer, which the file may withhold. The data is there."""
    study, by_digest = header.study, dict[str, str]()
    for entry in _entries(file, _EntryWithData):
        task = entry.blind_policy.record
        seen = read_task(TaskPayload(entry.id, entry.created_at, entry.data), study, task.listed_at)
        merge(study, task, seen)
        by_digest |= dict.fromkeys(seen.contents[1:], seen.content)
        yield task
    for task in header.deleted:
        digest = name_content_by_its_answer(study, task).content
        task.content = by_digest.get(digest, digest)
        yield task


def _rest_counts_exposed_labels(study: Study, records: Iterable[Task]) -> bool:
    """Without its answer, such a label cannot be taken out of the counts in the header."""
    return any(
        outcome.reason in ("twin_exposed", "preselected")
        and study.periods[label.period].version not in task.answers
        for task in records
        for label, outcome in zip(task.labels, classify(study, task), strict=True)
    )
