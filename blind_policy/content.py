"""What a person sees on a task, filled in from its data as Label Studio does."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
from markupsafe import Markup
from msgspec import Struct

from blind_policy.displayed import dialogue, page

NOTE_KEY = "llm_note"
"""The key of a task's data that holds our note. Every key that starts with it is ours."""

VARIABLE = re.compile(r"\$[\w\[\].{}]+", re.ASCII)
Data = Mapping[str, Any]


class Input(Struct, frozen=True, omit_defaults=True):
    """`template` names the task's data as the label config does: `$text`.

    When `remote`, the data holds the address of the content. `keys` are a dialogue's name and text keys.
    `caption` is the form's wording above it. HTML is `drawn` as a "page" or "inline", except in forms that
    an earlier release stored. An input that is `on_demand` is given only when a control needs it.
    """

    name: str
    template: str
    kind: str = "text"
    remote: bool = False
    keys: tuple[str, ...] = ()
    caption: str = ""
    drawn: str = ""
    on_demand: bool = False

    def raw(self, data: Data) -> Any:
        if VARIABLE.fullmatch(self.template):
            return look_up(data, self.template)
        return fill(self.template, data)

    def shown(self, raw: Any) -> str:
        """HTML and dialogues come as `Displayed`, which knows the editor's offsets."""
        if self.kind == "hypertext":
            return (
                page(as_text(raw), self.drawn == "inline") if self.drawn else Markup(as_text(raw)).striptags()
            )
        if self.kind == "list":
            return "".join(f"\nid {name}: {_item_text(item)}" for name, item in listed_items(raw).items())
        if self.keys and isinstance(raw, list) and all(isinstance(turn, dict) for turn in raw):
            name, said = self.keys
            return dialogue((as_text(turn.get(name)), as_text(turn.get(said))) for turn in raw)
        return as_text(raw)

    def text(self, raw: Any) -> str:
        return str(self.shown(raw))

    def pictures(self, raw: Any) -> dict[str, str]:
        """The addresses of a list's items that are an image and no text, by item."""
        items = listed_items(raw) if self.kind == "list" else {}
        drawn = {name: page(as_text(item.get("html")), inline=True) for name, item in items.items()}
        return {f"id {name}": html.pictures[0] for name, html in drawn.items() if html.pictures and not html}


def listed_items(raw: Any) -> dict[str, Data]:
    """The items of a `List`, by id."""
    items = raw if isinstance(raw, list) else []
    return {as_text(item.get("id")): item for item in items if isinstance(item, dict)}


def _item_text(item: Data) -> str:
    parts = (
        as_text(item.get("title")),
        as_text(item.get("body")),
        page(as_text(item.get("html")), inline=True),
    )
    return "\n".join(filter(None, parts))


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
