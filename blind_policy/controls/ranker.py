"""`Ranker`: the items of a `List` in order, or sorted into buckets."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from blind_policy.content import Data, listed_items, look_up
from blind_policy.controls import base
from blind_policy.controls.base import Control, Rule, Schema, Tag, Values

Ranking = tuple[tuple[str, tuple[str, ...]], ...]

_POOL = "_"


class Ranker(Control, frozen=True, tag="ranker"):
    """`buckets` are names and titles. What is put in none of them stays in the bucket named `rest`."""

    TYPE: ClassVar[str] = "ranker"
    ON: ClassVar[tuple[str, ...]] = ("list",)

    from_data: str = ""
    buckets: tuple[tuple[str, str], ...] = ()
    rest: str = _POOL
    ids: tuple[str, ...] = ()

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        buckets = list(tag.nearest("bucket"))
        return {
            "from_data": target.get("value"),
            "buckets": tuple((bucket.get("name"), bucket.get("title")) for bucket in buckets),
            "rest": next((bucket.get("name") for bucket in buckets if bucket.flag("default")), _POOL),
        }

    def for_task(self, data: Data) -> Self:
        return (
            replace(self, ids=tuple(listed_items(look_up(data, self.from_data)))) if self.from_data else self
        )

    def offers(self) -> object:
        return {name for name, _ in self.buckets}, self.rest, self.from_data

    def ask(self) -> str:
        if self.ids:
            return f"the ids are {', '.join(self.ids)}"
        if not self.buckets:
            return f"the id of every item of {self.to_name}, once each, the best first"
        buckets = "".join(f"\n- {name}: {title}".removesuffix(": ") for name, title in self.buckets)
        return (
            f"for each bucket, the ids of the items of {self.to_name} that belong in it, the best first. "
            f"An item goes in one bucket at most.{buckets}"
        )

    def schema(self) -> Schema:
        ids = {"type": "array", "items": base.one_of(self.ids)}
        return base.object_of({name: ids for name, _ in self.buckets}) if self.buckets else ids

    def answer(self, reply: Any, texts: Mapping[str, str]) -> Values:
        given = reply if self.buckets else {self.name: reply}
        base.require(isinstance(given, dict) and all(isinstance(ids, list) for ids in given.values()))
        ranked = {name: [*dict.fromkeys(map(str, ids))] for name, ids in given.items()}
        if self.buckets:
            placed = {item for ids in ranked.values() for item in ids}
            ranked.setdefault(self.rest, []).extend(item for item in self.ids if item not in placed)
        return [{self.TYPE: ranked}]

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        base.require(len(values) <= 1)
        for ranked in (value.get(self.TYPE) for value in values):
            columns = {self.rest, *dict(self.buckets)} if self.buckets else {self.name}
            if not isinstance(ranked, dict) or not ranked or not ranked.keys() <= columns:
                raise base.Invalid
            base.require(all(isinstance(ids, list) for ids in ranked.values()))
            ids = [str(item) for column in ranked.values() for item in column]
            base.require(len(set(ids)) == len(ids) and set(ids) <= set(self.ids))
            # The editor shows the items that are left out only if it has a pool for them.
            base.require(len(ids) == len(self.ids) or _POOL in columns)

    def read(self, values: Values) -> Ranking:
        ranked = values[0].get(self.TYPE) if values else None
        columns = sorted(ranked.items()) if isinstance(ranked, dict) else []
        return tuple(
            (name, tuple(map(str, base.as_list(ids)))) for name, ids in columns if ids and name != _POOL
        )

    def criterion(self, rule: Rule) -> str:
        return "the same items in each bucket, in the same order" if self.buckets else "the same order"

    def words(self, value: Ranking) -> str:
        titles = {name: f"{title or name}: " for name, title in self.buckets}
        return " / ".join(titles.get(name, "") + " > ".join(ids) for name, ids in value) or "nothing"
