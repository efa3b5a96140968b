"""A question with `perRegion`, which is asked about each region that other controls mark."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from blind_policy.content import Data
from blind_policy.controls import base
from blind_policy.controls.base import Rule, Schema, Values
from blind_policy.controls.choices import Choices
from blind_policy.controls.number import Number
from blind_policy.controls.on_regions import OnRegions
from blind_policy.controls.quotes import HOW_TO_QUOTE, QUOTE
from blind_policy.controls.rating import Rating
from blind_policy.controls.regions import Mark
from blind_policy.controls.taxonomy import Taxonomy
from blind_policy.controls.text_area import TextArea

Question = Choices | Taxonomy | Rating | Number | TextArea
Answers = frozenset[tuple[Mark, Any]]


class PerRegion(OnRegions, frozen=True, kw_only=True, tag="per_region"):
    """Each of its results repeats its region's place. With `when_labelled`, other regions are not asked."""

    TYPE: ClassVar[str] = ""

    inner: Question
    when_labelled: tuple[str, ...] = ()

    @property
    def result_type(self) -> str:
        return self.inner.TYPE

    def for_task(self, data: Data) -> Self:
        return self if (own := self.inner.for_task(data)) is self.inner else replace(self, inner=own)

    def preselects(self, data: Data) -> bool:
        return self.inner.preselects(data)

    def offers(self) -> object:
        return type(self.inner), self.inner.offers(), set(self.when_labelled), super().offers()

    def place(self, value: Mapping[str, Any]) -> Any:
        return self.regions.place(value)

    def ask(self) -> str:
        which = f" as {' or '.join(self.when_labelled)}" if self.when_labelled else ""
        return f"for each span that you marked{which}, {HOW_TO_QUOTE}, and as its answer {self.inner.ask()}"

    def schema(self) -> Schema:
        return {"type": "array", "items": base.object_of(QUOTE | {"answer": self.inner.schema()})}

    def _is_asked(self, region: Mapping[str, Any]) -> bool:
        labels = (str(name) for key in region if key.endswith("labels") for name in base.as_list(region[key]))
        return not self.when_labelled or any(label in self.when_labelled for label in labels)

    def answer_about(self, reply: Any, texts: Mapping[str, str], marked: Values) -> Values:
        base.require(isinstance(reply, list))
        answers = {}
        for item, span in zip(reply, self.spans.find(reply, texts, marked), strict=True):
            where = {key: part for key, part in span.items() if not key.endswith("labels")}
            for value in self.inner.answer(item.get("answer"), texts) if self._is_asked(span) else ():
                answers[self.place(span)] = where | value
        return list(answers.values())

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        for value in values:
            self.inner.check([value], texts)

    def about(self, values: Values, marked: Values) -> Values:
        base.require({*map(self.place, values)} <= {*map(self.place, marked)} - {None})
        # The editor does not submit an answer to a question that the region's label hides.
        asked = {self.place(region) for region in marked if self._is_asked(region)}
        return [value for value in values if self.place(value) in asked]

    def read(self, values: Values) -> Answers:
        answers = ((self.mark(value), self.inner.read([value])) for value in values)
        return frozenset(pair for pair in answers if pair[1] != self.inner.read([]))

    def same(self, first: Answers, second: Answers, rule: Rule) -> bool:
        inner: base.Control = self.inner
        return base.paired(
            first,
            second,
            lambda a, b: inner.same(a[1], b[1], rule) and self.regions.same_place(a[0], b[0], rule),
        )

    def criterion(self, rule: Rule) -> str:
        return f"{self.inner.criterion(rule)}, for each region"

    def words(self, value: Answers) -> str:
        said = (f"{self.regions.name_of(mark)}: {self.inner.words(answer)}" for mark, answer in value)
        return ", ".join(sorted(said)) or "nothing"
