"""A study's settings, and how they are read from what people type."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from blind_policy.errors import UserError

Display = Literal["blind_sample", "after_label", "before_label"]

# Any Label Studio user can edit "extra params", so nothing that costs money is among these.
EXTRA_PARAMS = ("display", "blind_rate", "minimum_blind_sample")


class Settings(Struct, frozen=True):
    """Each description completes the sentence "<name> must be ..."."""

    display: Annotated[Display, Meta(description="blind_sample, after_label or before_label")] = (
        "blind_sample"
    )
    blind_rate: Annotated[float, Meta(gt=0, le=1, description="a number above 0 and at most 1")] = 0.2
    minimum_blind_sample: Annotated[
        int, Meta(ge=0, le=1_000_000, description="a whole number from 0 to 1,000,000")
    ] = 20
    instructions: Annotated[str, Meta(max_length=50_000, description="text of at most 50,000 characters")] = (
        ""
    )
    model: Annotated[str, Meta(max_length=200, description="a name of at most 200 characters")] = ""
    prepare_ahead: Annotated[int, Meta(ge=0, le=1000, description="a whole number from 0 to 1,000")] = 50

    def changed(self, values: Mapping[str, object]) -> "Settings":
        """These settings with `values` applied: all of them, or none and an error."""
        return msgspec.structs.replace(self, **{name: _read(name, value) for name, value in values.items()})

    def extra_params(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in EXTRA_PARAMS}


_TYPES = {field.name: field.type for field in msgspec.structs.fields(Settings)}


def _read(name: str, value: object) -> object:
    if name not in _TYPES:
        close = get_close_matches(name.lower(), _TYPES, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(_TYPES)}."
        raise UserError(f"There is no setting {name[:60]!r}; {hint}")
    try:
        return msgspec.convert(value, _TYPES[name], strict=False)
    except msgspec.ValidationError:
        expected = _TYPES[name].__metadata__[0].description
        raise UserError(f"{name} must be {expected}, not {repr(value)[:60]}.") from None


def read_extra_params(raw: object) -> dict[str, object]:
    """The settings in Label Studio's "extra params": text from its form, an object from its API."""
    if isinstance(raw, str):
        try:
            raw = msgspec.json.decode(raw.strip() or "{}")
        except (msgspec.DecodeError, RecursionError):
            raise UserError('Extra params must be JSON, such as {"display": "after_label"}.') from None
    if raw is None:
        return {}
    if not isinstance(raw, dict):
        raise UserError('Extra params must be a JSON object, such as {"display": "after_label"}.')
    for name in raw:
        if name in _TYPES and name not in EXTRA_PARAMS:
            raise UserError(f"{name} cannot be set in extra params; use `blind-policy set`.")
    return {name: _read(name, value) for name, value in raw.items()}
