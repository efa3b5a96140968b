"""Reads the text of a language model's reply."""

from typing import Any

import msgspec

from backend.suggesters import NoAnswer
from backend.suggesters.prompt import Question, probability, result_of, short
from blind_policy.controls.base import Invalid
from blind_policy.ledger import Answer


def without_thoughts(content: str) -> str:
    return content.partition("</think>")[2] if content.lstrip().startswith("<think>") else content


def _object_in(content: str) -> dict[str, Any]:
    # Without a schema, models think aloud first and put fences around their JSON.
    content = without_thoughts(content)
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
    return Answer(result, short(reply.get("rationale")), probability(reply.get("confidence")))
