"""Reads a label config into the form that the model answers."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from backend.label_studio.note import without_tag
from backend.label_studio.task_text import NOTE_KEY, VARIABLE
from blind_policy.errors import UserError
from blind_policy.form import Choice, Choices, Condition, Form, Input

MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 100

_MEDIA = {"image", "audio", "audioplus", "video", "timeseries", "hypertext", "paragraphs", "table", "pdf"}


class UnsupportedConfig(UserError):
    pass


class _Unpredictable(Exception):
    """Its text completes "<control> is left alone: ..."."""


class Reading(NamedTuple):
    form: Form
    warnings: tuple[str, ...]


class _Tag(NamedTuple):
    """Label Studio ignores the case of tag and attribute names."""

    kind: str
    attributes: dict[str, str]
    element: Element
    parents: tuple["_Tag", ...]

    def get(self, name: str) -> str:
        return self.attributes.get(name, "")

    def __str__(self) -> str:
        return f"{self.element.tag} {self.get('name')!r}"


@lru_cache(maxsize=256)
def read_config(xml: str) -> Reading:
    tags = list(_walk(_parse(without_tag(xml)), ()))
    if any(f"${NOTE_KEY}" in VARIABLE.findall(tag.get("value")) for tag in tags if tag.kind != "markdown"):
        raise UnsupportedConfig(
            f"The label config uses ${NOTE_KEY}, where blind-policy puts its note; rename it."
        )
    named = {tag.get("name"): tag for tag in tags if tag.get("name")}
    controls: dict[str, Choices] = {}
    warnings = [f"{tag} is not given to the model." for tag in tags if tag.kind in _MEDIA]
    left_alone = []
    question = ""
    for tag in tags:
        if tag.kind == "header" and not VARIABLE.search(tag.get("value")):
            question = tag.get("value") or (tag.element.text or "").strip()
        elif tag.get("toname"):
            try:
                controls[tag.get("name")] = _choices(tag, named, controls, question)
            except _Unpredictable as why:
                left_alone.append(f"{tag} is left alone: {why}.")
            question = ""
        elif tag.kind == "choice" and tag.get("selected").lower() == "true":
            warnings.append(
                f"The choice {tag.get('value')!r} is preselected, which anchors blind tasks too; "
                'remove selected="true".'
            )
    if not controls:
        raise UnsupportedConfig(
            " ".join(
                [
                    "The label config has no Choices on a Text, so there is nothing to suggest.",
                    *left_alone[:3],
                ]
            )
        )
    inputs = tuple(
        Input(tag.get("name") or tag.kind, tag.get("value"))
        for tag in tags
        if (tag.kind == "text" and tag.get("valuetype") != "url")
        or (tag.kind == "header" and VARIABLE.search(tag.get("value")))
    )
    return Reading(Form(inputs, tuple(controls.values())), (*left_alone, *warnings))


def _parse(xml: str) -> Element:
    if len(xml) > MAX_CHARACTERS:
        raise UnsupportedConfig(f"The label config is longer than {MAX_CHARACTERS:,} characters.")
    try:
        return fromstring(xml.strip(), forbid_dtd=True)
    except DefusedXmlException:
        raise UnsupportedConfig("The label config declares a DTD or entities; remove them.") from None
    except ParseError as error:
        raise UnsupportedConfig(f"The label config is not valid XML: {error}.") from None


def _walk(element: Element, parents: tuple[_Tag, ...]) -> Iterator[_Tag]:
    if len(parents) > MAX_DEPTH:
        raise UnsupportedConfig(f"The label config is nested more than {MAX_DEPTH} deep.")
    tag = _Tag(element.tag.lower(), {k.lower(): v for k, v in element.attrib.items()}, element, parents)
    yield tag
    for child in element:
        yield from _walk(child, (*parents, tag))


def _choices(tag: _Tag, named: dict[str, _Tag], earlier: dict[str, Choices], question: str) -> Choices:
    target = named.get(tag.get("toname"))
    if tag.kind != "choices":
        raise _Unpredictable("only Choices are supported")
    if target is None or target.kind != "text" or target.get("valuetype") == "url":
        raise _Unpredictable("it does not label a Text that is held in the task")
    if tag.get("perregion").lower() == "true" or any(parent.kind == "repeater" for parent in tag.parents):
        raise _Unpredictable("it is asked once per region or item")
    options = [option for option in _walk(tag.element, ()) if option.kind == "choice"]
    if tag.get("value") or any(VARIABLE.search(option.get("value")) for option in options):
        raise _Unpredictable("its choices come from the task's data")
    if tag.get("allownested").lower() == "true":
        raise _Unpredictable("its choices are nested")
    choices = tuple(Choice(o.get("value"), o.get("alias"), o.get("hint")) for o in options if o.get("value"))
    if not choices:
        raise _Unpredictable("it has no choices")
    conditions = tuple(_condition(x, earlier) for x in (*tag.parents, tag) if x.get("visiblewhen"))
    multiple = tag.get("choice") == "multiple"
    return Choices(tag.get("name"), tag.get("toname"), choices, multiple, question, conditions)


def _condition(tag: _Tag, earlier: dict[str, Choices]) -> Condition:
    when, control, values = tag.get("visiblewhen"), tag.get("whentagname"), tag.get("whenchoicevalue")
    if when not in ("choice-selected", "choice-unselected") or control not in earlier:
        raise _Unpredictable(
            "whether it is shown does not depend on an earlier control that the model answers"
        )
    return Condition(control, tuple(values.split(",")) if values else (), when == "choice-selected")
