"""What a model class or another backend is given for a task, and how its prediction is checked."""

import re
from functools import lru_cache
from typing import Any

import msgspec
from defusedxml.ElementTree import fromstring

from backend.label_studio.payloads import Item, TaskPayload, read_result
from backend.suggesters import NoAnswer, prompt
from blind_policy.content import own_data
from blind_policy.controls.base import Invalid, require
from blind_policy.controls.relations import RELATIONS
from blind_policy.form import Form
from blind_policy.ledger import Answer
from blind_policy.study import Study

_OF_PLACE = {
    *(
        "start",
        "end",
        "startOffset",
        "endOffset",
        "globalOffsets",
        "channel",
        "instant",
        "ranges",
        "sequence",
    ),
    *("x", "y", "width", "height", "rotation", "radiusX", "radiusY", "points", "format", "rle"),
}


def bare_task(study: Study, task: TaskPayload) -> dict[str, Any]:
    """Without its annotations and our note, from which a model could copy."""
    given = {"id": task.id, "project": study.project, "data": own_data(task.data), "meta": task.meta or {}}
    return {**given, "annotations": [], "predictions": []}


def first_prediction(reply: Any) -> dict[str, Any]:
    if hasattr(reply, "model_dump"):
        reply = reply.model_dump()["predictions"]
    while isinstance(reply, list) and reply:
        reply = reply[0]
    if hasattr(reply, "model_dump"):
        reply = reply.model_dump()
    if not isinstance(reply, dict):
        raise NoAnswer("invalid_answer" if reply else "refused", paid=True)
    return reply


def read_prediction(
    form: Form, task: TaskPayload, prediction: dict[str, Any], label_config: str | None = None
) -> Answer:
    """Label Studio would store any label. `label_config` tells an unknown control from an unasked one."""
    form = form.for_task(task.data)
    texts = texts_of(form, task)
    try:
        # Models built on NumPy give their own kinds of number.
        plain = msgspec.to_builtins(prediction["result"], enc_hook=lambda value: value.tolist())
        _check_names(form, msgspec.convert(plain, list[dict[str, Any]]), label_config)
        result = form.checked(read_result(_with_places(msgspec.convert(plain, list[Item]))), texts)
    except TypeError, KeyError, AttributeError, msgspec.ValidationError, Invalid:
        raise NoAnswer("invalid_answer", paid=True) from None
    if not result and not all(control.may_be_empty for control in form.controls):
        raise NoAnswer("refused", paid=True)
    score = prediction.get("score")
    confidence = (
        prompt.probability(float(score)) if score is not None and hasattr(score, "__float__") else None
    )
    return Answer(result, prompt.short(prediction.get("rationale")), confidence)


def texts_of(form: Form, task: TaskPayload) -> dict[str, str]:
    return {item.name: item.shown(item.raw(task.data)) for item in form.inputs if not item.remote}


def _with_places(items: list[Item]) -> list[Item]:
    """The editor takes a region's place from the first item with its id, so later ones may leave it out."""
    places: dict[str, dict[str, Any]] = {}
    for item in (item for item in items if item.id is not None and isinstance(item.value, dict)):
        own = {key: part for key, part in item.value.items() if key in _OF_PLACE}
        if first := places.setdefault(str(item.id), own):
            item.value = item.value if own else first | item.value
    return items


def _check_names(form: Form, items: list[dict[str, Any]], label_config: str | None) -> None:
    """An item that was dropped unread would pass for an answer of "nothing applies"."""
    asked = {control.name for control in form.controls}
    for item in items:
        if item.get("type") == "relation":
            ends = {str(item.get("from_id")), str(item.get("to_id"))}
            require(RELATIONS not in asked or ends <= {str(other["id"]) for other in items if "id" in other})
        elif (name := item["from_name"]) in asked:
            require(isinstance(item["value"], dict))
        elif label_config is not None:
            require(_control_names(label_config).fullmatch(name))


@lru_cache(maxsize=256)
def _control_names(label_config: str) -> re.Pattern[str]:
    """A Repeater numbers the names of its controls."""
    elements = fromstring(label_config.strip(), forbid_dtd=True).iter()
    tags = [{key.lower(): value for key, value in element.attrib.items()} for element in elements]
    flags = {"{{idx}}", *(tag["indexflag"] for tag in tags if tag.get("indexflag"))}
    names = "|".join(re.escape(tag["name"]) for tag in tags if tag.get("name") and tag.get("toname"))
    for flag in flags:
        names = names.replace(re.escape(flag), r"\d+")
    return re.compile(names)
