"""What a label config asks of a person, and whether two results say the same."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Struct

from blind_policy.content import Data, Input
from blind_policy.controls import AnyControl
from blind_policy.controls.base import Control, Rule, Values


class Region(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One item of a Label Studio result. `value` is kept as Label Studio stores it."""

    control: str
    value: Any
    origin: str = ""


Result = tuple[Region, ...]


class Form(Struct, frozen=True):
    """The part of a label config that the model answers, in the config's order."""

    inputs: tuple[Input, ...]
    controls: tuple[AnyControl, ...]

    def for_task(self, data: Data) -> Form:
        return Form(self.inputs, tuple(control.for_task(data) for control in self.controls))

    def narrowed(self, named: tuple[str, ...], language_model: bool) -> Form:
        """Without what the source cannot answer, and without comment boxes that the admin has not named."""
        able = [control for control in self.controls if control.askable or not language_model]
        wanted = [control for control in able if not control.optional or control.name in named]
        kept: dict[str, AnyControl] = {}
        for control in wanted or able:
            if all(condition.control in kept for condition in control.shown_when):
                kept[control.name] = control
        return Form(self.inputs, tuple(kept.values()))

    def fingerprint(self, data: Data) -> tuple[str, int]:
        """The digest that format 1 kept of what the model was given, and its length."""
        shown = msgspec.json.encode([item.raw(data) for item in self.inputs])
        filled = [own for control in self.controls if (own := control.for_task(data)) is not control]
        return blake2b(shown + msgspec.json.encode(filled), digest_size=6).hexdigest(), len(shown)

    def compared(self, rule: Rule) -> list[Control]:
        return [control for control in self.controls if control.name in rule.compared] or list(self.controls)

    def visible(self, result: Result) -> dict[str, Values]:
        """The stored values of each control that is on screen.

        Label Studio can keep those of a hidden one.
        """
        controls: dict[str, Control] = {control.name: control for control in self.controls}
        shown: dict[str, Values] = {}
        for name, control in controls.items():
            if all(
                controls[c.control].has(controls[c.control].read(shown.get(c.control, [])), c.values)
                == c.selected
                for c in control.shown_when
            ):
                shown[name] = [r.value for r in result if r.control == name and isinstance(r.value, dict)]
        return shown

    def read(self, result: Result) -> dict[str, Any]:
        shown = self.visible(result)
        return {control.name: control.read(shown.get(control.name, [])) for control in self.controls}

    def agree(self, first: Result, second: Result, rule: Rule) -> bool:
        a, b = self.read(first), self.read(second)
        return all(control.same(a[control.name], b[control.name], rule) for control in self.compared(rule))

    def classes(self, result: Result, rule: Rule) -> frozenset[str]:
        """Those that the result puts its task in. With several controls, each names its control first."""
        values = self.read(result)
        given = {
            c.name: names for c in self.compared(rule) if (names := c.categories(values[c.name])) is not None
        }
        return frozenset(f"{c}: {name}" if len(given) > 1 else name for c in given for name in given[c])

    def text(self, data: Data) -> str:
        written = (item for item in self.inputs if not (item.remote or item.kind == "image"))
        return " ".join(item.text(item.raw(data)) for item in written)

    def checked(self, result: Result, texts: Mapping[str, str]) -> Result:
        """A model's result without hidden and unknown controls.

        Raises Invalid: Label Studio would store it.
        """
        shown = self.visible(result)
        for control in self.controls:
            control.check(shown.get(control.name, []), texts)
        return tuple(Region(name, value) for name, values in shown.items() for value in values)

    def items(self, result: Result) -> list[dict[str, Any]]:
        """A model's result as Label Studio stores it."""
        controls = {control.name: control for control in self.controls}
        return [
            {
                "id": f"llm{number}",
                "from_name": region.control,
                "to_name": controls[region.control].to_name,
                "type": controls[region.control].TYPE,
                "value": region.value,
            }
            for number, region in enumerate(result, 1)
        ]

    def words(self, result: Result) -> str:
        shown = self.visible(result)
        controls: list[Control] = [control for control in self.controls if control.name in shown]
        parts = [(c.name, c.words(c.read(shown[c.name]))) for c in controls]
        return "; ".join(f"{name}: {words}" if len(self.controls) > 1 else words for name, words in parts)
