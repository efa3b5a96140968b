"""`Labels` on a `Text`. The model quotes, and we find the offsets, in code points."""

from collections.abc import Mapping
from typing import Any, ClassVar

from blind_policy.controls import base
from blind_policy.controls.base import Rule, Schema, Values
from blind_policy.controls.options import index, listing
from blind_policy.controls.quotes import HOW_TO_QUOTE, QUOTE, Extent, Finder, Quote, choose
from blind_policy.controls.regions import Mark, Regions, covers


class Spans(Regions, frozen=True, tag="labels"):
    TYPE: ClassVar[str] = "labels"
    ON: ClassVar[tuple[str, ...]] = ("text",)

    def ask(self) -> str:
        labels = " those given with the text" if self.from_data else listing(self.options)
        return (
            f"every span of {self.to_name} to mark, in order and once for each time that it is to be marked, "
            f"with {HOW_TO_QUOTE}, and a label from{labels}"
        )

    def schema(self) -> Schema:
        span = base.object_of(QUOTE | {"label": base.one_of(index(self.options).by_text)})
        return {"type": "array", "items": span}

    def value_at(self, text: str, start: int, end: int) -> dict[str, Any] | None:
        """That stretch of the displayed text as the editor stores it, or None if it cannot be marked."""
        return {"start": start, "end": end}

    def _markable(self, finder: Finder, text: str, item: Any) -> dict[Extent, int]:
        found = finder.occurrences(Quote.of(item))
        markable = {extent: fit for extent, fit in found.items() if self.value_at(text, *extent)}
        base.require(markable)
        return markable

    def answer(self, reply: Any, texts: Mapping[str, str]) -> Values:
        """A quote that is not in the text spoils the answer, since the rest is not what the model said."""
        known, text = index(self.options).by_text, texts[self.to_name]
        base.require(isinstance(reply, list))
        finder = Finder(text)
        candidates = [self._markable(finder, text, item) for item in reply]
        quoted = {extent for found in candidates for extent in found}
        placed: set[tuple[Extent, str]] = set()
        after = 0
        for item, found in zip(reply, candidates, strict=True):
            base.require(str(item.get("label")) in known)
            taken, best = {extent for extent, _ in placed}, max(found.values())
            # The same words before it again are the same span again, and not the next one.
            free = {extent: fit for extent, fit in found.items() if extent not in taken and fit == best}
            extent = choose(free or found, after, quoted)
            placed.add((extent, known[str(item["label"])].stored[0]))
            after = extent[1]
        return [
            {**(self.value_at(text, start, end) or {}), "text": text[start:end], self.labels_key: [label]}
            for (start, end), label in sorted(placed)
        ]

    def find(self, items: list[Any], texts: Mapping[str, str], marked: Values) -> Values:
        """For each quote, the one of the `marked` spans that it means."""
        text, by_place = texts[self.to_name], {self.place(value): value for value in marked}
        finder, meant = Finder(text), []
        for item in items:
            fits = self._markable(finder, text, item)
            spans = {
                e: span for e in fits if (span := by_place.get(self.place(self.value_at(text, *e) or {})))
            }
            base.require(spans)
            meant.append(spans[max(spans, key=fits.__getitem__)])
        return meant

    def place(self, value: Mapping[str, Any]) -> Any:
        return base.as_number(value.get("start")) or 0, base.as_number(value.get("end")) or 0

    def is_drawable(self, value: Mapping[str, Any], texts: Mapping[str, str]) -> bool:
        start, end = value.get("start"), value.get("end")
        in_order = type(start) is int and type(end) is int and 0 <= start < end
        return in_order and (self.to_name not in texts or value["end"] <= len(texts[self.to_name]))

    def close(self, first: Any, second: Any, rule: Rule) -> bool:
        shared = min(first[1], second[1]) - max(first[0], second[0])
        return covers(shared, first[1] - first[0], second[1] - second[0], rule.span_overlap)

    def criterion(self, rule: Rule) -> str:
        if rule.span_overlap == 1:
            return "the same spans and labels"
        return f"the same labels, on spans that cover {rule.span_overlap:.0%} of each other"

    def name_of(self, mark: Mark) -> str:
        return f'"{mark.text or "{:g}-{:g}".format(*mark.place or (0, 0))}"'

    def words(self, value: frozenset[Mark]) -> str:
        marks = sorted(value, key=lambda mark: (mark.place or (), sorted(mark.labels)))
        return ", ".join(f"{self.name_of(m)} ({'+'.join(sorted(m.labels))})" for m in marks) or "nothing"
