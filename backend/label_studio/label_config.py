"""Reads a label config into the form that the model answers."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring
from msgspec.structs import replace

from backend.label_studio.note import without_tag
from backend.label_studio.screen import MEDIA, Parents, Screen, is_control, is_wording, read_screen
from blind_policy.content import NOTE_KEY, VARIABLE, Data
from blind_policy.controls import AnyControl, kinds_of
from blind_policy.controls.base import NOTHING, Condition, Tag, Unpredictable
from blind_policy.controls.choices import Choices
from blind_policy.controls.number import Number
from blind_policy.controls.on_regions import AnyRegions
from blind_policy.controls.options import options_in
from blind_policy.controls.pairwise import Pairwise
from blind_policy.controls.per_region import PerRegion, Question
from blind_policy.controls.relations import RELATIONS, Relations
from blind_policy.errors import UserError
from blind_policy.form import Form

MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 100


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
    screen = read_screen(tags)
    named = {tag.get("name"): tag for tag, _ in tags if tag.get("name")}
    controls: dict[str, AnyControl] = {}
    left_alone = []
    asking = [(tag, parents) for tag, parents in tags if is_control(tag)]
    for tag, parents in sorted(
        asking, key=lambda pair: pair[0].flag("perregion") or pair[0].kind == "relations"
    ):
        try:
            if control := _control(tag, parents, named, screen, controls):
                controls[control.name] = control
        except Unpredictable as why:
            left_alone.append(f"{_title(tag)} is left alone: {why}.")
    if not controls:
        raise UnsupportedConfig(" ".join(["The label config has nothing to suggest.", *left_alone[:3]]))
    unread = (tag for tag, _ in tags if tag.kind in MEDIA and tag.get("name") not in screen.inputs)
    left_alone += [
        f"{_title(tag)} is not given to a language model." for tag in unread if not is_wording(tag)
    ]
    form = Form(tuple(screen.inputs.values()), _with_side_questions(controls, named), screen.remarks)
    return Reading(form, tuple(left_alone), tuple(_preselected(tags, controls)))


def _preselected(tags: Sequence[tuple[Tag, Parents]], controls: Mapping[str, AnyControl]) -> Iterator[str]:
    for tag, parents in tags:
        if not any(owner.get("toname") and owner.get("name") in controls for owner in (*parents, tag)):
            continue
        if tag.kind == "choice" and tag.flag("selected"):
            yield (
                f"The choice {tag.get('value')!r} is preselected, which anchors blind tasks too, so none "
                'counts as blind; remove selected="true".'
            )
        elif tag.kind in ("rating", "number") and tag.number("defaultvalue"):
            yield (
                f"{_title(tag)} is preselected, which anchors blind tasks too, so none counts as blind; "
                "remove defaultValue."
            )


def _with_side_questions(
    controls: Mapping[str, AnyControl], named: Mapping[str, Tag]
) -> tuple[AnyControl, ...]:
    """Most configs leave `required` off their main question, so its absence alone says nothing.

    A side question is a lone tick box, or says required="false", or comes after one that is required.
    """
    marked, after_required, has_main = [], False, False
    for control in controls.values():
        required = named[control.name].get("required").lower() if control.name in named else ""
        options = control.options if isinstance(control, Choices) else ()
        tick_box = len(options) == 1 and not getattr(control, "from_data", "")
        aside = required == "false" or (after_required and not control.shown_when)
        main_exists = has_main or any(named[c].flag("required") for c in controls if c in named)
        takes_one = isinstance(control, Choices | Number | Pairwise) and not control.may_be_empty
        if takes_one and required != "true" and (tick_box or (aside and main_exists)):
            control = replace(control, skippable=all(option.text != NOTHING for option in options))
        after_required |= required == "true"
        has_main |= not (control.skippable or control.optional)
        marked.append(control)
    return tuple(marked)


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
    return f"{tag.kind.capitalize()} {tag.get('name')!r}".removesuffix(" ''")


def _control(
    tag: Tag, parents: Parents, named: Mapping[str, Tag], screen: Screen, earlier: Mapping[str, AnyControl]
) -> AnyControl | None:
    """None for a tag that is part of another control."""
    if tag.kind == "relations":
        return _relations(tag, named, earlier)
    targets = [name.strip() for name in tag.get("toname").split(",")]
    if not kinds_of(tag.kind):
        raise Unpredictable("this kind of control is not supported")
    if tag.flag("peritem") or any(parent.kind == "repeater" for parent in parents):
        raise Unpredictable("it is asked once per item")
    if not all(name in named for name in targets):
        raise Unpredictable("it labels nothing in the config")
    target = named[targets[0]]
    kind = next((kind for kind in kinds_of(tag.kind) if target.kind in kind.ON or not kind.ON), None)
    if kind is None:
        raise Unpredictable(f"it is not supported on {_title(target)}")
    if target.kind == "video":
        # The editor stores a video's labels in the results of its boxes.
        if tag.kind == "labels":
            return None
        labels = (x for x in named.values() if x.kind == "labels" and x.get("toname") == tag.get("toname"))
        tag = tag._replace(children=tuple(labels)) if tag.kind == "videorectangle" else tag
    seen = all(
        name in screen.inputs or (is_wording(named[name]) and not screen.has_unread) for name in targets
    )
    conditions = [x for x in (*parents, tag) if x.get("visiblewhen") not in ("", "no-region-selected")]
    if tag.flag("perregion"):
        conditions = [x for x in conditions if x.get("visiblewhen") != "region-selected"]
    fields: dict[str, Any] = {
        "name": tag.get("name"),
        "to_name": targets[0],
        "also_to": tuple(targets[1:]),
        "question": screen.questions.get(tag.get("name"), ""),
        "shown_when": tuple(_condition(x, earlier) for x in conditions),
        "askable": seen and not kind.DRAWN,
    }
    control = cast(AnyControl, kind(**fields | kind.parse(tag, target)))
    return _per_region(control, (*parents, tag), fields, earlier) if tag.flag("perregion") else control


def _per_region(
    inner: AnyControl, tags: Parents, fields: dict[str, Any], earlier: Mapping[str, AnyControl]
) -> PerRegion:
    if not isinstance(inner, Question):
        raise Unpredictable("this kind of control is not supported for each region")
    marking = [c for c in earlier.values() if isinstance(c, AnyRegions) and c.to_name == inner.to_name]
    for tag in (
        tag for tag in tags if tag.get("visiblewhen") == "region-selected" and tag.get("whentagname")
    ):
        marking = [control for control in marking if control.name == tag.get("whentagname")]
    labels = next((tag.get("whenlabelvalue") for tag in reversed(tags) if tag.get("whenlabelvalue")), "")
    when = tuple(filter(None, labels.split(",")))
    return PerRegion(**fields | _on(marking), optional=inner.optional, inner=inner, when_labelled=when)


def _relations(tag: Tag, named: Mapping[str, Tag], earlier: Mapping[str, AnyControl]) -> Relations:
    marking = [control for control in earlier.values() if isinstance(control, AnyRegions)]
    if RELATIONS in earlier or RELATIONS in named:
        raise Unpredictable(f"another tag has the name {RELATIONS}")
    if not (options := tuple(options_in(tag, "relation"))):
        raise Unpredictable("it has no labels")
    fields = _on(marking)
    return Relations(name=RELATIONS, to_name=marking[0].to_name, options=options, **fields)


def _on(marking: Sequence[AnyRegions]) -> dict[str, Any]:
    if not marking:
        raise Unpredictable("it is about regions, and no supported control marks them")
    if len({(type(control), control.to_name) for control in marking}) > 1:
        raise Unpredictable("it is about regions of several kinds or inputs")
    names = tuple(control.name for control in marking)
    return {"regions": marking[0], "marked_by": names, "askable": marking[0].askable}


def _condition(tag: Tag, earlier: Mapping[str, AnyControl]) -> Condition:
    when, control, values = tag.get("visiblewhen"), tag.get("whentagname"), tag.get("whenchoicevalue")
    if (
        when not in ("choice-selected", "choice-unselected")
        or control not in earlier
        or earlier[control].follows
    ):
        raise Unpredictable(
            "whether it is shown does not depend on an earlier control that the model answers"
        )
    return Condition(control, tuple(values.split(",")) if values else (), when == "choice-selected")
