"""Finds each token's bytes in a reply, whichever way the server reports them.

Ollama writes U+FFFD for each byte of a split character. llama.cpp lists no token until a character is
complete, and moves text that could begin a stop sequence into the next token.
"""

import re
from collections.abc import Sequence
from math import exp
from typing import NamedTuple

from msgspec import Struct

UNREADABLE = b"\xff"
"""Stands for one unknown byte of a split character. UTF-8 has no use for it."""


class Token(Struct):
    token: str
    logprob: float
    top_logprobs: list[Token] | None = None
    bytes: list[int] | None = None


class Step(NamedTuple):
    """A token, and the `others` that could have stood there. A `hidden` stretch was not reported."""

    start: int
    end: int
    chance: float = 0
    others: Sequence[tuple[bytes, float]] = ()
    hidden: bool = False


def text_of(tokens: Sequence[Token]) -> str:
    return b"".join(map(_spelling, tokens)).decode(errors="replace")


def steps_in(text: bytes, tokens: Sequence[Token]) -> list[Step]:
    """As far as the tokens spell `text`, which is the reply from its opening brace on."""
    pieces = [*map(_spelling, tokens)]
    joined = b"".join(pieces)
    # Tokens also cover thoughts and fences, which the reply's content may lack.
    braces = (found.start() for found in re.finditer(rb"\{", joined))
    length, first = max(((_common(joined[at : at + len(text)], text), at) for at in braces), default=(0, 0))
    steps, position, emitted = [], -first, -first
    for token, piece in zip(tokens, pieces, strict=True):
        listed = [(_spelling(other), other.logprob) for other in token.top_logprobs or ()]
        itself = (
            (own, logprob)
            for own, logprob in listed
            if logprob == token.logprob
            and own
            and (piece.endswith(own) if piece else text.startswith(own, max(position, 0)))
        )
        own = next(itself, (piece, token.logprob))
        emitted += len(piece)
        start = emitted - len(own[0]) if piece else position
        if start > position:
            steps.append(Step(position, start, hidden=True))
        if same := [other for other in listed if other == own] or [
            other for other in listed if other[0] == own[0] and UNREADABLE not in own[0]
        ]:
            listed.remove(same[0])
        position = start + len(own[0])
        others = [(other, _chance(logprob)) for other, logprob in listed]
        steps.append(Step(start, position, _chance(token.logprob), others))
    kept = (step for step in steps if step.end > 0 and step.start < length)
    # A token that began before the brace is judged from there on.
    return [
        _from_brace(step) if step.start < 0 else step
        for step in kept
        if step.end <= length or length == len(text)
    ]


def _from_brace(step: Step) -> Step:
    return step._replace(start=0, others=[(other[-step.start :], chance) for other, chance in step.others])


def _spelling(token: Token) -> bytes:
    given = bytes(byte & 255 for byte in token.bytes) if token.bytes else token.token.encode(errors="replace")
    return given.replace("\N{REPLACEMENT CHARACTER}".encode(), UNREADABLE)


def _chance(logprob: float) -> float:
    return exp(min(logprob, 0))


def _common(spelled: bytes, text: bytes) -> int:
    pairs = enumerate(zip(spelled, text, strict=False))
    differing = (at for at, (a, b) in pairs if a != b and not (a == UNREADABLE[0] and b > 127))
    return next(differing, min(len(spelled), len(text)))
