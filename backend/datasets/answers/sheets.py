"""Reads a file of answers row by row. What a row's label means is known only beside its task."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any, NamedTuple

from msgspec import UNSET, Struct, UnsetType

from backend.datasets.labelled_table import read_confidence
from backend.datasets.rows import column_name, header_of, read_rows
from backend.datasets.spelling import plainly
from backend.json_array import read_array
from backend.label_studio.payloads import TaskPayload
from blind_policy.content import Data, as_text
from blind_policy.errors import UserError
from blind_policy.form import Form
from blind_policy.study import Study

_TASK_COLUMNS = ("task", "task_id")
_LABEL_COLUMNS = ("model_label", "label", "prediction", "answer")
_CONFIDENCE_COLUMNS, _RATIONALE_COLUMNS = ("confidence", "score"), ("rationale", "reason")


class Row(Struct, array_like=True):
    """Either `cells`, which are a table's by control, or the `result` of a prediction."""

    cells: dict[str, str] | None
    result: Any
    confidence: float | None
    rationale: str


class Sheet(NamedTuple):
    """`rows` are (place, key, row), where a place is a `unit`'s number. `key_of` gives a task's key."""

    matched_by: str
    unit: str
    key_of: Callable[[TaskPayload], str]
    rows: Iterator[tuple[int, str, Row]]


class Prediction(Struct, gc=False):
    result: Any = UNSET
    score: float | None = None
    model_version: str | None = None
    rationale: str | None = None


class _Entry(Prediction, gc=False):
    """A prediction that names its `task`, or a task with its `predictions`."""

    task: int | float | str | None = None
    id: int | float | str | None = None
    data: dict[str, Any] | None = None
    predictions: list[Prediction | int] | UnsetType = UNSET


def _key(value: object) -> str:
    return " ".join(plainly(as_text(value).strip()).split())


def _by_id(task: TaskPayload) -> str:
    return str(task.id)


def _by_bare_id(task: TaskPayload) -> str:
    if "id" in task.data:
        raise UserError(
            "The column id could be Label Studio's task id or the field id of the tasks' data; match by task "
            "or by data.id."
        )
    return str(task.id)


def _field(name: str, data: Data) -> str:
    return next((_key(value) for field, value in data.items() if column_name(field) == name), "")


def table_sheet(file: IO[bytes], study: Study, form: Form, match: str) -> Sheet:
    """Without `match`, a shown field goes before a column that is merely called id, which may be a count."""
    shown = [column_name(variable[1:]) for variable in study.views[0].variables]
    field = column_name(match.removeprefix("data."))
    keys = [*_TASK_COLUMNS, "id"] if match == "task" else [field] if match else [*_TASK_COLUMNS, *shown, "id"]
    labels = {control.name: [column_name(control.name)] for control in form.controls}
    if len(labels) == 1:
        labels = {
            name: [*dict.fromkeys([_LABEL_COLUMNS[0], *own, *_LABEL_COLUMNS])] for name, own in labels.items()
        }
    header = header_of(file, [keys, *labels.values()])
    key, *columns = (next(name for name in names if name in header) for names in (keys, *labels.values()))
    optional = [
        next((name for name in names if name in header and name not in columns), "\0")
        for names in (_CONFIDENCE_COLUMNS, _RATIONALE_COLUMNS)
    ]

    def rows() -> Iterator[tuple[int, str, Row]]:
        for line, (value, *cells, score, rationale) in read_rows(file, [key, *columns], optional):
            confidence = read_confidence(line, score)
            if confidence is not None and not 0 <= confidence <= 1:
                raise UserError(
                    f"Line {line}: the confidence must be from 0 to 1, or end in %, not {score[:40]!r}."
                )
            yield line, _key(value), Row(dict(zip(labels, cells, strict=True)), None, confidence, rationale)

    if match == "task" or (not match and key in _TASK_COLUMNS):
        return Sheet("task id", "line", _by_id, rows())
    if not match and key not in shown:
        return Sheet("task id", "line", _by_bare_id, rows())
    return Sheet(f"the field {key}", "line", lambda task: _field(key, task.data), rows())


def json_sheet(file: IO[bytes], study: Study, match: str, version: str) -> Sheet:
    """Without `match`, tasks that have data are matched by what they show, since ids differ by project."""
    entries = chain.from_iterable(read_array(file, _Entry))
    first, field = next(entries, None), column_name(match.removeprefix("data."))
    by_content = not match and first is not None and first.data is not None and study.views[0].key(first.data)
    choice = Choice(version)

    def of_data(data: Data) -> str:
        return study.views[0].key(data) if by_content else _field(field, data)

    def rows() -> Iterator[tuple[int, str, Row]]:
        for place, entry in enumerate(chain([first] if first else [], entries), 1):
            if entry.result is UNSET and entry.predictions is UNSET:
                raise UserError(
                    f"Entry {place} has neither a result nor predictions, as Label Studio's JSON has."
                )
            listed = [entry] if entry.predictions is UNSET else entry.predictions
            number = entry.task if entry.predictions is UNSET else entry.id
            key = of_data(entry.data or {}) if by_content or match not in ("", "task") else _key(number)
            if row := choice.among(listed):
                yield place, key, row
        choice.require_one()

    if by_content or match not in ("", "task"):
        matched_by = "what the tasks show" if by_content else f"the field {field}"
        return Sheet(matched_by, "entry", lambda task: of_data(task.data), rows())
    return Sheet("task id", "entry", _by_id, rows())


class Choice:
    """Picks the predictions of one model version, which has to be named if there are several."""

    def __init__(self, version: str) -> None:
        self._version, self._seen = version, set[str]()

    def among(self, predictions: list[Any]) -> Row | None:
        if any(isinstance(prediction, int) for prediction in predictions):
            raise UserError(
                "The file gives its predictions only as ids; take the project's own predictions instead."
            )
        self._seen.update(prediction.model_version or "" for prediction in predictions)
        wanted = [p for p in predictions if not self._version or p.model_version == self._version]
        return (
            Row(None, p.result, p.score, getattr(p, "rationale", "") or "")
            if wanted and (p := wanted[-1])
            else None
        )

    def require_one(self) -> None:
        names = re.sub(r"\s+", " ", ", ".join(repr(name[:60]) for name in sorted(self._seen)[:10]))
        if self._version and self._version not in self._seen:
            raise UserError(
                f"No prediction has the model version {self._version[:60]!r} ({names or 'there is none'})."
            )
        if not self._version and len(self._seen) > 1:
            raise UserError(f"The predictions are of several model versions ({names}); name the one to take.")
