"""What the controls share that say something about the regions of other controls."""

from collections.abc import Mapping
from typing import Any

from blind_policy.controls.base import Control, Invalid
from blind_policy.controls.boxes import Boxes
from blind_policy.controls.dialogue_spans import DialogueSpans
from blind_policy.controls.html_spans import HtmlSpans
from blind_policy.controls.masks import Masks
from blind_policy.controls.regions import Mark
from blind_policy.controls.segments import Segments
from blind_policy.controls.shapes import Shapes
from blind_policy.controls.spans import Spans
from blind_policy.controls.tracks import Tracks

AnyRegions = Spans | DialogueSpans | HtmlSpans | Boxes | Shapes | Masks | Segments | Tracks


class OnRegions(Control, frozen=True, kw_only=True):
    """`marked_by` names those controls. `regions` is one of them, which reads and compares their places."""

    regions: AnyRegions
    marked_by: tuple[str, ...]

    @property
    def follows(self) -> tuple[str, ...]:
        return self.marked_by

    @property
    def may_be_empty(self) -> bool:
        return True

    @property
    def spans(self) -> Spans:
        """Only regions of text can be named by a quote."""
        if not isinstance(self.regions, Spans):
            raise Invalid
        return self.regions

    def offers(self) -> object:
        return type(self.regions), set(self.marked_by)

    def mark(self, value: Mapping[str, Any]) -> Mark:
        """Without its labels, which the control that marked it compares."""
        return self.regions.mark(value)._replace(labels=frozenset())
