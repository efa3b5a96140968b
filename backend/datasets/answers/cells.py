"""Turns a row into an answer for its task, checked as any model's is."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from backend.datasets.answers.sheets import Row
from backend.datasets.spelling import loosely
from backend.label_studio.payloads import TaskPayload
from backend.suggesters import NoAnswer, prompt
from backend.suggesters.prediction import read_prediction, texts_of
from blind_policy.controls.base import Control, Invalid, as_list
from blind_policy.controls.choices import Choices
from blind_policy.controls.options import Option
from blind_policy.form import Form
from blind_policy.ledger import Answer


def answer_of(row: Row, form: Form, task: TaskPayload, label_config: str) -> Answer | None:
    """None if the label config allows no such label."""
    try:
        if row.cells is None:
            prediction = {"result": row.result, "score": row.confidence, "rationale": row.rationale}
            return read_prediction(form, task, prediction, label_config)
        own = form.for_task(task.data)
        reply = {
            field: _typed(control, row.cells[control.name]) for field, control in prompt.fields(own).items()
        }
        result = prompt.result_of(own, reply, texts_of(own, task))
        return Answer(result, prompt.short(row.rationale), row.confidence)
    except NoAnswer, Invalid, KeyError, NotImplementedError:
        return None


def _typed(control: Control, cell: str) -> Any:
    """As a language model would have given it. A control that is hidden may hold anything."""
    if isinstance(control, Choices):
        known = _spellings(control.options)
        whole = not control.multiple or loosely(cell) in known
        names = [cell] if whole else _json(cell) if cell.startswith("[") else re.split(r"\s*[,;|]\s*", cell)
        found = [known.get(name) or known.get(loosely(name), name) for name in map(str, names or []) if name]
        return found if control.multiple else next(iter(found), None)
    if control.skippable and not cell:
        return None
    kind = as_list(control.schema()["type"])[0]
    if kind in ("integer", "number"):
        return _json(cell.replace(",", "."))
    return _json(cell or "[]") if kind != "string" else cell.lower() if "enum" in control.schema() else cell


def _json(cell: str) -> Any:
    try:
        return msgspec.json.decode(cell)
    except msgspec.DecodeError, RecursionError:
        return None if not cell.startswith("[") else [cell]


@lru_cache(maxsize=256)
def _spellings(options: tuple[Option, ...]) -> dict[str, str]:
    """Each option's text, by the ways of writing it that can mean no other."""
    names = [(name, o.text) for o in options for name in (" > ".join(o.stored), o.text)]
    loose: dict[str, set[str]] = {}
    for name, text in names:
        loose.setdefault(loosely(name), set()).add(text)
    return {name: min(texts) for name, texts in loose.items() if len(texts) == 1} | dict(names)
