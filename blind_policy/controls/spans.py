"""`Labels`: spans of a text. The model quotes, and we find the offsets, in code points."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

from msgspec.structs import replace

from blind_policy.content import Data, look_up
from blind_policy.controls import base
from blind_policy.controls.base import Control, Rule, Schema, Tag, Unpredictable, Values
from blind_policy.controls.options import Option, as_tag, index, listing, options_in


class Span(NamedTuple):
    start: float
    end: float
    labels: frozenset[str]
    text: str


class Labelled(Control, frozen=True):
    """A control whose regions each carry labels from a list."""

    options: tuple[Option, ...] = ()
    from_data: str = ""

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        options = tuple(options_in(tag, "label"))
        if not options and not tag.get("value").startswith("$"):
            raise Unpredictable("it has no labels")
        return {"options": options, "from_data": tag.get("value")}

    def for_task(self, data: Data) -> Self:
        if not self.from_data:
            return self
        given = Tag("", {}, as_tag(look_up(data, self.from_data), "label"))
        return replace(self, options=(*self.options, *options_in(given, "label")), from_data="")

    def offers(self) -> object:
        return {option.stored for option in self.options}, self.from_data

    @property
    def may_be_empty(self) -> bool:
        return True

    def labels(self, value: Mapping[str, Any]) -> frozenset[str]:
        return frozenset(
            index(self.options).text((str(name),)) for name in base.as_list(value.get(self.TYPE))
        )

    def check_labels(self, value: Mapping[str, Any]) -> None:
        base.require(self.labels(value) and self.labels(value) <= index(self.options).by_text.keys())


class Spans(Labelled, frozen=True, tag="labels"):
    TYPE: ClassVar[str] = "labels"

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        if target.kind != "text":
            raise Unpredictable("spans are supported only on a Text")
        return super().parse(tag, target)

    def ask(self) -> str:
        labels = " those given with the text" if self.from_data else listing(self.options)
        return f"every span of {self.to_name} to mark, as its exact quote and a label from{labels}"

    def schema(self) -> Schema:
        span = base.object_of(
            {"quote": {"type": "string"}, "label": base.one_of(index(self.options).by_text)}
        )
        return {"type": "array", "items": span}

    def answer(self, reply: Any, texts: Mapping[str, str]) -> Values:
        known, text = index(self.options).by_text, texts[self.to_name]
        base.require(isinstance(reply, list) and all(isinstance(item, dict) for item in reply))
        by_quote: defaultdict[str, list[str]] = defaultdict(list)
        for item in reply:
            base.require(isinstance(item.get("quote"), str) and str(item.get("label")) in known)
            by_quote[" ".join(item["quote"].split())].append(known[str(item["label"])].stored[0])
        placed: list[tuple[int, int, str]] = []
        # Longest first, so that "York" is not marked again inside "New York".
        for quote in sorted(filter(None, by_quote), key=len, reverse=True):
            free = [
                (a, b) for a, b in _occurrences(quote, text) if not any(c < b and a < d for c, d, _ in placed)
            ]
            labels = by_quote[quote]
            placed += [(a, b, labels[min(n, len(labels) - 1)]) for n, (a, b) in enumerate(free)]
        return [
            {"start": a, "end": b, "text": text[a:b], "labels": [label]} for a, b, label in sorted(placed)
        ]

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        for value in values:
            start, end = value.get("start"), value.get("end")
            base.require(type(start) is int and type(end) is int and 0 <= start < end)
            base.require(self.to_name not in texts or value["end"] <= len(texts[self.to_name]))
            self.check_labels(value)

    def read(self, values: Values) -> frozenset[Span]:
        ends = (([base.as_number(v.get(end)) or 0 for end in ("start", "end")], v) for v in values)
        return frozenset(
            Span(start, end, self.labels(v), str(v.get("text") or "")) for (start, end), v in ends
        )

    def same(self, first: frozenset[Span], second: frozenset[Span], rule: Rule) -> bool:
        def match(a: Span, b: Span) -> bool:
            shared = min(a.end, b.end) - max(a.start, b.start)
            longer = max(a.end - a.start, b.end - b.start)
            return a.labels == b.labels and shared >= rule.span_overlap * longer - 1e-9

        return first == second or base.paired(first, second, match)

    def criterion(self, rule: Rule) -> str:
        if rule.span_overlap == 1:
            return "the same spans and labels"
        return f"the same labels, on spans that cover {rule.span_overlap:.0%} of each other"

    def words(self, value: frozenset[Span]) -> str:
        spans = sorted(value, key=lambda span: (span.start, span.end))
        quoted = (
            (span.text or f"{span.start:g}-{span.end:g}", "+".join(sorted(span.labels))) for span in spans
        )
        return ", ".join(f'"{text}" ({labels})' for text, labels in quoted) or "nothing"


def _occurrences(quote: str, text: str) -> list[tuple[int, int]]:
    """Whole words where there are any; scripts without spaces have none. Models do not keep line ends."""
    pattern = r"\s+".join(map(re.escape, quote.split()))
    for candidate in (rf"(?<!\w){pattern}(?!\w)", pattern):
        if found := [match.span() for match in re.finditer(candidate, text)]:
            return found
    return []
