"""The model's confidence in its labels, from the probabilities of the tokens that spell them."""

import json
import re
from collections.abc import Mapping, Sequence
from math import exp

from msgspec import Struct

from blind_policy.controls.base import Schema


class Token(Struct):
    token: str
    logprob: float
    top_logprobs: list[Token] | None = None


def confidence(tokens: Sequence[Token], schemas: Mapping[str, Schema]) -> float | None:
    """`schemas` are by field. None if the tokens do not spell the fields out."""
    text, product = "".join(token.token for token in tokens), 1.0
    for field, schema in schemas.items():
        found = re.compile(rf'"{field}"\s*:\s*').search(text, max(text.find("</think>"), 0))
        try:
            start, end = (
                (found.end(), json.JSONDecoder().raw_decode(text, found.end())[1]) if found else (0, 0)
            )
        except ValueError, RecursionError:
            return None
        if not end:
            return None
        labels = [json.dumps(label, ensure_ascii=False) for label in schema.get("enum", ())]
        position = 0
        for token in tokens:
            if start < position + len(token.token) and position < end:
                product *= _share(token, text[:position], text[start:end], start, labels)
            position += len(token.token)
    return product


def _share(token: Token, before: str, chosen: str, start: int, labels: Sequence[str]) -> float:
    """Some servers give probabilities from before the schema ruled tokens out, so only labels compete."""
    if chosen not in labels or not token.top_logprobs:
        return exp(min(token.logprob, 0))

    def leads_to(other: str, label: str) -> bool:
        spelled = (before + other)[start:]
        return bool(spelled) and (label.startswith(spelled) or spelled.startswith(label))

    chances = {other.token: exp(min(other.logprob, 0)) for other in (*token.top_logprobs, token)}
    possible = sum(p for other, p in chances.items() if any(leads_to(other, label) for label in labels))
    return sum(p for other, p in chances.items() if leads_to(other, chosen)) / possible if possible else 0.0
