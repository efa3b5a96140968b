"""`Taxonomy`: any number of paths in a tree, in any order."""

from collections.abc import Mapping
from typing import Any, ClassVar

from blind_policy.controls.base import Tag, Unpredictable, Values, require
from blind_policy.controls.choices import Choices


class Taxonomy(Choices, frozen=True, tag="taxonomy"):
    TYPE: ClassVar[str] = "taxonomy"

    most: int | None = None

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        if tag.get("apiurl"):
            raise Unpredictable("its tree is loaded from a URL")
        if tag.flag("labeling"):
            raise Unpredictable("it labels regions")
        most = int(tag.number("maxusages") or 0) or None
        fields = {"multiple": most != 1, "nested": True, "most": most}
        return fields | cls._options(tag, inner_nodes=not tag.flag("leafsonly"))

    def ask(self) -> str:
        limit = f"at most {self.most}; " if self.most and self.multiple else ""
        return f"{limit}the most specific only; {super().ask()}"

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        super().check(values, texts)
        require(self.most is None or len(self.read(values)) <= self.most)
