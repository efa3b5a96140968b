"""What the controls share that mark labelled regions: spans, segments, shapes and masks."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from blind_policy.content import Data, look_up
from blind_policy.controls import base
from blind_policy.controls.base import Control, Rule, Tag, Unpredictable, Values
from blind_policy.controls.options import Option, as_tag, index, options_in


class Mark(NamedTuple):
    place: Any
    labels: frozenset[str]
    text: str


class Regions(Control, frozen=True):
    """A kind says what a region's `place` is, and when two places are `close`.

    `stored_as` is the type of its results, for a kind that serves several tags.
    """

    options: tuple[Option, ...] = ()
    from_data: str = ""
    stored_as: str = ""

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        options = tuple(options_in(tag, "label"))
        if tag.kind.endswith("labels") and not options and not tag.get("value").startswith("$"):
            raise Unpredictable("it has no labels")
        return {"options": options, "from_data": tag.get("value")} | cls.storing(tag.kind)

    @classmethod
    def storing(cls, result_type: str) -> dict[str, Any]:
        return {} if result_type == cls.TYPE else {"stored_as": result_type}

    @property
    def result_type(self) -> str:
        return self.stored_as or self.TYPE

    @property
    def labels_key(self) -> str:
        return kind if (kind := self.result_type).endswith("labels") else "labels"

    def for_task(self, data: Data) -> Self:
        if not self.from_data:
            return self
        given = Tag("", {}, as_tag(look_up(data, self.from_data), "label"))
        return replace(self, options=(*self.options, *options_in(given, "label")), from_data="")

    def offers(self) -> object:
        return {option.stored for option in self.options}, self.from_data, self.stored_as

    @property
    def may_be_empty(self) -> bool:
        return True

    def labels(self, value: Mapping[str, Any]) -> frozenset[str]:
        names = frozenset(map(str, base.as_list(value.get(self.labels_key))))
        return frozenset(index(self.options).text((name,)) for name in names) if self.options else names

    def close(self, first: Any, second: Any, rule: Rule) -> bool:
        raise NotImplementedError

    def is_drawable(self, value: Mapping[str, Any], texts: Mapping[str, str]) -> bool:
        return self.place(value) is not None

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        for value in values:
            base.require(self.is_drawable(value, texts))
            if self.options or self.result_type.endswith("labels"):
                base.require(self.labels(value) and self.labels(value) <= index(self.options).by_text.keys())

    def mark(self, value: Mapping[str, Any]) -> Mark:
        text = value.get("text")
        return Mark(self.place(value), self.labels(value), text if isinstance(text, str) else "")

    def read(self, values: Values) -> frozenset[Mark]:
        return frozenset(map(self.mark, values))

    def same_place(self, first: Mark, second: Mark, rule: Rule) -> bool:
        if first.place is None or second.place is None:
            return False
        return bool(first.place == second.place) or self.close(first.place, second.place, rule)

    def same(self, first: frozenset[Mark], second: frozenset[Mark], rule: Rule) -> bool:
        def match(a: Mark, b: Mark) -> bool:
            return a.labels == b.labels and self.same_place(a, b, rule)

        return (first == second and all(mark.place for mark in first)) or base.paired(first, second, match)

    def criterion(self, rule: Rule) -> str:
        return f"the same labels, on regions that cover {rule.box_overlap:.0%} of each other"

    def name_of(self, mark: Mark) -> str:
        """One region, in words."""
        return "+".join(sorted(mark.labels)) or "region"

    def words(self, value: frozenset[Mark]) -> str:
        counts = Counter(map(self.name_of, value))
        return ", ".join(f"{count} {label}" for label, count in sorted(counts.items())) or "nothing"


def covers(shared: float, first: float, second: float, share: float) -> bool:
    """Whether what two regions of these sizes have in common is that share of each."""
    return shared > 0 and shared >= share * max(first, second) * (1 - 1e-9)


def numbers(value: Mapping[str, Any], *names: str) -> tuple[float, ...] | None:
    found = [number for name in names if (number := base.as_number(value.get(name))) is not None]
    return tuple(found) if len(found) == len(names) else None


Stretches = tuple[tuple[float, float], ...]


def stretches_cover(first: Stretches, second: Stretches, share: float) -> bool:
    """Each side is in order, and does not overlap itself."""
    shared, a, b = 0.0, 0, 0
    while a < len(first) and b < len(second):
        shared += max(0, min(first[a][1], second[b][1]) - max(first[a][0], second[b][0]))
        a, b = (a + 1, b) if first[a][1] < second[b][1] else (a, b + 1)
    sizes = [sum(end - start for start, end in side) for side in (first, second)]
    return covers(shared, sizes[0], sizes[1], share)
