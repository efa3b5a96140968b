"""The text that a person reads on a task, filled in from its data as Label Studio does."""

import re
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import msgspec

from blind_policy.form import Form

NOTE_KEY = "llm_note"
"""The key of a task's data that holds our note."""

VARIABLE = re.compile(r"\$[\w\[\].{}]+", re.ASCII)


def own_data(data: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in data.items() if name != NOTE_KEY}


def inputs(form: Form, data: Mapping[str, Any]) -> list[tuple[str, str]]:
    """(name, text) for each input of the form."""
    return [
        (item.name, VARIABLE.sub(lambda match: _text(_look_up(data, match[0][1:])), item.template))
        for item in form.inputs
    ]


def digest(form: Form, data: Mapping[str, Any]) -> str:
    return blake2b(msgspec.json.encode(inputs(form, data)), digest_size=6).hexdigest()


def _look_up(data: Mapping[str, Any], path: str) -> Any:
    if path in data:
        return data[path]
    # A plain text file is imported under this key, and webhooks do not rename it.
    if "$undefined$" in data:
        return data["$undefined$"]
    value: Any = data
    for step in re.findall(r"[^.\[\]]+", path):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()
