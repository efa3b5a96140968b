"""A chat completion, as the servers that we know send it."""

from typing import Any

import msgspec
from msgspec import Struct

from backend.suggesters.tokens import Token


class Message(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None


class _Logprobs(Struct):
    content: list[Token] | None = None


class Choice(Struct):
    message: Message = msgspec.field(default_factory=Message)
    finish_reason: str | None = None
    logprobs: msgspec.Raw = msgspec.Raw(b"null")
    error: Any = None

    @property
    def text(self) -> str:
        return self.message.content or ""

    def tokens(self) -> list[Token]:
        """A reply is good without them, so odd ones are not held against it."""
        try:
            given = msgspec.json.decode(self.logprobs, type=_Logprobs | None)
        except ValueError, RecursionError:
            return []
        return (given.content if given else None) or []


class _Details(Struct):
    reasoning_tokens: int | None = None


class Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    completion_tokens_details: _Details | None = None

    @property
    def replied(self) -> int:
        """Gemini counts its thinking only in the total."""
        beyond_prompt = (self.total_tokens or 0) - self.prompt_tokens if self.prompt_tokens else 0
        return max(self.completion_tokens or 0, beyond_prompt)

    @property
    def has_thoughts(self) -> bool:
        details = self.completion_tokens_details
        return self.replied > (self.completion_tokens or 0) or bool(details and details.reasoning_tokens)


class _Bill(Struct):
    usage: Usage | None = None


class Completion(_Bill):
    choices: list[Choice] | None = None
    error: Any = None
    system_fingerprint: Any = None

    @property
    def has_thoughts(self) -> bool:
        said = (choice.message for choice in self.choices or ())
        shown = any(m.reasoning or m.reasoning_content or "<think>" in (m.content or "") for m in said)
        return shown or bool(self.usage and self.usage.has_thoughts)


def read_completion(content: bytes) -> Completion:
    """A reply that cannot be read is still paid for."""
    for kind in (Completion, _Bill):
        try:
            read = msgspec.json.decode(content, type=kind)
        except ValueError, RecursionError:
            continue
        return read if isinstance(read, Completion) else Completion(read.usage)
    return Completion()
