"""What a person sees on a task, filled in from its data as Label Studio does."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
from markupsafe import Markup
from msgspec import Struct

NOTE_KEY = "llm_note"
"""The key of a task's data that holds our note. Every key that starts with it is ours."""

VARIABLE = re.compile(r"\$[\w\[\].{}]+", re.ASCII)
Data = Mapping[str, Any]


class Input(Struct, frozen=True, omit_defaults=True):
    """`template` names the task's data as the label config does: `$text`.

    When `remote`, the data holds the address of the content. `keys` are a dialogue's name and text keys.
    """

    name: str
    template: str
    kind: str = "text"
    remote: bool = False
    keys: tuple[str, ...] = ()

    def raw(self, data: Data) -> Any:
        if VARIABLE.fullmatch(self.template):
            return look_up(data, self.template)
        return fill(self.template, data)

    def text(self, raw: Any) -> str:
        if self.kind == "hypertext":
            return Markup(as_text(raw)).striptags()
        if self.kind == "paragraphs" and isinstance(raw, list) and all(isinstance(x, dict) for x in raw):
            return "".join("\n" + ": ".join(as_text(turn.get(key)) for key in self.keys) for turn in raw)
        return as_text(raw)


def own_data(data: Data) -> dict[str, Any]:
    return {name: value for name, value in data.items() if not name.startswith(NOTE_KEY)}


def fill(template: str, data: Data) -> str:
    return VARIABLE.sub(lambda match: as_text(look_up(data, match[0])), template)


def look_up(data: Data, variable: str) -> Any:
    path = variable[1:]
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


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()


def literal(text: str) -> str:
    """Markdown passes raw HTML through. Mid-line, only these characters can start markup."""
    return re.sub(r"([\\`*\[\]<>&~|]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
