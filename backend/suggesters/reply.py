"""Reads the text of a language model's reply."""

import re
from typing import Any

import msgspec

from backend.suggesters import NoAnswer
from backend.suggesters.prompt import Question, probability, result_of, short
from blind_policy.controls.base import Invalid, Schema
from blind_policy.ledger import Answer

AFTER_LABELS, AFTER_CONFIDENCE = '"confidence":', '"rationale":'
"""Stop sequences. No JSON string can hold them, since its quotes are escaped."""
# Some servers leave the stop sequence in the reply.
_STOPPED = re.compile(rf",\s*+(?:{AFTER_LABELS}|{AFTER_CONFIDENCE})?\s*+\Z")


def without_thoughts(content: str) -> str:
    return content.partition("</think>")[2] if content.lstrip().startswith("<think>") else content


def _object_in(content: str) -> dict[str, Any]:
    # Without a schema, models think aloud first and put fences around their JSON.
    content = _STOPPED.sub("}", without_thoughts(content))
    try:
        return msgspec.json.decode(content[content.find("{") : content.rfind("}") + 1], type=dict[str, Any])
    except ValueError, RecursionError:
        raise NoAnswer("invalid_answer", paid=True) from None


def read_rationale(content: str) -> str:
    return short(_object_in(content).get("rationale"))


def read_reply(asked: Question, content: str) -> Answer:
    reply = _object_in(content)
    try:
        result = result_of(asked.form, reply, asked.texts)
    except Invalid:
        raise NoAnswer("invalid_answer", paid=True) from None
    stated, stopped = probability(reply.get("confidence")), bool(_STOPPED.search(content))
    return Answer(result, short(reply.get("rationale")), None, unexplained=stopped, stated=stated)


def stopped_early(content: str, schema: Schema) -> bool:
    """Whether a stop sequence may have ended the reply before its labels, in thoughts or in another order."""
    if not (rest := without_thoughts(content).strip()) or rest.endswith("{"):
        return True
    try:
        labels = schema["properties"].keys() - {"confidence", "rationale"}
        return rest.endswith(",") and not labels <= _object_in(content).keys()
    except NoAnswer:
        return "{" in rest


def breaks_schema(content: str, schema: Schema) -> bool:
    """Whether no server that enforces the schema could have sent this reply."""
    try:
        return not _fits({"confidence": 0, "rationale": ""} | _object_in(content), schema)
    except NoAnswer:
        return bool(content.strip())


def _fits(value: Any, schema: Schema) -> bool:
    if "anyOf" in schema:
        return any(_fits(value, part) for part in schema["anyOf"])
    if "enum" in schema:
        return value in schema["enum"]
    if schema.get("type") == "array":
        return isinstance(value, list) and all(_fits(item, schema["items"]) for item in value)
    if schema.get("type") == "object":
        parts = schema["properties"].items()
        return isinstance(value, dict) and all(k in value and _fits(value[k], part) for k, part in parts)
    return True
