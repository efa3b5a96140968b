"""`HyperTextLabels`, and `Labels` on a `HyperText`: spans of a page, by the editor's global offsets."""

from collections.abc import Mapping
from typing import Any, ClassVar

from blind_policy.controls.base import Rule
from blind_policy.controls.regions import numbers
from blind_policy.controls.spans import Spans
from blind_policy.displayed import Displayed


class HtmlSpans(Spans, frozen=True, tag="hypertextlabels"):
    """A place is the global offsets, or two zeros without them, and then the XPaths with their offsets."""

    TYPE: ClassVar[str] = "hypertextlabels"
    ALSO: ClassVar[tuple[str, ...]] = ("labels",)
    ON: ClassVar[tuple[str, ...]] = ("hypertext",)

    def value_at(self, text: str, start: int, end: int) -> dict[str, Any] | None:
        if not (isinstance(text, Displayed) and (a := text.run_at(start)) and (b := text.run_at(end - 1))):
            return None
        # Given no XPaths, the editor works them out from the page that the browser built.
        offsets = {"start": a.offset + start - a.start, "end": b.offset + end - b.start}
        return {"start": "", "end": "", "startOffset": 0, "endOffset": 0, "globalOffsets": offsets}

    def place(self, value: Mapping[str, Any]) -> tuple[Any, ...] | None:
        given, within = value.get("globalOffsets"), numbers(value, "startOffset", "endOffset")
        offsets = numbers(given, "start", "end") if isinstance(given, dict) else None
        paths = (
            (str(value["start"]), str(value.get("end")), *within)
            if value.get("start", "") != "" and within
            else ()
        )
        return (*(offsets or (0, 0)), paths) if offsets or paths else None

    def is_drawable(self, value: Mapping[str, Any], texts: Mapping[str, str]) -> bool:
        types = [type(value.get(name)) for name in ("start", "end", "startOffset", "endOffset")]
        place = self.place(value)
        return (
            types == [str, str, int, int] and place is not None and bool(place[2] or 0 <= place[0] < place[1])
        )

    def close(self, first: Any, second: Any, rule: Rule) -> bool:
        return bool(first[2] and first[2] == second[2]) or super().close(first, second, rule)
