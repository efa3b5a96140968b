"""`Choices`: single or multiple, flat or nested, from the config or from the task's data."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from blind_policy.content import Data, fill, look_up
from blind_policy.controls import base
from blind_policy.controls.base import Control, Rule, Schema, Tag, Unpredictable, Values
from blind_policy.controls.options import Option, Path, as_tag, index, listing, options_in

Picked = frozenset[Path]


class Choices(Control, frozen=True, tag="choices"):
    """`from_data` is the variable that holds further options. `nested` choices are stored as paths.

    `with_html` is off only in forms that an earlier release stored, which did not read those options' HTML.
    """

    TYPE: ClassVar[str] = "choices"

    options: tuple[Option, ...] = ()
    multiple: bool = False
    nested: bool = False
    inner_nodes: bool = False
    from_data: str = ""
    with_html: bool = False
    at_least_one: bool = False

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        fields = {"multiple": tag.get("choice") == "multiple", "nested": tag.flag("allownested")}
        fields["at_least_one"] = fields["multiple"] and tag.flag("required")
        fields["with_html"] = bool(tag.get("value"))
        return fields | cls._options(tag, inner_nodes=False)

    @staticmethod
    def _options(tag: Tag, inner_nodes: bool) -> dict[str, Any]:
        # An image that is the same on every task is an icon, and would only demand a model with vision.
        options = tuple(replace(option, picture="") for option in options_in(tag, "choice", inner_nodes))
        if not options and not tag.get("value").startswith("$"):
            raise Unpredictable("it has no choices")
        return {"options": options, "from_data": tag.get("value"), "inner_nodes": inner_nodes}

    def for_task(self, data: Data) -> Self:
        if not self.from_data and not any("$" in option.text for option in self.options):
            return self
        own = [
            replace(
                o, shown=tuple(fill(x, data) for x in o.shown), stored=tuple(fill(x, data) for x in o.stored)
            )
            for o in self.options
        ]
        given = Tag(
            "", {}, as_tag(look_up(data, self.from_data), "choice", self.with_html) if self.from_data else ()
        )
        return replace(self, options=(*own, *options_in(given, "choice", self.inner_nodes)), from_data="")

    def preselects(self, data: Data) -> bool:
        if not self.from_data:
            return False
        tags = list(as_tag(look_up(data, self.from_data), "choice"))
        for tag in tags:
            tags.extend(tag.children)
        return any(tag.flag("selected") for tag in tags)

    def offers(self) -> object:
        return {option.stored for option in self.options}, self.from_data, self.multiple

    @property
    def may_be_empty(self) -> bool:
        return self.skippable or (self.multiple and not self.at_least_one)

    def pictures(self) -> dict[str, str]:
        return {option.text: option.picture for option in self.options if option.picture}

    def ask(self) -> str:
        how_many = "every choice that applies" if self.multiple else "exactly one choice"
        if self.at_least_one:
            how_many += ", and at least one,"
        elif self.skippable:
            how_many = f'"{base.NOTHING}" to leave it empty, or else one choice that applies'
        return f"{how_many} from" + (
            " those given with the text" if self.from_data else listing(self.options)
        )

    def schema(self) -> Schema:
        one = base.one_of([*index(self.options).by_text, *[base.NOTHING] * self.skippable])
        return {"type": "array", "items": one} if self.multiple else one

    def answer(self, reply: Any, texts: Mapping[str, str]) -> Values:
        names, known = reply if self.multiple else [reply], index(self.options).by_text
        base.require(
            isinstance(names, list) and all(isinstance(name, str) and name in known for name in names)
        )
        paths = [option.stored for text, option in known.items() if text in names]
        return [{self.TYPE: [list(path) if self.nested else path[-1] for path in paths]}] if paths else []

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        picked = self.read(values)
        base.require(len(values) <= 1 and (self.multiple or len(picked) <= 1))
        base.require(picked or not self.at_least_one)
        base.require(all(map(index(self.options).find, picked)))

    def read(self, values: Values) -> Picked:
        stored = index(self.options).stored
        items = (item for value in values for item in base.as_list(value.get(self.TYPE)))
        return frozenset(stored(tuple(map(str, base.as_list(item)))) for item in items)

    def same(self, first: Picked, second: Picked, rule: Rule) -> bool:
        return first == second or len(first & second) >= rule.set_overlap * len(first | second) - 1e-9

    def criterion(self, rule: Rule) -> str:
        loose = self.multiple and rule.set_overlap < 1
        return f"at least {rule.set_overlap:.0%} of the choices in common" if loose else "the same choices"

    def words(self, value: Picked) -> str:
        return ", ".join(self.categories(value)) or "nothing"

    def categories(self, value: Picked) -> list[str]:
        return sorted(map(index(self.options).text, value))

    def has(self, value: Picked, names: tuple[str, ...]) -> bool:
        find = index(self.options).find
        held = {
            step
            for path in value
            if path
            for step in (path[-1], (find(path) or Option(path, path)).shown[-1])
        }
        return bool(held.intersection(names) if names else held)
