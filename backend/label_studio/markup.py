"""Finds where each tag stands in a label config, so that one can be cut out and the rest left as typed."""

import re
from dataclasses import dataclass
from html import unescape

_TOKEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)|<\?.*?(?:\?>|\Z)"
    r"""|<(?P<closes>/?)(?P<kind>[\w:.-]++)(?P<rest>(?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+)>""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""\s([\w:.-]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)')""")


@dataclass(eq=False)
class Element:
    """`kind` and the names of `attributes` are in lower case. `closing` is empty in a tag like `<a/>`."""

    kind: str
    attributes: dict[str, str]
    parent: Element | None
    opening: slice
    closing: slice
    has_children: bool = False


def elements(xml: str) -> list[Element]:
    """Parents come before their children. Whatever is in a comment is no element."""
    found: list[Element] = []
    inside: Element | None = None
    for token in _TOKEN.finditer(xml):
        if token["closes"] and inside:
            inside.closing, inside = slice(*token.span()), inside.parent
        elif token["kind"] and not token["closes"]:
            pairs = _ATTRIBUTE.findall(token["rest"])
            attributes = {name.lower(): unescape(double or single) for name, double, single in pairs}
            end = slice(token.end(), token.end())
            found.append(Element(token["kind"].lower(), attributes, inside, slice(*token.span()), end))
            if inside:
                inside.has_children = True
            if not token["rest"].endswith("/"):
                inside = found[-1]
    return found
