"""Reads a label config into the form that the model answers."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, cast
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from backend.label_studio.note import without_tag
from blind_policy.content import NOTE_KEY, VARIABLE, Data, Input
from blind_policy.controls import KINDS, AnyControl
from blind_policy.controls.base import Condition, Tag, Unpredictable
from blind_policy.errors import UserError
from blind_policy.form import Form

MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 100

_READABLE = {"text", "hypertext", "paragraphs", "table", "image"}
_OTHER_MEDIA = {"audio", "audioplus", "video", "timeseries", "pdf", "list", "chat"}

Parents = tuple[Tag, ...]


class UnsupportedConfig(UserError):
    pass


class Reading(NamedTuple):
    """`left_alone` names each control and input that no source is asked about, and why."""

    form: Form
    left_alone: tuple[str, ...]
    preselected: tuple[str, ...]

    def preselects(self, data: Data) -> bool:
        """Whether the task opens with a choice already made."""
        return bool(self.preselected) or any(control.preselects(data) for control in self.form.controls)


@lru_cache(maxsize=256)
def read_config(xml: str) -> Reading:
    tags = list(_walk(_tag(_parse(without_tag(xml)), 0), ()))
    if any(f"${NOTE_KEY}" in VARIABLE.findall(tag.get("value")) for tag, _ in tags if tag.kind != "markdown"):
        raise UnsupportedConfig(
            f"The label config uses ${NOTE_KEY}, where blind-policy puts its note; rename it."
        )
    named = {tag.get("name"): tag for tag, _ in tags if tag.get("name")}
    inputs = {item.name: item for tag, parents in tags if (item := _input(tag, parents))}
    controls: dict[str, AnyControl] = {}
    left_alone, preselected, question = [], [], ""
    for tag, parents in tags:
        if tag.kind == "header" and not VARIABLE.search(tag.get("value")):
            question = tag.get("value")
        elif tag.get("toname") and tag.kind != "filter":
            try:
                controls[tag.get("name")] = _control(tag, parents, named, inputs, controls, question)
            except Unpredictable as why:
                left_alone.append(f"{_title(tag)} is left alone: {why}.")
            question = ""
        if not any(owner.get("toname") and owner.get("name") in controls for owner in (*parents, tag)):
            continue
        if tag.kind == "choice" and tag.flag("selected"):
            preselected.append(
                f"The choice {tag.get('value')!r} is preselected, which anchors blind tasks too, so none "
                'counts as blind; remove selected="true".'
            )
        elif tag.kind in ("rating", "number") and tag.number("defaultvalue"):
            preselected.append(
                f"{_title(tag)} is preselected, which anchors blind tasks too, so none counts as blind; "
                "remove defaultValue."
            )
    if not controls:
        raise UnsupportedConfig(" ".join(["The label config has nothing to suggest.", *left_alone[:3]]))
    media = (tag for tag, _ in tags if tag.kind in _READABLE | _OTHER_MEDIA and tag.get("name") not in inputs)
    left_alone += [f"{_title(tag)} is not given to a language model." for tag in media]
    return Reading(
        Form(tuple(inputs.values()), tuple(controls.values())), tuple(left_alone), tuple(preselected)
    )


def _parse(xml: str) -> Element:
    if len(xml) > MAX_CHARACTERS:
        raise UnsupportedConfig(f"The label config is longer than {MAX_CHARACTERS:,} characters.")
    try:
        return fromstring(xml.strip(), forbid_dtd=True)
    except DefusedXmlException:
        raise UnsupportedConfig("The label config declares a DTD or entities; remove them.") from None
    except (ParseError, ValueError) as error:
        raise UnsupportedConfig(f"The label config is not valid XML: {error}.") from None


def _tag(element: Element, depth: int) -> Tag:
    if depth > MAX_DEPTH:
        raise UnsupportedConfig(f"The label config is nested more than {MAX_DEPTH} deep.")
    attributes = {name.lower(): value for name, value in element.attrib.items()}
    if not attributes.get("value") and (text := (element.text or "").strip()):
        attributes["value"] = text
    return Tag(element.tag.lower(), attributes, tuple(_tag(child, depth + 1) for child in element))


def _walk(tag: Tag, parents: Parents) -> Iterator[tuple[Tag, Parents]]:
    yield tag, parents
    for child in tag.children:
        yield from _walk(child, (*parents, tag))


def _title(tag: Tag) -> str:
    return f"{tag.kind.capitalize()} {tag.get('name')!r}"


def _input(tag: Tag, parents: Parents) -> Input | None:
    value = tag.get("value")
    if not value or any(parent.kind == "repeater" for parent in parents):
        return None
    if tag.kind in ("header", "markdown") and VARIABLE.search(value):
        return Input(tag.get("name") or VARIABLE.findall(value)[0][1:] + " (heading)", value)
    if tag.kind not in _READABLE:
        return None
    keys = (tag.get("namekey") or "author", tag.get("textkey") or "text") if tag.kind == "paragraphs" else ()
    return Input(
        tag.get("name"), value, tag.kind, tag.get("valuetype") == "url" and tag.kind != "image", keys
    )


def _control(
    tag: Tag,
    parents: Parents,
    named: Mapping[str, Tag],
    inputs: Mapping[str, Input],
    earlier: Mapping[str, AnyControl],
    question: str,
) -> AnyControl:
    targets = [name.strip() for name in tag.get("toname").split(",")]
    if tag.kind not in KINDS:
        raise Unpredictable("this kind of control is not supported")
    if tag.flag("perregion") or tag.flag("peritem") or any(parent.kind == "repeater" for parent in parents):
        raise Unpredictable("it is asked once per region or item")
    if not all(name in named for name in targets):
        raise Unpredictable("it labels nothing in the config")
    fields: dict[str, Any] = {
        "name": tag.get("name"),
        "to_name": tag.get("toname"),
        "question": question,
        "shown_when": tuple(_condition(x, earlier) for x in (*parents, tag) if x.get("visiblewhen")),
        "askable": all(name in inputs for name in targets),
    }
    kind = KINDS[tag.kind]
    return cast(AnyControl, kind(**fields | kind.parse(tag, named[targets[0]])))


def _condition(tag: Tag, earlier: Mapping[str, AnyControl]) -> Condition:
    when, control, values = tag.get("visiblewhen"), tag.get("whentagname"), tag.get("whenchoicevalue")
    if when not in ("choice-selected", "choice-unselected") or control not in earlier:
        raise Unpredictable(
            "whether it is shown does not depend on an earlier control that the model answers"
        )
    return Condition(control, tuple(values.split(",")) if values else (), when == "choice-selected")
