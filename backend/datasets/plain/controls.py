"""What each model version of an export can be compared on, since a file has no label config."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

import msgspec

from backend.datasets.plain.tasks import PlainItem, PlainTask, version_named
from blind_policy.controls import kinds_of
from blind_policy.controls.base import Control
from blind_policy.controls.other import Other
from blind_policy.controls.regions import Regions
from blind_policy.errors import UserError
from blind_policy.form import Form

_TARGETS = frozendict(x="image", points="image", rle="mask", channel="audio", startOffset="hypertext")
_WAY_OUT = (
    "For a project that blind-policy runs, add --project ID or use `blind-policy export`; otherwise "
    "take a snapshot with "
    'serialization_options {"predictions": {"only_id": false}}.'
)


class Controls:
    """`named` has the kind of each control that a version predicts, and `filled` those with a value."""

    def __init__(self) -> None:
        self.named: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.filled: defaultdict[str, set[str]] = defaultdict(set)
        self.labelled: set[str] = set()
        self.bare_ids = False
        self.free = lru_cache(self._free)

    def add(self, task: PlainTask) -> None:
        self.bare_ids |= bool(task.bare_ids())
        for label in task.annotations:
            self.labelled.update(i.from_name for i in label.result or () if isinstance(i.from_name, str))
        for prediction in task.whole_predictions():
            named, filled = self.named[prediction.version], self.filled[prediction.version]
            for item in prediction.result or ():
                if isinstance(item.from_name, str) and item.from_name not in filled:
                    named[item.from_name] = _kind(item)
                    if _has_value(item):
                        filled.add(item.from_name)
                        self.free.cache_clear()

    def forms(self) -> dict[str, Form]:
        """A version that cannot be compared has no controls."""
        return {v: form_of({} if self._fault(v) else named) for v, named in sorted(self.named.items())}

    def warnings(self) -> list[str]:
        """Why labels were not compared. Raises if none could be."""
        if not self.named and self.bare_ids:
            raise UserError(
                f"The export gives predictions only as ids, so the model's answers are missing. {_WAY_OUT}"
            )
        if not self.named:
            raise UserError(
                f"The export has no predictions, so there is no model answer to compare with. {_WAY_OUT}"
            )
        faults = [fault for version in sorted(self.named) if (fault := self._fault(version))]
        if len(faults) == len(self.named):
            raise UserError(faults[0])
        if self.bare_ids:
            faults.append(
                "The export gives some predictions only as ids, so labels that were not made from a "
                f"prediction, as blind ones are, may have no answer to compare with. {_WAY_OUT}"
            )
        return faults

    def _free(self, model_versions: tuple[str | None, ...]) -> dict[str, Control]:
        """The controls that do not classify, and that all these versions are known to compare alike.

        A control's kind is settled once it is filled, so later tasks cannot make the answer wrong.
        """
        settled = [
            {(name, self.named[version][name]) for name in self.filled.get(version, ())}
            for version in [*map(version_named, model_versions)] or self.filled
        ]
        # Without a prediction nothing is compared, so any version's controls will do.
        kinds = set.intersection(*settled) if model_versions else set().union(*settled)
        return {control.name: control for control in form_of(dict(kinds)).controls if not control.classifies}

    def _fault(self, version: str) -> str | None:
        filled = self.filled[version]
        if not filled:
            return (
                f"Every prediction of the model version {version[:60]!r} is empty, so it has no answer to "
                "compare with; check that the model fills in the project's controls."
            )
        if self.labelled and not filled & self.labelled:
            return (
                f"The predictions of {version[:60]!r} are for the control {min(filled)[:40]!r} and the "
                f"labels for {min(self.labelled)[:40]!r}; if it was renamed, give both the same from_name."
            )
        return None


def form_of(kinds: dict[str, str]) -> Form:
    """A kind is a result's type. For `labels`, a space and the tag that it labels may follow."""
    controls: Any = (_control(name, *kind.partition(" ")[::2]) for name, kind in sorted(kinds.items()))
    return Form((), tuple(controls))


def _control(name: str, result_type: str, target: str) -> Control:
    kind = next((kind for kind in kinds_of(result_type) if not target or target in kind.ON), Other)
    return kind(name=name, to_name="", **kind.storing(result_type) if issubclass(kind, Regions) else {})


def _kind(item: PlainItem) -> str:
    """Only its value tells what a `Labels` was put on."""
    if item.type != "labels" or not isinstance(value := msgspec.json.decode(item.value), dict):
        return str(item.type)
    return "labels " + next((target for key, target in _TARGETS.items() if key in value), "text")


def _has_value(item: PlainItem) -> bool:
    (control,), value = form_of({"": _kind(item)}).controls, msgspec.json.decode(item.value)
    return isinstance(value, dict) and control.read([value]) != control.read([])
