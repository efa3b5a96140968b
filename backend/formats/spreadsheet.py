"""CSV that a spreadsheet shows as written."""

import csv
import io
from collections.abc import Iterator
from typing import Any


def as_cell(value: object) -> object:
    """A leading apostrophe keeps text from being run as a formula. Numbers are left as they are."""
    if not isinstance(value, str) or value.removeprefix("-").replace(".", "", 1).isdecimal():
        return value
    return f"'{value}" if value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else value


def render(data: Any) -> str:
    """One row for each value of the JSON, by its path."""
    output = io.StringIO()
    rows = ((as_cell(path), as_cell(value)) for path, value in _leaves("", data))
    csv.writer(output).writerows([("figure", "value"), *rows])
    return output.getvalue()


def _leaves(path: str, data: Any) -> Iterator[tuple[str, object]]:
    if isinstance(data, dict | list):
        for name, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _leaves(f"{path}.{name}" if path else str(name), value)
    else:
        yield path, data
