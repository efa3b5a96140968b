"""`Relations`: labelled arrows between regions. A value holds the values of the regions at its two ends."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from blind_policy.controls import base
from blind_policy.controls.base import Rule, Schema, Values
from blind_policy.controls.on_regions import OnRegions
from blind_policy.controls.options import Option, index, listing
from blind_policy.controls.quotes import HOW_TO_QUOTE, QUOTE
from blind_policy.controls.regions import Mark

RELATIONS = "Relations"
"""The control's name, since Label Studio's results do not name it."""
ENDS = ("from", "to")


class Arrow(NamedTuple):
    start: Mark
    end: Mark
    labels: frozenset[str]


class Relations(OnRegions, frozen=True, kw_only=True, tag="relation"):
    TYPE: ClassVar[str] = "relation"

    options: tuple[Option, ...] = ()

    def offers(self) -> object:
        return {option.stored for option in self.options}, super().offers()

    def ask(self) -> str:
        return (
            f"every relation from one span that you marked to another, each span with {HOW_TO_QUOTE}, "
            f"and a label from{listing(self.options)}"
        )

    def schema(self) -> Schema:
        ends = dict.fromkeys(ENDS, base.object_of(QUOTE))
        return {
            "type": "array",
            "items": base.object_of(ends | {"label": base.one_of(index(self.options).by_text)}),
        }

    def answer_about(self, reply: Any, texts: Mapping[str, str], marked: Values) -> Values:
        base.require(isinstance(reply, list) and all(isinstance(item, dict) for item in reply))
        starts, ends = (self.spans.find([item.get(end) for item in reply], texts, marked) for end in ENDS)
        # The editor keeps one arrow for a pair of regions, with any number of labels.
        arrows: dict[tuple[Any, Any], dict[str, Any]] = {}
        for item, start, end in zip(reply, starts, ends, strict=True):
            new = {"from": start, "to": end, "direction": "right", "labels": []}
            arrow = arrows.setdefault((self.regions.place(start), self.regions.place(end)), new)
            arrow["labels"] = sorted({*arrow["labels"], str(item.get("label"))})
        return list(arrows.values())

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        for value in values:
            base.require(value.get("direction") in ("right", "left", "bi"))
            base.require({*map(str, base.as_list(value.get("labels")))} <= index(self.options).by_text.keys())

    def about(self, values: Values, marked: Values) -> Values:
        base.require(all(value.get(end) in marked for value in values for end in ENDS))
        return values

    def read(self, values: Values) -> frozenset[Arrow]:
        arrows = set()
        for value in (value for value in values if all(isinstance(value.get(end), dict) for end in ENDS)):
            start, end = (self.mark(value[end]) for end in ENDS)
            labels = frozenset(map(str, base.as_list(value.get("labels"))))
            if value.get("direction") != "left":
                arrows.add(Arrow(start, end, labels))
            if value.get("direction") in ("left", "bi"):
                arrows.add(Arrow(end, start, labels))
        return frozenset(arrows)

    def same(self, first: frozenset[Arrow], second: frozenset[Arrow], rule: Rule) -> bool:
        def match(a: Arrow, b: Arrow) -> bool:
            same = self.regions.same_place
            return a.labels == b.labels and same(a.start, b.start, rule) and same(a.end, b.end, rule)

        return base.paired(first, second, match)

    def criterion(self, rule: Rule) -> str:
        return "the same relations, in the same direction"

    def words(self, value: frozenset[Arrow]) -> str:
        name = self.regions.name_of
        said = (f"{name(a.start)} {'+'.join(sorted(a.labels)) or 'to'} {name(a.end)}" for a in value)
        return ", ".join(sorted(said)) or "nothing"
