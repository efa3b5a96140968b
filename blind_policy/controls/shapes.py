"""Polygons, ellipses, key points and plain rectangles on an `Image`, from a team's own model."""

from collections.abc import Mapping
from itertools import batched, pairwise
from math import cos, dist, sin, tau
from typing import Any, ClassVar, NamedTuple

from blind_policy.controls.base import Rule, as_list, as_number
from blind_policy.controls.boxes import turned_alike
from blind_policy.controls.regions import Regions, covers, numbers

Point = tuple[float, ...]

_ROWS = 64
_CORNERS = 32
_POINT_PERCENT = 2


class Shape(NamedTuple):
    outline: tuple[Point, ...]
    rotation: float
    item: float

    def row(self, y: float) -> list[tuple[float, ...]]:
        """The stretches of the line at that height that lie inside."""
        edges = pairwise((*self.outline, self.outline[0]))
        crossings = (
            a[0] + (y - a[1]) * (b[0] - a[0]) / (b[1] - a[1]) for a, b in edges if (a[1] > y) != (b[1] > y)
        )
        return list(batched(sorted(crossings), 2, strict=True))


class Shapes(Regions, frozen=True, tag="shapes"):
    """A tool without labels of its own, as `Rectangle` is, shares each region with a `Labels`."""

    TYPE: ClassVar[str] = "polygonlabels"
    ALSO: ClassVar[tuple[str, ...]] = (
        "polygon", "ellipse", "ellipselabels", "keypoint", "keypointlabels", "rectangle", "labels",
    )  # fmt: skip
    ON: ClassVar[tuple[str, ...]] = ("image",)
    DRAWN: ClassVar[bool] = True

    def place(self, value: Mapping[str, Any]) -> Shape | None:
        rotation, item = (as_number(value.get(name)) or 0 for name in ("rotation", "item_index"))
        return Shape(outline, rotation, item) if (outline := _outline(value)) else None

    def close(self, first: Shape, second: Shape, rule: Rule) -> bool:
        if first.item != second.item or not turned_alike(first.rotation, second.rotation):
            return False
        if len(first.outline) == len(second.outline) == 1:
            return dist(first.outline[0], second.outline[0]) <= _POINT_PERCENT
        heights = [[point[1] for point in shape.outline] for shape in (first, second)]
        if max(map(min, heights)) >= min(map(max, heights)):
            return False
        top, bottom = min(map(min, heights)), max(map(max, heights))
        shared, sizes = 0.0, [0.0, 0.0]
        for step in range(_ROWS):
            rows = [shape.row(top + (bottom - top) * (step + 0.5) / _ROWS) for shape in (first, second)]
            shared += sum(max(0, min(a[1], b[1]) - max(a[0], b[0])) for a in rows[0] for b in rows[1])
            sizes = [size + sum(b - a for a, b in row) for size, row in zip(sizes, rows, strict=True)]
        return covers(shared, sizes[0], sizes[1], rule.box_overlap)

    def criterion(self, rule: Rule) -> str:
        if self.result_type.startswith("keypoint"):
            return f"the same labels, on points at most {_POINT_PERCENT}% of the image apart"
        return super().criterion(rule)


def _outline(value: Mapping[str, Any]) -> tuple[Point, ...]:
    if "points" in value:
        given = (dict(zip("xy", as_list(point), strict=False)) for point in as_list(value["points"]))
        points = [numbers(point, "x", "y") for point in given]
        return tuple(filter(None, points)) if len(points) > 2 and all(points) else ()
    if ellipse := numbers(value, "x", "y", "radiusX", "radiusY"):
        x, y, wide, high = ellipse
        return tuple(
            (x + wide * cos(tau * n / _CORNERS), y + high * sin(tau * n / _CORNERS)) for n in range(_CORNERS)
        )
    if box := numbers(value, "x", "y", "width", "height"):
        x, y, wide, high = box
        return (x, y), (x + wide, y), (x + wide, y + high), (x, y + high)
    return (point,) if (point := numbers(value, "x", "y")) else ()
