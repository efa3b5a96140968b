"""What a label config asks of a person, and whether two results say the same."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct


class Region(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One item of a Label Studio result. `value` is kept as Label Studio stores it."""

    control: str
    value: Any
    origin: str = ""


Result = tuple[Region, ...]
Chosen = dict[str, frozenset[str]]


class Choice(Struct, frozen=True, omit_defaults=True):
    value: str
    alias: str = ""
    hint: str = ""

    @property
    def stored(self) -> str:
        """People and the model read the value, but Label Studio stores the alias."""
        return self.alias or self.value


class Condition(Struct, frozen=True):
    """Holds when `control` has one of `values` (any, if there are none) chosen, or not chosen."""

    control: str
    values: tuple[str, ...]
    selected: bool


class Choices(Struct, frozen=True, omit_defaults=True, tag="choices"):
    name: str
    to_name: str
    choices: tuple[Choice, ...]
    multiple: bool = False
    question: str = ""
    shown_when: tuple[Condition, ...] = ()

    def stored(self, names: Iterable[object]) -> frozenset[str]:
        """Each choice under the name Label Studio stores, whichever of its two names was given."""
        known = {choice.value: choice.stored for choice in self.choices}
        known.update((choice.stored, choice.stored) for choice in self.choices)
        return frozenset(known.get(str(name), str(name)) for name in names)

    def read(self, result: Result) -> frozenset[str]:
        return self.stored(
            name
            for region in result
            if region.control == self.name and isinstance(region.value, dict)
            for name in _as_list(region.value.get("choices"))
        )

    def words(self, chosen: frozenset[str]) -> list[str]:
        return [choice.value for choice in self.choices if choice.stored in chosen]


def _as_list(value: object) -> list[object]:
    # Label Studio does not validate what its API is given.
    return value if isinstance(value, list) else [] if value is None else [value]


class Input(Struct, frozen=True):
    """Text that people read. `template` names the task's data as the label config does: `$text`."""

    name: str
    template: str


class Form(Struct, frozen=True):
    """The part of a label config that the model answers, in the config's order."""

    inputs: tuple[Input, ...]
    controls: tuple[Choices, ...]

    def chosen(self, result: Result) -> Chosen:
        """What `result` says on each visible control. Label Studio can keep the value of a hidden one."""
        controls = {control.name: control for control in self.controls}
        values = {name: control.read(result) for name, control in controls.items()}
        return {name: value for name, value in values.items() if _visible(name, controls, values)}

    def agree(self, first: Result, second: Result) -> bool:
        return self.chosen(first) == self.chosen(second)

    def result(self, chosen: Chosen) -> Result:
        return tuple(
            Region(control.name, {"choices": [c.stored for c in control.choices if c.stored in value]})
            for control in self.controls
            if (value := chosen.get(control.name))
        )


def _visible(name: str, controls: Mapping[str, Choices], values: Chosen) -> bool:
    for condition in controls[name].shown_when:
        parent = condition.control
        value = values[parent] if _visible(parent, controls, values) else frozenset()
        met = value & controls[parent].stored(condition.values) if condition.values else value
        if bool(met) != condition.selected:
            return False
    return True
