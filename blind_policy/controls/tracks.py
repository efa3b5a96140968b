"""`VideoRectangle`: boxes that move through a video, from a team's own tracker."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from blind_policy.controls.base import Rule, as_list, as_number
from blind_policy.controls.boxes import Box
from blind_policy.controls.regions import Regions, covers, numbers

_SAMPLES = 200


class KeyFrame(NamedTuple):
    """When it is `enabled`, the box goes on to the next key frame, or to the end of the video."""

    frame: float
    enabled: bool
    box: Box


class Track(NamedTuple):
    keys: tuple[KeyFrame, ...]
    last_frame: float

    def box_at(self, frame: float) -> Box:
        number = bisect_right(self.keys, frame, key=lambda key: key.frame) - 1
        key = self.keys[max(number, 0)]
        if number < 0 or not (key.enabled or key.frame == frame):
            return Box(0, 0, 0, 0)
        if number + 1 == len(self.keys):
            return key.box
        following = self.keys[number + 1]
        way = (frame - key.frame) / (following.frame - key.frame)
        return Box._make(a + (b - a) * way for a, b in zip(key.box, following.box, strict=True))


class Tracks(Regions, frozen=True, tag="videorectangle"):
    """The editor stores the labels of the video's `Labels` in this control's results."""

    TYPE: ClassVar[str] = "videorectangle"
    ON: ClassVar[tuple[str, ...]] = ("video",)
    DRAWN: ClassVar[bool] = True

    def place(self, value: Mapping[str, Any]) -> Track | None:
        given = as_list(value.get("sequence"))
        if not given or not all(
            isinstance(k, dict) and numbers(k, "frame", "x", "y", "width", "height") for k in given
        ):
            return None
        keys = sorted(KeyFrame(key["frame"], bool(key.get("enabled")), Box.of(key)) for key in given)
        ends = as_number(value.get("framesCount")) if keys[-1].enabled else None
        return Track(tuple(keys), max(keys[-1].frame, ends or 0))

    def close(self, first: Track, second: Track, rule: Rule) -> bool:
        start = int(min(first.keys[0].frame, second.keys[0].frame))
        end = int(max(first.last_frame, second.last_frame))
        pairs = [
            (first.box_at(n), second.box_at(n)) for n in range(start, end + 1, (end - start) // _SAMPLES + 1)
        ]
        shared = sum(a.shared(b) for a, b in pairs)
        return covers(shared, sum(a.area for a, _ in pairs), sum(b.area for _, b in pairs), rule.box_overlap)

    def criterion(self, rule: Rule) -> str:
        return f"the same labels, on boxes that cover {rule.box_overlap:.0%} of each other over time"
