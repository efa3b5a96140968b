"""`Rating`: a whole number of stars."""

from collections.abc import Mapping
from typing import Any, ClassVar

from blind_policy.controls.base import Rule, Schema, Tag, Values, require
from blind_policy.controls.number import Number


class Rating(Number, frozen=True, tag="rating"):
    TYPE: ClassVar[str] = "rating"

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        return {"least": 1.0, "most": tag.number("maxrating") or 5.0}

    def ask(self) -> str:
        return self.or_nothing(f"a rating in whole stars, from 1 (lowest) to {self.most:g}")

    def schema(self) -> Schema:
        most = int(self.most or 0)
        return self.or_null(
            {"type": "integer", "enum": list(range(1, most + 1))} if 0 < most <= 100 else {"type": "integer"}
        )

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        super().check(values, texts)
        require((self.read(values) or 0) % 1 == 0)

    def tolerance(self, rule: Rule) -> float:
        return rule.rating_tolerance

    def categories(self, value: float | None) -> list[str]:
        return [] if value is None else [self.words(value)]
