"""What a label config asks of a person, and whether two results say the same."""

from collections import Counter
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blind_policy.content import Data, Input
from blind_policy.controls import AnyControl
from blind_policy.controls.base import Control, Rule, Values, as_list
from blind_policy.controls.relations import ENDS, RELATIONS

BESIDE_VALUE = ("item_index", "original_width", "original_height")
"""What Label Studio keeps beside a region's value. Controls find it inside."""


class Region(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False, eq=False):
    """One item of a Label Studio result. `value` is kept as Label Studio stores it.

    `beside` has its page, a mask's size and, under `RELATIONS`, the relations that start at it.
    """

    control: str
    value: Any
    origin: str = ""
    beside: dict[str, Any] | None = None

    def __eq__(self, other: object) -> bool:
        # Earlier releases kept nothing beside the value, and their records must still match Label Studio's.
        return (
            isinstance(other, Region)
            and (self.control, self.value, self.origin) == (other.control, other.value, other.origin)
            and (self.beside is None or other.beside is None or self.beside == other.beside)
        )

    def __hash__(self) -> int:
        return hash((self.control, self.origin))


Result = tuple[Region, ...]


def _unfolded(result: Result) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each value with its control's name, as controls read it."""
    for region in (region for region in result if isinstance(region.value, dict)):
        if not region.beside:
            yield region.control, region.value
            continue
        value = region.value | {key: region.beside[key] for key in BESIDE_VALUE if key in region.beside}
        yield region.control, value
        for relation in as_list(region.beside.get(RELATIONS)):
            yield from [(RELATIONS, relation | {"from": value})] if isinstance(relation, dict) else ()


class Form(Struct, frozen=True, omit_defaults=True):
    """The part of a label config that the model answers, in the config's order.

    A control that is about the regions of others comes after them. `remarks` is the wording after the last.
    """

    inputs: tuple[Input, ...]
    controls: tuple[AnyControl, ...]
    remarks: str = ""

    def for_task(self, data: Data) -> Form:
        return replace(self, controls=tuple(control.for_task(data) for control in self.controls))

    def narrowed(self, named: tuple[str, ...], language_model: bool) -> Form:
        """Without what the source cannot answer, and without comment boxes that the admin has not named.

        Few servers take audio, so a language model hears it only if it is named or there is nothing else.
        """
        costly = {item.name for item in self.inputs if item.on_demand and language_model}
        able = [control for control in self.controls if control.askable or not language_model]
        wanted = [c for c in able if c.name in named or not (c.optional or costly & c.targets)]
        kept: dict[str, AnyControl] = {}
        for control in wanted or [control for control in able if not control.optional] or able:
            if all(name in kept for name in (*(c.control for c in control.shown_when), *control.follows)):
                kept[control.name] = control
        needed = costly if len(costly) == len(self.inputs) else {n for c in kept.values() for n in c.targets}
        inputs = tuple(item for item in self.inputs if not item.on_demand or item.name in costly & needed)
        return replace(self, inputs=inputs, controls=tuple(kept.values()))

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
        given = list(_unfolded(result))
        shown: dict[str, Values] = {}
        for name, control in controls.items():
            if all(
                controls[c.control].has(controls[c.control].read(shown.get(c.control, [])), c.values)
                == c.selected
                for c in control.shown_when
            ):
                shown[name] = [value for control_name, value in given if control_name == name]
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
        for control in (control for control in self.controls if control.name in shown):
            control.check(shown[control.name], texts)
            shown[control.name] = control.about(shown[control.name], marked_for(control, shown))
        return tuple(Region(name, value) for name, values in shown.items() for value in values)

    def items(self, result: Result) -> list[dict[str, Any]]:
        """A model's result as Label Studio stores it. Its items share an id when they share a region."""
        controls: dict[str, Control] = {control.name: control for control in self.controls}
        ids: dict[tuple[Any, ...], str] = {}
        seen = Counter[tuple[str, Any]]()
        items: list[dict[str, Any]] = []
        for number, region in enumerate(result, 1):
            control, value = controls[region.control], region.value if isinstance(region.value, dict) else {}
            if control.result_type == "relation":
                marks = [*zip(items, result, strict=False)]
                ends = {
                    f"{e}_id": i.get("id") for e in ENDS for i, r in marks[::-1] if r.value == value.get(e)
                }
                items.append({"type": "relation", **ends, **_without(value, ENDS)})
                continue
            own, place = f"llm{number}", control.place(value)
            if place is not None:
                seen[control.name, place] += 1
                own = ids.setdefault((control.to_name, place, seen[control.name, place]), own)
            item = {
                "id": own,
                "from_name": control.name,
                "to_name": control.to_name,
                "type": control.result_type,
            }
            beside = {key: value[key] for key in BESIDE_VALUE if key in value}
            items.append({**item, "value": _without_nul(_without(value, BESIDE_VALUE)), **beside})
        return items

    def words(self, result: Result) -> str:
        shown = self.visible(result)
        controls: list[Control] = [control for control in self.controls if control.name in shown]
        parts = [(c.name, c.words(c.read(shown[c.name]))) for c in controls]
        return "; ".join(f"{name}: {words}" if len(self.controls) > 1 else words for name, words in parts)


def marked_for(control: Control, shown: Mapping[str, Values]) -> Values:
    """The regions that the control is about."""
    return [value for name in control.follows for value in shown.get(name, [])]


def _without(value: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: part for key, part in value.items() if key not in keys}


def _without_nul(value: Any) -> Any:
    """PostgreSQL stores no U+0000, and Label Studio then refuses the whole request."""
    if isinstance(value, dict):
        return {_without_nul(key): _without_nul(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_without_nul, value)]
    return value.replace("\0", "") if isinstance(value, str) else value
