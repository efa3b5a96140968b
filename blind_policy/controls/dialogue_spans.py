"""`ParagraphLabels`: spans of a dialogue. Here the editor counts UTF-16 units, from each turn's start."""

from collections.abc import Mapping
from typing import Any, ClassVar

from blind_policy.controls.base import Rule
from blind_policy.controls.spans import Spans
from blind_policy.displayed import Displayed


class DialogueSpans(Spans, frozen=True, tag="paragraphlabels"):
    TYPE: ClassVar[str] = "paragraphlabels"
    ON: ClassVar[tuple[str, ...]] = ("paragraphs",)

    def value_at(self, text: str, start: int, end: int) -> dict[str, Any] | None:
        if not (isinstance(text, Displayed) and (a := text.run_at(start)) and (b := text.run_at(end - 1))):
            return None
        offsets = {"startOffset": _units(text[a.start : start]), "endOffset": _units(text[b.start : end])}
        return {"start": str(a.part), "end": str(b.part), **offsets}

    def place(self, value: Mapping[str, Any]) -> tuple[int, ...] | None:
        given = [str(value.get(name)) for name in ("startOffset", "endOffset", "start", "end")]
        return tuple(map(int, given)) if all(x.isdecimal() and len(x) < 10 for x in given) else None

    def is_drawable(self, value: Mapping[str, Any], texts: Mapping[str, str]) -> bool:
        if not (place := self.place(value)) or {type(value["start"]), type(value["end"])} != {str}:
            return False
        start, end, first, last = place
        text = texts.get(self.to_name)
        if isinstance(text, Displayed) and not (
            last < len(text.runs) and end <= _units(text[text.runs[last].start : text.runs[last].end])
        ):
            return False
        return (first, start) < (last, end)

    def close(self, first: Any, second: Any, rule: Rule) -> bool:
        # A result does not say how long a turn is, so a span over several turns has no length.
        return len({*first[2:], *second[2:]}) == 1 and super().close(first, second, rule)


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
