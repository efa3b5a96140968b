"""`export` as CSV: one row for each label that Label Studio holds."""

import csv
import io
from collections.abc import Iterator
from typing import IO

from backend.datasets.disclosing import Row
from backend.datasets.provenance import describe_label
from backend.datasets.table import COLUMNS
from backend.formats.spreadsheet import as_cell
from blind_policy.classification import is_corrected, is_machine_label
from blind_policy.finishing.resolution import Judged
from blind_policy.form import Form, Result
from blind_policy.ledger import Label
from blind_policy.study import Study

_MORE_COLUMNS = (
    "class",
    "reason",
    "final_label",
    "model_version",
    "rationale",
    "confidence",
    "machine",
    "annotation",
    "final_counts_as",
)


def write_table(study: Study, rows: Iterator[Row], output: IO[bytes]) -> int:
    """Gives the number of rows."""
    version = study.version or next(reversed(study.versions), "")
    form = study.versions[version].form if version else Form((), ())
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    text = io.TextIOWrapper(output, encoding="utf-8-sig", newline="")
    writer, count = csv.writer(text), 0
    writer.writerow([*COLUMNS, *_MORE_COLUMNS, *(f"input.{item.name}" for item in form.inputs)])
    for row in rows:
        inputs = [item.text(item.raw(row.payload.data)) for item in form.inputs]
        for judged in row.labels:
            writer.writerow(map(as_cell, [*_cells(row, form, judged), *inputs]))
        count += len(row.labels)
    text.detach()
    return count


def _cells(row: Row, form: Form, judged: Judged) -> list[object]:
    (task, label, outcome), study = judged, row.study
    described = describe_label(study, judged, row.public)
    handed = task.covered and is_machine_label(task, label)
    version = study.rounds[task.covered - 1].version if handed else outcome.version
    words = (study.versions[version].form if version else form).for_task(row.payload.data).words
    answer = row.public.answers.get(version)
    model = [words(answer.result), answer.rationale, answer.confidence] if answer else [None] * 3
    person, own = _persons_own(label)
    return [
        row.task.id,
        person,
        outcome.kind,
        None if own is None or outcome.reason == "skipped" else words(own),
        model[0],
        described.kind,
        described.reason,
        None if label.last.skipped else words(label.last.result),
        version,
        *model[1:],
        "revoked" if described.revoked else "yes" if described.machine else "",
        label.id,
        described.final_counts_as,
    ]


def _persons_own(label: Label) -> tuple[int | None, Result | None]:
    """Who said what. A label that was made from a prediction is the model's, until a person changes it."""
    if label.made_by == "prediction":
        return (label.last.by, label.last.result) if is_corrected(label) else (None, None)
    return label.annotator, (label.given or label.last).result
