"""A study run in another tool, as a flat table with one row per label."""

from collections import Counter, defaultdict
from typing import IO, NamedTuple, cast
from unicodedata import normalize

from backend.datasets.outside import outside_study
from backend.datasets.rows import read_rows
from backend.datasets.spelling import Spellings, plainly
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
    repeat: bool


def report_table(file: IO[bytes]) -> Report:
    items: defaultdict[str, dict[tuple[str, str, str, int], _Row]] = defaultdict(dict)
    spellings = Spellings()
    for line, (item, annotator, condition, human, model, version) in read_rows(file, COLUMNS, [_VERSION]):
        condition = condition.lower()
        if condition not in _CONDITIONS:
            raise UserError(f"Line {line}: the condition must be blind or shown, not {condition[:40]!r}.")
        if not item:
            raise UserError(f"Line {line}: the item is empty; fill it in on every row.")
        annotator, version = normalize("NFC", annotator), normalize("NFC", version)
        spellings.check(line, "label", human, model)
        spellings.check(line, "annotator", annotator)
        spellings.check(line, "version", version)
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
