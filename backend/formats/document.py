"""What is said, apart from how it is laid out. Every string in here is plain text."""

from collections.abc import Sequence
from typing import NamedTuple


class Bar(NamedTuple):
    """An estimate with its interval, each as a fraction of the axis. Only HTML draws it."""

    value: float
    low: float
    high: float
    series: str
    zero: float | None = None


class Value(NamedTuple):
    text: str
    bar: Bar | None = None


class Table(NamedTuple):
    """The cells of one with `prose` are too long to stand side by side in a terminal."""

    header: list[str]
    rows: list[list[Value]]
    prose: bool = False


class Lines(NamedTuple):
    """Text whose line breaks matter, as in a diff."""

    lines: list[str]


Blocks = list[str | Table | Lines]


class Figure(NamedTuple):
    """One headline number."""

    name: str
    value: str
    detail: str
    bar: Bar | None = None


class Section(NamedTuple):
    title: str
    blocks: Sequence[str | Table | Lines]


class Document(NamedTuple):
    title: str
    subtitle: str
    lead: str
    warnings: list[str]
    figures: list[Figure]
    sections: list[Section]


def table(header: list[str], *rows: Sequence[str | Value]) -> Table:
    return Table(header, [[Value(cell) if isinstance(cell, str) else cell for cell in row] for row in rows])
