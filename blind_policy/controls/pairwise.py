"""`Pairwise`: the better of two inputs."""

from collections.abc import Mapping
from typing import Any, ClassVar

from blind_policy.controls.base import Control, Schema, Tag, Unpredictable, Values, one_of, require

_SIDES = ("left", "right")


class Pairwise(Control, frozen=True, tag="pairwise"):
    TYPE: ClassVar[str] = "pairwise"

    between: tuple[str, ...] = ()

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        between = tuple(name.strip() for name in tag.get("toname").split(","))
        if len(between) != 2:
            raise Unpredictable("it does not name two inputs")
        return {"between": between}

    def ask(self) -> str:
        return self.or_nothing('the better of the two: "left" for {}, "right" for {}'.format(*self.between))

    def schema(self) -> Schema:
        return self.or_null(one_of(_SIDES))

    def answer(self, reply: Any, texts: Mapping[str, str]) -> Values:
        return [{"selected": reply}]

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        require(not values or (len(values) == 1 and self.read(values)))

    def read(self, values: Values) -> str | None:
        return next((value["selected"] for value in values if value.get("selected") in _SIDES), None)

    def categories(self, value: str | None) -> list[str]:
        return [value] if value else []
