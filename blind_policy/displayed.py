"""HTML and dialogues as people read them, with the way back to the editor's own offsets."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from html.parser import HTMLParser
from typing import NamedTuple


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_BLOCKS = _names(
    "address article aside blockquote br caption dd details div dl dt fieldset figcaption figure footer form "
    "h1 h2 h3 h4 h5 h6 header hr legend li main nav ol option p pre section summary table textarea tr ul"
)
_VOID = _names("area base br col embed hr img input link meta source track wbr")
_OF_HEAD = _names("base head html link meta noscript script style template title")
_CLOSED_BY_NEXT = _names("dd dt li option p td th tr")
_NOT_IN_PAGE = _names("iframe script template")
_NOT_DRAWN = _NOT_IN_PAGE | {"noscript", "style", "title"}
_CONTENT = _names("data href poster src srcdoc srcset value")
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_SPACE = " \t\n\f"
_PIECE = re.compile(rf"[{_SPACE}]+|[^{_SPACE}]+(?: [^{_SPACE}]+)*")
_GAPS = ("", " ", " | ", "\n")


class Run(NamedTuple):
    """From `start` to `end`, the text is that of the editor's `part`, from its `offset` on."""

    start: int
    end: int
    part: int
    offset: int


class Displayed(str):
    """What lies between the `runs`, such as a speaker's name, cannot be marked.

    `media` is what a page holds beside its words: files, links and drawings. `pictures` are its images.
    """

    runs: tuple[Run, ...] = ()
    media: tuple[str, ...] = ()
    pictures: tuple[str, ...] = ()

    def run_at(self, position: int) -> Run | None:
        number = bisect_right(self.runs, position, key=lambda run: run.start) - 1
        return self.runs[number] if number >= 0 and position < self.runs[number].end else None


def dialogue(turns: Iterable[tuple[str, str]]) -> Displayed:
    lines, runs, length = [], [], 0
    for number, (name, said) in enumerate(turns):
        lines.append(f"\n{name}: {said}")
        length += len(lines[-1])
        runs.append(Run(length - len(said), length, number, 0))
    text = Displayed("".join(lines))
    text.runs = tuple(runs)
    return text


def page(html: str, inline: bool = False) -> Displayed:
    """Unless it is `inline`, the editor shows HTML as a document of its own, whose head has no offsets."""
    reader = _Page(inline)
    reader.feed(re.sub(r"\r\n?", "\n", html))
    reader.close()
    text = Displayed("".join(reader.pieces))
    text.runs, text.media, text.pictures = tuple(reader.runs), tuple(reader.media), tuple(reader.pictures)
    return text


class _Element(NamedTuple):
    name: str
    drawn: bool
    counted: bool


class _Page(HTMLParser):
    """The editor counts the code points of every text node in the body, drawn or not, and one for a <br>."""

    def __init__(self, in_body: bool) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.runs: list[Run] = []
        self.media: list[str] = []
        self.pictures: list[str] = []
        self._in_body, self._starts_verbatim = in_body, False
        self._open, self._names = [_Element("", True, True)], Counter[str]()
        self._length = self._offset = 0
        self._gap = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _CLOSED_BY_NEXT and self._open[-1].name == tag:
            self.handle_endtag(tag)
        given, above = dict(attrs), self._open[-1]
        self._in_body |= tag not in _OF_HEAD and above.drawn
        hidden = tag in _NOT_DRAWN or "hidden" in given or _HIDING.search(given.get("style") or "")
        own = _Element(tag, above.drawn and not hidden, above.counted and tag not in _NOT_IN_PAGE)
        self._offset += tag == "br" and own.counted
        self._starts_verbatim = tag in ("pre", "textarea")
        if own.drawn or tag == "iframe":
            drawing = self._names["svg"] or "background" in (given.get("style") or "")
            self.media += (value for name, value in attrs if value and (drawing or name in _CONTENT))
        if own.drawn and tag == "img":
            self.pictures += filter(None, [given.get("src")])
        if own.drawn:
            self._separate("\n" if tag in _BLOCKS else " | " if tag in ("td", "th") else "")
        if tag not in _VOID:
            self._open.append(own)
            self._names[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        self._starts_verbatim = False
        while self._names[tag]:
            closed = self._open.pop()
            self._names[closed.name] -= 1
            self._separate("\n" if closed.drawn and closed.name in _BLOCKS else "")
            if closed.name == tag:
                break

    def handle_data(self, data: str) -> None:
        element = self._open[-1]
        if self._starts_verbatim:
            data, self._starts_verbatim = data.removeprefix("\n"), False
        if not self._in_body and element.drawn:
            data = data.lstrip(_SPACE)
            self._in_body = bool(data)
        if not (self._in_body and element.counted):
            return
        if element.drawn and (self._names["pre"] or self._names["textarea"]):
            self._write(data, self._offset)
        elif element.drawn:
            for piece in _PIECE.finditer(data):
                if piece[0][0] in _SPACE:
                    self._separate(" ")
                else:
                    self._write(piece[0], self._offset + piece.start())
        self._offset += len(data)

    def _separate(self, gap: str) -> None:
        self._gap = max(self._gap, gap, key=_GAPS.index)

    def _write(self, text: str, offset: int) -> None:
        gap, self._gap = self._gap if self._length else "", ""
        start = self._length + len(gap)
        self._length = start + len(text)
        self.pieces += gap, text
        self.runs.append(Run(start, self._length, 0, offset))
