"""Finds the occurrence that a model meant, from its quote and the words before it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple
from unicodedata import category, normalize

from blind_policy.controls.base import Invalid, Schema, require

Extent = tuple[int, int]

QUOTE: dict[str, Schema] = {"quote": {"type": "string"}, "before": {"type": "string"}}
HOW_TO_QUOTE = "its exact quote and the three words before it (none at the start)"

_PLAIN = {
    mark: plain
    for plain, marks in (
        ("'", "\u2018\u2019\u201a\u201b\u02bc\u2032`\u00b4"),
        ('"', "\u201c\u201d\u201e\u201f\u00ab\u00bb"),
        ("-", "\u2010\u2011\u2012\u2013\u2014\u2212"),
    )
    for mark in marks
}
_CONTEXT = 80


class Quote(NamedTuple):
    """`before` is None where the source gives no context."""

    words: str
    before: str | None

    @classmethod
    def of(cls, item: Any) -> Quote:
        require(isinstance(item, dict) and isinstance(item.get("quote"), str))
        return cls(item["quote"], before if isinstance(before := item.get("before"), str) else None)


class Finder:
    """Models do not keep a text's line ends, invisible marks, kinds of quote or way of writing accents."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._plain = "".join(map(_plain, text))
        self._positions = [at for at, character in enumerate(text) for _ in _plain(character)]

    def occurrences(self, quote: Quote) -> dict[Extent, int]:
        """Each with how well the words before it fit. Raises Invalid if the text does not hold the quote."""
        words = "".join(map(_plain, quote.words)).split()
        require(words)
        pattern = r"\s+".join(map(re.escape, words))
        exact, loose = (
            [found.span() for found in re.finditer(pattern, self._plain, flags)]
            for flags in (0, re.IGNORECASE)
        )
        for found in ([*filter(self._is_whole, exact)], [*filter(self._is_whole, loose)], exact, loose):
            if found:
                return {self._in_text(start, end): self._fit(start, quote) for start, end in found}
        raise Invalid

    def _is_whole(self, extent: Extent) -> bool:
        return not any(
            0 < at < len(self._plain) and all(map(_joins, self._plain[at - 1 : at + 1])) for at in extent
        )

    def _in_text(self, start: int, end: int) -> Extent:
        last = self._positions[end - 1] + 1
        # An accent or a skin tone is drawn as one with the character before it.
        while last < len(self._text) and _is_attached(self._text[last]):
            last += 1
        return self._positions[start], last

    def _fit(self, start: int, quote: Quote) -> int:
        if quote.before is None:
            return 0
        there, given = _letters(self._plain[max(0, start - _CONTEXT) : start]), _letters(quote.before)
        if not given:
            return int(not there)
        # Some models run on into the quote itself.
        forms = {given, given.removesuffix(_letters(quote.words))}
        return max(
            sum(takewhile(bool, map(str.__eq__, there[::-1], form[::-1], strict=False))) for form in forms
        )


def choose(found: dict[Extent, int], after: int, others: Iterable[Extent]) -> Extent:
    """Where the context does not decide, the next in reading order that lies inside no longer quote."""
    outer = list(others)

    def rank(extent: Extent) -> tuple[int, bool, bool, int]:
        inside = any(
            start <= extent[0] and extent[1] <= end for start, end in outer if (start, end) != extent
        )
        return -found[extent], inside, extent[0] < after, extent[0]

    return min(found, key=rank)


@lru_cache(maxsize=8192)
def _plain(character: str) -> str:
    invisible = category(character) == "Cf" or "\ufe00" <= character <= "\ufe0f"
    return "" if invisible else _PLAIN.get(character) or normalize("NFKD", character)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, "".join(map(_plain, text)))).casefold()


def _joins(character: str) -> bool:
    """From Thai on come the scripts that put no spaces between words."""
    return character < "\u0e00" and category(character)[0] in "LMN"


def _is_attached(character: str) -> bool:
    return category(character)[0] == "M" or "\U0001f3fb" <= character <= "\U0001f3ff"
