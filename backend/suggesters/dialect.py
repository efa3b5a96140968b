"""What has been learnt of how a server takes one model and prompt, and the request that follows from it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from backend.suggesters.prompt import Question
from blind_policy.controls.base import Schema

_THINKING_TOKENS = 16_000


class Call(NamedTuple):
    """`most` limits the reply's tokens, apart from thinking. A `scored` call asks for logprobs."""

    model: str
    system: str
    asked: Question
    schema: Schema | None
    most: int
    scored: bool = False
    stop: str = ""


@dataclass
class Dialect:
    """`rejected` holds parameters, and "top_logprobs" only says that 20 of them are too many."""

    rejected: set[str] = field(default_factory=set)
    ignores_schema: bool = False
    thinks: bool = False
    gives_logprobs: bool = False
    unmeasured: set[str] = field(default_factory=set)

    def body(self, call: Call, rejected: set[str]) -> dict[str, Any]:
        """All that tasks share comes first, where servers can cache it."""
        told = call.system
        if call.schema and (self.ignores_schema or "response_format" in rejected):
            schema = msgspec.json.encode(call.schema).decode()
            told += f"\n\nReply with one JSON object of this schema:\n{schema}"
        messages = [{"role": "system", "content": told}, {"role": "user", "content": call.asked.content()}]
        return {"model": call.model, "messages": messages}

    def optional(self, call: Call, rejected: set[str]) -> dict[str, Any]:
        wanted: dict[str, Any] = {"temperature": 0, cap(rejected): call.most + _THINKING_TOKENS * self.thinks}
        if call.stop:
            wanted["stop"] = [call.stop]
        if call.schema:
            described = {"name": "label", "strict": True, "schema": call.schema}
            wanted["response_format"] = {"type": "json_schema", "json_schema": described}
        sent = {name: value for name, value in wanted.items() if name not in rejected}
        if call.scored and "logprobs" not in rejected:
            sent |= {"logprobs": True, "top_logprobs": 5 if "top_logprobs" in rejected else 20}
        return sent


def cap(rejected: set[str]) -> str:
    """Ollama knows only the older name, and OpenAI's reasoning models take only the newer."""
    return "max_completion_tokens" if "max_tokens" in rejected else "max_tokens"


def without(rejected: set[str], parameter: str) -> set[str]:
    return rejected | {"logprobs" if parameter in rejected else parameter}
