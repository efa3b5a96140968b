"""A table in which people and the model have both labelled every row, for `replay`."""

from math import isfinite
from typing import IO

from backend.datasets.rows import read_rows
from backend.datasets.spelling import Spellings, composed, loosely, plainly
from blind_policy.certification.partial.sheet import Case
from blind_policy.errors import UserError
from blind_policy.words import hash_words

_MOST_ROWS = 500_000
_TOTALS = ("total", "totals", "grand total", "sum")


def read_labelled(file: IO[bytes]) -> tuple[list[Case], list[frozenset[str]]]:
    """The cases, and the classes that people gave them."""
    cases: list[Case] = []
    truths, spellings = [], Spellings()
    for line, cells in read_rows(file, ["human_label", "model_label"], ["confidence", "text"]):
        human, model, confidence, text = map(composed, cells)
        if not human:
            raise UserError(f"Line {line} has no human_label; a replay needs one on every row.")
        if not model and loosely(human) in _TOTALS:
            raise UserError(f"Line {line} is a row of totals; remove it.")
        if len(cases) == _MOST_ROWS:
            raise UserError(
                f"A replay takes at most {_MOST_ROWS:,} rows; give it a random part of the table."
            )
        spellings.check(line, "label", human, model)
        said, text = frozenset(filter(None, [model])), plainly(text)
        cases.append(Case(str(len(cases)), said, read_confidence(line, confidence), hash_words(text), text))
        truths.append(frozenset([human]))
    return cases, truths


def read_confidence(line: int, text: str) -> float | None:
    """Only the order of the confidences matters, so they may be on any scale."""
    if text.lower() in ("", "nan", "na", "n/a", "null", "none"):
        return None
    try:
        value = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
        if isfinite(value):
            return value
    except ValueError:
        pass
    raise UserError(f"Line {line}: the confidence must be a number, not {text[:40]!r}.")
