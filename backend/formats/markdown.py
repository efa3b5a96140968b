"""A document as Markdown. For the report, that is a dataset card."""

from backend.formats.document import Document, Lines, Table, table
from blind_policy.content import literal


def render(document: Document) -> str:
    parts = [f"# {literal(document.title)}", literal(document.subtitle), f"**{literal(document.lead)}**"]
    parts += [f"> Warning: {literal(warning)}" for warning in document.warnings]
    if document.figures:
        rows = ([figure.name, figure.value, figure.detail] for figure in document.figures)
        parts.append(_table(table(["Figure", "Value", "Detail"], *rows)))
    for section in document.sections:
        parts.append(f"## {literal(section.title)}")
        parts += map(_block, section.blocks)
    return "\n\n".join(parts) + "\n"


def _block(block: str | Table | Lines) -> str:
    if isinstance(block, Lines):
        # Unlike a fence, an indent cannot be closed from inside.
        return "\n".join(f"    {part}" for line in block.lines for part in line.splitlines() or [""])
    return _table(block) if isinstance(block, Table) else literal(block)


def _table(block: Table) -> str:
    rows = [[*map(literal, block.header)], ["---"] * len(block.header)]
    rows += [[literal(cell.text) for cell in row] for row in block.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
