"""`BrushLabels`: masks from a team's own model, compared by the pixels that they paint."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, ClassVar

from blind_policy.controls.base import Rule, as_number
from blind_policy.controls.regions import Regions, Stretches, stretches_cover


class Masks(Regions, frozen=True, tag="brushlabels"):
    TYPE: ClassVar[str] = "brushlabels"
    ON: ClassVar[tuple[str, ...]] = ("image",)
    DRAWN: ClassVar[bool] = True

    def place(self, value: Mapping[str, Any]) -> tuple[bytes, float] | None:
        try:
            packed = bytes(value["rle"]) if isinstance(value.get("rle"), list) else b""
        except TypeError, ValueError:
            return None
        return (packed, as_number(value.get("item_index")) or 0) if packed else None

    def is_drawable(self, value: Mapping[str, Any], texts: Mapping[str, str]) -> bool:
        return value.get("format") == "rle" and bool((place := self.place(value)) and _painted(place[0]))

    def close(self, first: Any, second: Any, rule: Rule) -> bool:
        return first[1] == second[1] and stretches_cover(
            _painted(first[0]), _painted(second[0]), rule.box_overlap
        )


@lru_cache(maxsize=64)
def _painted(packed: bytes) -> Stretches:
    """The stretches of pixels, row after row, whose alpha is not zero. None if the data is broken."""
    stretches: list[tuple[float, float]] = []
    try:
        for start, end, level in _runs(packed):
            # Each pixel has four channels, and alpha is the last.
            first, last = start // 4, end // 4
            if level and first < last:
                joins = stretches and stretches[-1][1] == first
                stretches.append((stretches.pop()[0] if joins else first, last))
    except ValueError:
        return ()
    return tuple(stretches)


def _runs(packed: bytes) -> Iterator[tuple[int, int, int]]:
    """Label Studio's run-length code. Its SDK decodes it too, but into as many bytes as the data claims."""
    bits, at = f"{int.from_bytes(packed):0{len(packed) * 8}b}", 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        return int(bits[at - count : at], 2)

    total, word, sizes, done = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)], 0
    while done < total:
        repeats, end = take(1), done + 1 + take(sizes[take(2)])
        if repeats:
            yield done, end, take(word)
        else:
            yield from ((position, position + 1, take(word)) for position in range(done, end))
        done = end
