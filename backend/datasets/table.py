"""A study run in another tool, as a flat table with one row per label."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import IO, NamedTuple, cast
from unicodedata import normalize

from backend.datasets.outside import outside_study
from backend.datasets.spelling import loosely, plainly
from blind_policy.cells import Cells, Tally, TasksCell
from blind_policy.classification import Kind, Outcome
from blind_policy.controls.choices import Choices
from blind_policy.errors import UserError
from blind_policy.form import Form, Region, Result
from blind_policy.ledger import Answer
from blind_policy.report import Report, build_report
from blind_policy.tally import count_outcomes, count_person

COLUMNS = ("item", "annotator", "condition", "human_label", "model_label")
_VERSION = "model_version"
_CONDITIONS = ("blind", "shown", "drawn", "verify", "relabel", "excluded")
_HEADER_WITHIN = 50
_FORM = Form((), (Choices(name="label", to_name=""),))


class _Row(NamedTuple):
    condition: str
    human: str
    model: str
    version: str
    repeat: bool


def report_table(file: IO[bytes]) -> Report:
    items: defaultdict[str, dict[tuple[str, str, str, int], _Row]] = defaultdict(dict)
    spellings: dict[tuple[str, str], tuple[str, int]] = {}
    for line, (item, annotator, condition, human, model, version) in _rows(file):
        condition = condition.lower()
        if condition not in _CONDITIONS:
            raise UserError(f"Line {line}: the condition must be blind or shown, not {condition[:40]!r}.")
        if not item:
            raise UserError(f"Line {line}: the item is empty; fill it in on every row.")
        annotator, version = normalize("NFC", annotator), normalize("NFC", version)
        for what, name in (
            ("label", human),
            ("label", model),
            ("annotator", annotator),
            ("version", version),
        ):
            first, at = spellings.setdefault((what, loosely(name)), (name, line))
            if first != name:
                raise UserError(
                    f"Line {line} has the {what} {name[:40]!r} and line {at} has {first[:40]!r}, which "
                    f"differ only in letter case or form; spell them alike if they are one {what}, or "
                    "rename one."
                )
        # Letter case can be all that tells two generated ids apart.
        item = plainly(item)
        version = version or "model"
        repeat = bool(annotator) and (annotator, condition, version, 0) in items[item]
        place = line if repeat or not annotator or not (human and model) else 0
        items[item][annotator, condition, version, place] = _Row(condition, human, model, version, repeat)
    if not items:
        raise UserError("The table has a header but no rows.")

    # Most items have one of a few patterns, and each pattern is worked out once.
    patterns: defaultdict[tuple[_Row, ...], Counter[tuple[int, str] | None]] = defaultdict(Counter)
    for labels in items.values():
        by_answer: defaultdict[tuple[str, str], list[tuple[_Row, str]]] = defaultdict(list)
        for (annotator, *_), row in labels.items():
            by_answer[row.version, row.model].append((row, annotator))
        for rows in by_answer.values():
            people = patterns[tuple(row for row, _ in rows)]
            people.update([None, *enumerate(annotator for _, annotator in rows)])
    study = outside_study({row.version: _FORM for rows in patterns for row in rows})
    tally = Tally({TasksCell(False): len(items)})
    for pattern, people in patterns.items():
        outcomes = [*map(_outcome, pattern)]
        count_outcomes(tally, study, outcomes, set(study.versions), people.pop(None))
        for index, annotator, count in ((*place, count) for place, count in people.items() if place):
            count_person(tally, study, outcomes, index, annotator or "(unnamed)", 0, count)
    return build_report(study, Cells(tally.items()))


def _outcome(row: _Row) -> Outcome:
    reasons = {
        "marked_excluded": row.condition == "excluded",
        "no_human_label": not row.human,
        "no_model_answer": not row.model,
        "repeat_label": row.repeat,
    }
    if reason := next((reason for reason, applies in reasons.items() if applies), None):
        return Outcome("excluded", reason)
    if row.condition == "relabel":
        return Outcome(
            "relabel", version=row.version, reaction="switched" if row.human == row.model else "changed"
        )
    answer = Answer(_result(row.model), "", None)
    return Outcome(
        cast(Kind, row.condition), "", row.version, _result(row.human), answer, row.human == row.model
    )


def _result(label: str) -> Result:
    return (Region("label", {"choices": [label]}),)


def _rows(file: IO[bytes]) -> Iterator[tuple[int, list[str]]]:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    skipped, delimiter, header = _find_header(text)
    if twice := [name for name in (*COLUMNS, _VERSION) if header.count(name) > 1]:
        raise UserError(f"The header has the column {twice[0]} twice; remove one.")
    places = [header.index(name) if name in header else None for name in (*COLUMNS, _VERSION)]
    needed = max(place for place in places[: len(COLUMNS)] if place is not None) + 1
    csv.field_size_limit(1 << 26)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            line = skipped + reader.line_num
            if not "".join(cells).strip() or _names(cells[:needed]) == header[:needed]:
                continue
            if len(cells) < needed or "".join(cells[len(header) :]).strip():
                raise UserError(
                    f"Line {line} has {len(cells)} cells where the header has {len(header)}; the file may be "
                    "truncated, or a cell may need quotes."
                )
            yield (
                line,
                ["" if place is None or place >= len(cells) else cells[place].strip() for place in places],
            )
    except csv.Error as error:
        raise UserError(
            f"Line {skipped + reader.line_num} is not valid CSV ({error}); check its quotes."
        ) from None


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]


def _find_header(text: IO[str]) -> tuple[int, str, list[str]]:
    """The header's line number, its separator and its names. A title may stand above it."""
    best: list[str] = []
    for number, line in enumerate(islice(iter(lambda: text.readline(100_000), ""), _HEADER_WITHIN), 1):
        for delimiter in ",;\t|":
            names = _names(
                next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])
            )
            if set(COLUMNS) <= set(names):
                return number, delimiter, names
            best = max(best, names, key=lambda found: len({*COLUMNS, "annotation_id"}.intersection(found)))
    if "annotation_id" in best and "condition" not in best:
        raise UserError(
            "This is Label Studio's CSV export, which drops every trace of a suggestion; export the "
            "project as JSON instead."
        )
    missing = ", ".join(name for name in COLUMNS if name not in best)
    raise UserError(f"A table needs the columns {', '.join(COLUMNS)}; this one lacks {missing}.")
