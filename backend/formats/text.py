"""A document for a terminal."""

import textwrap

from backend.formats.document import Document, Table

_WIDTH = 110


def printable(text: str) -> str:
    """Titles and labels are other people's text, and a terminal would obey control characters in them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def render(document: Document) -> str:
    lines = [*_wrap(document.title), *_wrap(document.subtitle), "", *_wrap(document.lead)]
    for warning in document.warnings:
        lines += _wrap(f"Warning: {warning}")
    if document.figures:
        lines += ["", *(f"  {f.name:<17}{f.value:<14}{printable(f.detail)}" for f in document.figures)]
    for section in document.sections:
        lines += ["", section.title]
        for number, block in enumerate(section.blocks):
            lines += ["", *_table(block)][not number :] if isinstance(block, Table) else _wrap(block, "  ")
    return "\n".join(lines) + "\n"


def _wrap(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text), _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _table(table: Table) -> list[str]:
    rows = [
        [*map(printable, row)] for row in (table.header, *([cell.text for cell in row] for row in table.rows))
    ]
    widths = [min(max(map(len, column)), 45) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
