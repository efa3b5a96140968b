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
        lines += ["", printable(section.title)]
        for number, block in enumerate(section.blocks):
            if isinstance(block, str):
                lines += _wrap(block, "  ")
            else:
                own = (
                    _table(block) if isinstance(block, Table) else [f"  {printable(x)}" for x in block.lines]
                )
                lines += ["", *own][not number :]
    return "\n".join(lines) + "\n"


def _wrap(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text), _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _table(table: Table) -> list[str]:
    if table.prose:
        cells = (pair for row in table.rows for pair in enumerate(zip(table.header, row, strict=True)))
        return [x for n, (name, cell) in cells for x in _wrap(f"{name}: {cell.text}", "    " if n else "  ")]
    rows = [
        [*map(printable, row)] for row in (table.header, *([cell.text for cell in row] for row in table.rows))
    ]
    widths = [min(max(map(len, column)), 45) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
