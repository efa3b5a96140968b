"""`RectangleLabels`: boxes from a team's own detector. Language models are not asked for them."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from blind_policy.controls.base import Rule, as_number
from blind_policy.controls.regions import Regions, covers, numbers

_MEASURES = ("x", "y", "width", "height")
_DEGREES = 10


class Box(NamedTuple):
    """`item` is the number of its page, where an `Image` has several."""

    x: float
    y: float
    width: float
    height: float
    rotation: float = 0
    item: float = 0

    @classmethod
    def of(cls, value: Mapping[str, Any]) -> Box:
        return cls._make(as_number(value.get(name)) or 0 for name in (*_MEASURES, "rotation", "item_index"))

    @property
    def area(self) -> float:
        return self.width * self.height

    def shared(self, other: Box) -> float:
        wide = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        high = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        alike = self.item == other.item and turned_alike(self.rotation, other.rotation)
        return max(0, wide) * max(0, high) * alike


class Boxes(Regions, frozen=True, tag="rectanglelabels"):
    TYPE: ClassVar[str] = "rectanglelabels"
    DRAWN: ClassVar[bool] = True

    def place(self, value: Mapping[str, Any]) -> Box:
        return Box.of(value)

    def is_drawable(self, value: Mapping[str, Any], texts: Mapping[str, str]) -> bool:
        return numbers(value, *_MEASURES) is not None and value["width"] > 0 and value["height"] > 0

    def close(self, first: Box, second: Box, rule: Rule) -> bool:
        return covers(first.shared(second), first.area, second.area, rule.box_overlap)

    def criterion(self, rule: Rule) -> str:
        return f"the same labels, on boxes that cover {rule.box_overlap:.0%} of each other"


def turned_alike(first: float, second: float) -> bool:
    """A result gives shares of the image's sides, which do not say where a turned shape's corners lie."""
    return abs((first - second + 180) % 360 - 180) <= _DEGREES
