"""What our export adds to each task, and reading such a file back."""

from collections.abc import Iterator
from typing import IO, Any

from msgspec import Struct

from backend.json_array import read_array
from blind_policy.errors import UserError
from blind_policy.ledger import Task
from blind_policy.report import Report, build_report
from blind_policy.report.model import Handoff, Usage
from blind_policy.study import Study
from blind_policy.tally import Cells, Tally, count_task

KEY = "blind_policy"
FORMAT = 1


class Header(Struct):
    """`rest` are the counts that rest on answers which the file may not hold yet.

    `deleted` tasks have no entry.
    """

    format: int
    study: Study
    annotators: dict[str, str]
    handoff: Handoff
    usage: Usage | None
    checked_at: str | None
    rest: list[tuple[tuple[Any, ...], int]]
    deleted: list[Task]


class ExportedLabel(Struct, rename={"kind": "class"}):
    """A relabel's first version keeps its own class, and its final version counts as shown."""

    annotation: int
    annotator: int | None
    kind: str
    reason: str | None
    first_counts_as: str
    final_counts_as: str
    first: list[dict[str, Any]] | None
    final: list[dict[str, Any]]
    agrees: bool | None
    model_version: str | None
    machine: bool
    revoked: bool


class ExportedAnswer(Struct):
    model_version: str
    result: list[dict[str, Any]]
    rationale: str
    confidence: float | None


class Provenance(Struct, omit_defaults=True):
    """`record` is the task as the ledger keeps it. The file's first task also has the `header`."""

    blind: bool
    labels: list[ExportedLabel]
    answers: list[ExportedAnswer]
    record: Task
    header: Header | None = None


class _Stored(Struct, gc=False):
    record: Task
    header: Header | None = None


class _Entry(Struct, gc=False):
    blind_policy: _Stored


class _Versioned(Struct):
    blind_policy: dict[str, Any] = {}


def read_records(file: IO[bytes]) -> tuple[Header, Iterator[Task]]:
    first = next(read_array(file, _Versioned), [])[:1]
    header = first[0].blind_policy.get("header") if first else None
    if not isinstance(header, dict) or not isinstance(header.get("format"), int):
        raise UserError(
            "The file's first task does not hold the study; use an unchanged file from `blind-policy export`."
        )
    if header.get("format") != FORMAT:
        raise UserError(
            f"The file is in format {header.get('format')}, and this release reads {FORMAT}; upgrade "
            "blind-policy."
        )
    file.seek(0)
    entries = (entry.blind_policy for block in read_array(file, _Entry) for entry in block)
    opening = next(entries)
    assert opening.header is not None

    def records(header: Header) -> Iterator[Task]:
        yield from (*header.deleted, opening.record)
        yield from (entry.record for entry in entries)

    return opening.header, records(opening.header)


def report_with_provenance(file: IO[bytes]) -> Report:
    header, records = read_records(file)
    try:
        tally = Tally(dict(header.rest))
        for task in records:
            tally.update(count_task(header.study, task))
        report = build_report(header.study, Cells(tally.items()), header.annotators, header.handoff)
    except LookupError, TypeError, AssertionError, ArithmeticError:
        raise UserError(
            "The file's records do not fit its study; use an unchanged file from `blind-policy export`."
        ) from None
    report.usage, report.checked_at = header.usage, header.checked_at
    return report
