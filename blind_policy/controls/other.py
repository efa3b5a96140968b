"""Any other kind of result in an export file. It is never suggested, and agrees only when it is the same."""

from math import isclose
from typing import Any, ClassVar

import msgspec

from blind_policy.controls.base import Control, Rule, Values, as_number, paired

# On submit, the editor adds what it derives from a region, its medium or its tool.
_DERIVED = {"closed", "globalOffsets", "format", "framesCount", "duration", "instant"}
_DERIVED_BESIDE = frozendict(text="start", time="frame")
_NOISE = 1e-6


class Other(Control, frozen=True, tag="other"):
    TYPE: ClassVar[str] = ""

    def read(self, values: Values) -> frozenset[str]:
        regions = filter(None, map(_given, values))
        return frozenset(msgspec.json.encode(region, order="sorted").decode() for region in regions)

    def same(self, first: frozenset[str], second: frozenset[str], rule: Rule) -> bool:
        decode = msgspec.json.decode
        return first == second or paired([*map(decode, first)], [*map(decode, second)], _alike)

    def words(self, value: frozenset[str]) -> str:
        return ", ".join(sorted(value)) or "nothing"


def _given(value: dict[str, Any]) -> dict[str, Any]:
    """The part of a region that a person or a model chose."""
    given = {}
    for key, part in value.items():
        # A key point has a width and no height: the size of the dot on screen.
        dot = key == "width" and "x" in value and "height" not in value
        if dot or key in _DERIVED or _DERIVED_BESIDE.get(key) in value or part in (None, "", []):
            continue
        if isinstance(part, list) and key.endswith("labels"):
            part = sorted(part, key=str)
        elif isinstance(part, list) and key == "sequence":
            part = [_given(frame) if isinstance(frame, dict) else frame for frame in part]
        elif isinstance(part, str) and key in ("start", "end") and part.isdecimal() and len(part) < 10:
            # The editor stores a paragraph's number as text.
            part = int(part)
        given[key] = part
    return given


def _alike(first: Any, second: Any) -> bool:
    """The editor converts coordinates there and back, and writes a missing rotation or channel as 0."""
    if isinstance(first, dict) and isinstance(second, dict):
        return all(_alike(first.get(key, 0), second.get(key, 0)) for key in first.keys() | second.keys())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_alike, first, second, strict=True))
    a, b = as_number(first), as_number(second)
    return bool(first == second) if a is None or b is None else isclose(a, b, rel_tol=0, abs_tol=_NOISE)
