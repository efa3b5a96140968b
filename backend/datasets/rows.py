"""Reads a CSV file as people save it: with any common separator, empty rows, or a title above the header."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import IO

from blind_policy.errors import UserError

_HEADER_WITHIN = 50
_JSON_START = re.compile(r'\s*(```json|\[\s*($|\{|\])|\{\s*($|"))')


def read_rows(
    file: IO[bytes], columns: Sequence[str], optional: Sequence[str]
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells. An `optional` column that the table lacks is empty."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    skipped, delimiter, header = _find_header(text, [[name] for name in columns])
    if twice := [name for name in (*columns, *optional) if header.count(name) > 1]:
        raise UserError(f"The header has the column {twice[0]} twice; remove one.")
    places = [header.index(name) if name in header else None for name in (*columns, *optional)]
    needed = max(place for place in places[: len(columns)] if place is not None) + 1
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


def header_of(file: IO[bytes], columns: Sequence[Sequence[str]]) -> list[str]:
    """Of a table that has each of the columns under one of its names. The file is left at its start."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    *_, header = _find_header(text, columns)
    text.detach().seek(0)
    return header


@lru_cache(maxsize=1024)
def column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lower())


def _names(cells: list[str]) -> list[str]:
    return [*map(column_name, cells)]


def _find_header(text: IO[str], columns: Sequence[Sequence[str]]) -> tuple[int, str, list[str]]:
    """The header's line number, its separator and its names. A title may stand above it."""
    best: list[str] = []
    json_at = 0
    known = {"annotation_id"}.union(*columns)
    for number, line in enumerate(islice(iter(lambda: text.readline(100_000), ""), _HEADER_WITHIN), 1):
        if not json_at and _JSON_START.match(line):
            json_at = number
        for delimiter in ",;\t|":
            names = _names(
                next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])
            )
            if all(set(spellings) & set(names) for spellings in columns):
                return number, delimiter, names
            best = max(best, names, key=lambda found: len(known.intersection(found)))
    if json_at and not known.intersection(best):
        raise UserError(f"JSON starts on line {json_at}, with other text before it; keep only the JSON.")
    if "annotation_id" in best and "condition" not in best:
        raise UserError(
            "This is Label Studio's CSV export, which drops every trace of a suggestion; export the "
            "project as JSON instead."
        )
    missing = ", ".join(" or ".join(names) for names in columns if not set(names) & set(best))
    needed = ", ".join(names[0] for names in columns)
    raise UserError(f"A table needs the columns {needed}; this one lacks {missing}.")
