"""`Number`."""

from collections.abc import Mapping
from typing import Any, ClassVar

from blind_policy.controls.base import Control, Rule, Schema, Tag, Values, as_number, require


class Number(Control, frozen=True, tag="number"):
    TYPE: ClassVar[str] = "number"

    least: float | None = None
    most: float | None = None

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        return {"least": tag.number("min"), "most": tag.number("max")}

    def offers(self) -> object:
        return self.least, self.most

    def ask(self) -> str:
        bounds = (("at least", self.least), ("at most", self.most))
        limits = (f"{word} {bound:g}" for word, bound in bounds if bound is not None)
        return self.or_nothing(", ".join(["a number", *limits]))

    def schema(self) -> Schema:
        return self.or_null({"type": "number"})

    def answer(self, reply: Any, texts: Mapping[str, str]) -> Values:
        return [{self.TYPE: reply}]

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        require(len(values) <= 1)
        for number in (as_number(value.get(self.TYPE)) for value in values):
            require(number is not None)
            require(number is None or self.least is None or number >= self.least)
            require(number is None or self.most is None or number <= self.most)

    def read(self, values: Values) -> float | None:
        return as_number(values[0].get(self.TYPE)) if values else None

    def tolerance(self, rule: Rule) -> float:
        return rule.number_tolerance

    def same(self, first: float | None, second: float | None, rule: Rule) -> bool:
        if first is None or second is None:
            return first is second
        return abs(first - second) <= self.tolerance(rule) * (1 + 1e-9)

    def criterion(self, rule: Rule) -> str:
        return f"at most {self.tolerance(rule):g} apart" if self.tolerance(rule) else "the same value"

    def words(self, value: float | None) -> str:
        return "nothing" if value is None else f"{value:.15g}"
