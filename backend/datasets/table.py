"""A study run in another tool, as a flat table with one row per label."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from sys import intern
from typing import IO, NamedTuple, cast

from backend.datasets.outside import outside_study
from backend.datasets.rows import read_rows
from backend.datasets.spelling import Spellings, composed, plainly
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
_CONDITIONS = ("blind", "shown", "drawn", "verify", "relabel", "earlier", "second", "excluded")
_FORM = Form((), (Choices(name="label", to_name=""),))


class _Row(NamedTuple):
    condition: str
    human: str
    model: str
    version: str
    repeat: bool = False


def report_table(file: IO[bytes]) -> Report:
    # Most items have one of a few patterns, and each pattern is worked out once.
    patterns: defaultdict[tuple[_Row, ...], Counter[tuple[int, str] | None]] = defaultdict(Counter)
    tally = Tally()
    for labels in _items(file):
        tally[TasksCell(False)] += 1
        for rows, annotators in _by_answer(labels):
            people = patterns[tuple(rows)]
            for place in (None, *enumerate(annotators)):
                people[place] += 1
    if not patterns:
        raise UserError("The table has a header but no rows.")
    study = outside_study({row.version: _FORM for rows in patterns for row in rows})
    for pattern, people in patterns.items():
        outcomes = [*map(_outcome, pattern)]
        count_outcomes(tally, study, outcomes, set(study.versions), people.pop(None))
        for index, annotator, count in ((*place, count) for place, count in people.items() if place):
            count_person(tally, study, outcomes, index, annotator or "(unnamed)", 0, count)
    return build_report(study, Cells(tally.items()))


def _items(file: IO[bytes]) -> Iterator[list[tuple[_Row, str]]]:
    """Each item's rows with their annotators, in the file's order.

    An item's rows may lie anywhere, so all of them are held, as references to the few that differ.
    """
    numbers: dict[str, int] = {}
    known: dict[tuple[str, ...], _Row] = {}
    items, rows, annotators = array("I"), list[_Row](), list[str]()
    spellings = Spellings()
    for line, (item, annotator, *cells) in read_rows(file, COLUMNS, [_VERSION]):
        if (row := known.get(said := tuple(cells))) is None:
            row = known[said] = _read_row(line, spellings, cells)
        if not item:
            raise UserError(f"Line {line}: the item is empty; fill it in on every row.")
        spellings.check(line, "annotator", annotator := intern(composed(annotator)))
        # Letter case can be all that tells two generated ids apart.
        items.append(numbers.setdefault(plainly(item), len(numbers)))
        rows.append(row)
        annotators.append(annotator)
    # Sorting takes as much memory as the items' names did.
    del numbers
    for _, places in groupby(sorted(range(len(items)), key=items.__getitem__), items.__getitem__):
        yield [(rows[place], annotators[place]) for place in places]


def _read_row(line: int, spellings: Spellings, cells: list[str]) -> _Row:
    condition, human, model, version = map(composed, cells)
    condition = condition.lower()
    if condition not in _CONDITIONS:
        raise UserError(f"Line {line}: the condition must be blind or shown, not {condition[:40]!r}.")
    spellings.check(line, "label", human, model)
    spellings.check(line, "version", version)
    return _Row(condition, human, model, version or "model")


def _by_answer(labels: Iterable[tuple[_Row, str]]) -> Iterable[tuple[list[_Row], list[str]]]:
    """One item's rows and their annotators, for each answer. A person's later rows are marked as repeats."""
    groups: dict[tuple[str, str], tuple[list[_Row], list[str]]] = {}
    counted: set[tuple[str, str, str]] = set()
    for row, annotator in labels:
        if (first := (annotator, row.condition, row.version)) in counted:
            row = row._replace(repeat=True)
        elif annotator and row.human and row.model:
            counted.add(first)
        rows, annotators = groups.setdefault((row.version, row.model), ([], []))
        rows.append(row)
        annotators.append(annotator)
    return groups.values()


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
