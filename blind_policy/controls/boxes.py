"""`RectangleLabels`: boxes from a team's own detector. Language models are not asked for them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from blind_policy.controls.base import Rule, Tag, Values, as_number, paired, require
from blind_policy.controls.spans import Labelled

_MEASURES = ("x", "y", "width", "height")
_DEGREES = 10


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    rotation: float
    labels: frozenset[str]


class Boxes(Labelled, frozen=True, tag="rectanglelabels"):
    TYPE: ClassVar[str] = "rectanglelabels"

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        return super().parse(tag, target) | {"askable": False}

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        for value in values:
            require(all(as_number(value.get(name)) is not None for name in _MEASURES))
            require(value["width"] > 0 and value["height"] > 0)
            self.check_labels(value)

    def read(self, values: Values) -> frozenset[Box]:
        return frozenset(
            Box._make([*(as_number(v.get(name)) or 0 for name in (*_MEASURES, "rotation")), self.labels(v)])
            for v in values
        )

    def same(self, first: frozenset[Box], second: frozenset[Box], rule: Rule) -> bool:
        def match(a: Box, b: Box) -> bool:
            wide = max(0, min(a.x + a.width, b.x + b.width) - max(a.x, b.x))
            high = max(0, min(a.y + a.height, b.y + b.height) - max(a.y, b.y))
            larger = max(a.width * a.height, b.width * b.height)
            turned = abs((a.rotation - b.rotation + 180) % 360 - 180) > _DEGREES
            return a.labels == b.labels and not turned and wide * high >= rule.box_overlap * larger - 1e-6

        return paired(first, second, match)

    def criterion(self, rule: Rule) -> str:
        return f"the same labels, on boxes that cover {rule.box_overlap:.0%} of each other"

    def words(self, value: frozenset[Box]) -> str:
        counts = Counter("+".join(sorted(box.labels)) for box in value)
        return ", ".join(f"{count} {label}" for label, count in sorted(counts.items())) or "nothing"
