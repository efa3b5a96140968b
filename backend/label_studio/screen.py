"""What a label config puts before a person: the task's data, and the wording that goes with each part."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from blind_policy.content import VARIABLE, Input
from blind_policy.controls import kinds_of
from blind_policy.controls.base import Tag
from blind_policy.displayed import page

Parents = tuple[Tag, ...]

_READABLE = {"text", "hypertext", "paragraphs", "table", "image", "list", "chat", "audio", "audioplus"}
MEDIA = _READABLE | {"video", "timeseries", "pdf"}


class Screen(NamedTuple):
    """`questions` are by control. `has_unread` says that it shows data that is none of the `inputs`."""

    inputs: dict[str, Input]
    questions: dict[str, str]
    remarks: str
    has_unread: bool


def is_control(tag: Tag) -> bool:
    return tag.kind == "relations" or (bool(tag.get("toname") or kinds_of(tag.kind)) and tag.kind != "filter")


def is_wording(tag: Tag) -> bool:
    """Whether it is text that is the same on every task."""
    fixed = not VARIABLE.search(tag.get("value")) and tag.get("valuetype") != "url"
    return fixed and tag.kind in ("header", "text", "hypertext", "markdown", "panel")


def read_screen(tags: Sequence[tuple[Tag, Parents]]) -> Screen:
    """Wording belongs to the control that holds or names it, or else to the next control or input."""
    controls = [tag for tag, _ in tags if is_control(tag)]
    targets = [(name.strip(), tag) for tag in controls for name in tag.get("toname").split(",")]
    marked = {name for name, tag in targets if tag.kind.endswith("labels") or tag.kind == "pairwise"}
    counts = Counter(name for name, _ in targets)
    named_by = {name: tag for name, tag in targets if name and counts[name] == 1}

    inputs: dict[str, Input] = {}
    wording: dict[str, list[str]] = {tag.get("name"): [] for tag in controls}
    headings: dict[str, Input] = {}
    pending: list[str] = []
    captioned: list[Input] = []
    has_unread = False
    for tag, parents in tags:
        name = tag.get("name")
        if is_wording(tag) and not (name and name in marked):
            words = " ".join(
                (page(tag.get("value")) if tag.kind == "hypertext" else tag.get("value")).split()
            )
            owner = next(filter(is_control, parents), named_by.get(name))
            # What has no letter, such as a count of likes, is decoration.
            if any(map(str.isalpha, words)):
                (wording[owner.get("name")] if owner else pending).append(words)
        elif item := _input(tag, parents):
            inputs[item.name] = replace(item, caption=" / ".join(pending))
            captioned += [item] * bool(pending)
            pending = []
        elif is_control(tag) and tag.kind != "relations":
            wording[name][:0] = pending
            if len(captioned) == 1:
                headings[name] = captioned[0]
            pending, captioned = [], []
        else:
            has_unread |= tag.kind in MEDIA
    questions = {name: " / ".join(words) for name, words in wording.items()}
    for name, item in headings.items():
        # A lone heading above the data, with a control that has none below it, is that control's question.
        if not questions[name]:
            questions[name], inputs[item.name] = inputs[item.name].caption, item
    return Screen(inputs, questions, " / ".join(pending), has_unread)


def _input(tag: Tag, parents: Parents) -> Input | None:
    name, value = tag.get("name"), tag.get("value") or tag.get("valuelist")
    if not value or any(parent.kind == "repeater" for parent in parents):
        return None
    if tag.kind in ("header", "markdown") and VARIABLE.search(value):
        return Input(name or VARIABLE.findall(value)[0][1:] + " (heading)", value)
    if tag.kind not in _READABLE:
        return None
    if tag.kind.startswith("audio"):
        return Input(name, value, "audio", remote=True, on_demand=True)
    if tag.kind == "image":
        return Input(name, value, "image", on_demand=not tag.get("value"))
    keys = {
        "paragraphs": (tag.get("namekey") or "author", tag.get("textkey") or "text"),
        "chat": ("role", "content"),
    }
    drawn = ("inline" if tag.flag("inline") else "page") if tag.kind == "hypertext" else ""
    return Input(name, value, tag.kind, tag.get("valuetype") == "url", keys.get(tag.kind, ()), drawn=drawn)
