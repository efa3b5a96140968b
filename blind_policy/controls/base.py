"""What every kind of control provides."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self

from msgspec import Struct

from blind_policy.content import Data

Values = list[dict[str, Any]]
"""The `value` of each of a control's regions, as Label Studio stores it."""
Schema = dict[str, Any]

NOTHING = "(none)"
"""What the model chooses to leave a control empty. As one more label, it has a probability like the rest."""


class Unpredictable(Exception):
    """Its text completes "<control> is left alone: ..."."""


class Invalid(Exception):
    """A model's answer that the control could not hold. It has no text, since that might quote the answer."""


class Tag(NamedTuple):
    """An element of a label config. Label Studio ignores the case of its name and attribute names."""

    kind: str
    attributes: dict[str, str]
    children: tuple[Tag, ...]

    def get(self, name: str) -> str:
        return self.attributes.get(name, "")

    def flag(self, name: str) -> bool:
        return self.get(name).lower() == "true"

    def number(self, name: str) -> float | None:
        try:
            value = float(self.get(name))
        except ValueError:
            return None
        return value if abs(value) < 1e15 else None

    def nearest(self, kind: str) -> Iterator[Tag]:
        """Descendants of this kind, through any wrappers but not through each other."""
        for child in self.children:
            yield from [child] if child.kind == kind else child.nearest(kind)


class Rule(Struct, frozen=True):
    """When two labels agree. `compared` names the controls that count; empty means all."""

    compared: tuple[str, ...] = ()
    rating_tolerance: float = 0
    number_tolerance: float = 0
    set_overlap: float = 1
    span_overlap: float = 1
    box_overlap: float = 0.5


class Condition(Struct, frozen=True):
    """Holds when `control` has one of `values` (any, if there are none) chosen, or not chosen."""

    control: str
    values: tuple[str, ...]
    selected: bool


class Control(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`read` turns stored values into one hashable value, which `same`, `words` and `categories` take.

    An `optional` control is left to people unless the admin names it. Only a source other than the language
    model can answer one that is not `askable`. A `skippable` one is a side question, which may be left empty.
    """

    TYPE: ClassVar[str]
    ALSO: ClassVar[tuple[str, ...]] = ()
    """The other tags that this kind serves."""
    ON: ClassVar[tuple[str, ...]] = ()
    """The tags that it can label, unless it can label any."""
    DRAWN: ClassVar[bool] = False
    """Whether it takes coordinates or times, which a language model is not asked for."""

    name: str
    to_name: str
    question: str = ""
    shown_when: tuple[Condition, ...] = ()
    optional: bool = False
    askable: bool = True
    skippable: bool = False
    also_to: tuple[str, ...] = ()
    """Further inputs that it labels. Label Studio imports no prediction whose `to_name` is not one input."""

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        """The fields that the tag sets. `target` is the tag that it labels."""
        return {}

    @property
    def result_type(self) -> str:
        return self.TYPE

    @property
    def targets(self) -> set[str]:
        return {self.to_name, *self.also_to}

    @property
    def follows(self) -> tuple[str, ...]:
        """The controls whose regions this one is about."""
        return ()

    def place(self, value: Mapping[str, Any]) -> Any:
        """Where the value's region lies, in a hashable form. None if it has no region."""
        return None

    def pictures(self) -> dict[str, str]:
        """The addresses of the images that options show, by option."""
        return {}

    def for_task(self, data: Data) -> Self:
        """With whatever the config takes from the task's data filled in."""
        return self

    def preselects(self, data: Data) -> bool:
        """Whether the task's data makes the control open with an answer in it."""
        return False

    def offers(self) -> object:
        """What a person can choose from, apart from its wording."""
        return None

    @property
    def may_be_empty(self) -> bool:
        """Whether giving nothing is an answer, as finding no spans is."""
        return self.skippable

    def ask(self) -> str:
        """Completes "<field>: ..." in the prompt."""
        raise NotImplementedError

    def schema(self) -> Schema:
        raise NotImplementedError

    def answer(self, reply: Any, texts: Mapping[str, str]) -> Values:
        """The language model's reply as stored values, which `check` sees next."""
        raise NotImplementedError

    def answer_about(self, reply: Any, texts: Mapping[str, str], marked: Values) -> Values:
        """`marked` are the values of the controls that it `follows`."""
        return [] if self.skippable and reply in (None, "", [], NOTHING) else self.answer(reply, texts)

    def about(self, values: Values, marked: Values) -> Values:
        """Those of the values that the editor would keep. Raises Invalid if one is about no marked region."""
        return values

    def or_nothing(self, asked: str) -> str:
        return f"{asked}, or null to leave it empty" if self.skippable else asked

    def or_null(self, schema: Schema) -> Schema:
        if not self.skippable:
            return schema
        values = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
        return {"type": [schema["type"], "null"], **values}

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        """Raises Invalid unless the editor could have produced these values."""
        raise NotImplementedError

    def read(self, values: Values) -> Any:
        raise NotImplementedError

    def same(self, first: Any, second: Any, rule: Rule) -> bool:
        return bool(first == second)

    def criterion(self, rule: Rule) -> str:
        """What `same` asks, in words."""
        return "the same value"

    def words(self, value: Any) -> str:
        return "nothing" if value is None else str(value)

    @property
    def classifies(self) -> bool:
        """Whether its values are classes to count by, unlike spans, boxes and text."""
        return self.categories(self.read([])) is not None

    def categories(self, value: Any) -> list[str] | None:
        """The classes that the value puts a task in, or None if this control does not classify."""
        return None

    def has(self, value: Any, names: tuple[str, ...]) -> bool:
        """For a `Condition` on this control."""
        return False


def require(holds: object) -> None:
    if not holds:
        raise Invalid


def as_list(value: Any) -> list[Any]:
    # Label Studio does not validate what its API is given.
    return value if isinstance(value, list) else [] if value is None else [value]


def as_number(value: Any) -> float | None:
    usable = isinstance(value, (int, float)) and not isinstance(value, bool) and -1e15 < value < 1e15
    return float(value) if usable else None


def one_of(names: Collection[str]) -> Schema:
    # Strict mode takes at most 1,000 enum values in all. Past that, our own check stands alone.
    return {"type": "string", "enum": list(names)} if 0 < len(names) <= 250 else {"type": "string"}


def object_of(properties: Mapping[str, Schema]) -> Schema:
    """Fully required and without bounds: the subset that every server's strict mode takes."""
    strict = {"required": [*properties], "additionalProperties": False}
    return {"type": "object", "properties": properties, **strict}


def paired[T](first: Collection[T], second: Collection[T], match: Callable[[T, T], bool]) -> bool:
    """Whether there are as many on each side, and each has a match on the other."""
    return (
        len(first) == len(second)
        and all(any(match(a, b) for b in second) for a in first)
        and all(any(match(a, b) for a in first) for b in second)
    )
