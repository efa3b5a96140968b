"""A document as Markdown. For the report, that is a dataset card."""

from backend.formats.document import Document, Table, table
from blind_policy.content import literal


def render(document: Document) -> str:
    parts = [f"# {literal(document.title)}", literal(document.subtitle), f"**{literal(document.lead)}**"]
    parts += [f"> Warning: {literal(warning)}" for warning in document.warnings]
    if document.figures:
        rows = ([figure.name, figure.value, figure.detail] for figure in document.figures)
        parts.append(_table(table(["Figure", "Value", "Detail"], *rows)))
    for section in document.sections:
        parts.append(f"## {section.title}")
        parts += [_table(block) if isinstance(block, Table) else literal(block) for block in section.blocks]
    return "\n\n".join(parts) + "\n"


def _table(block: Table) -> str:
    rows = [[*map(literal, block.header)], ["---"] * len(block.header)]
    rows += [[literal(cell.text) for cell in row] for row in block.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
