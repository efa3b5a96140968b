"""The probability of the model's labels among the labels, from those of the tokens that spell them.

A server lists only its likeliest tokens, so each step gives a lower and an upper bound. Where they are far
apart there is no confidence.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from backend.suggesters.tokens import UNREADABLE, Step, Token, steps_in, text_of
from blind_policy.controls.base import Schema

__all__ = ["Token", "confidence"]

UNSPELLED = "the server's tokens do not spell the label out"
SPLIT = "the labels' characters are split over tokens that the server leaves out or garbles"
UNLISTED = "the other labels are not among the tokens that the server lists"
SAMPLED = "the server gives probabilities from after its temperature has been applied"

_TOLERANCE = 0.04
_SPACE = re.compile(rb'("(?:\\.|[^"\\])*"?)|\s+', re.DOTALL)
_KEY = re.compile(r'\s*[{,]\s*("\w+")\s*:\s*')


class _Unmeasurable(Exception):
    pass


class _Bounds(NamedTuple):
    low: float = 1
    high: float = 1
    doubt: str = ""

    def times(self, other: _Bounds) -> _Bounds:
        wider = other.high - other.low > self.high - self.low
        return _Bounds(self.low * other.low, self.high * other.high, other.doubt if wider else self.doubt)


class _Member(NamedTuple):
    """A field of the reply. Its key is at `start`, and its value ends at `end`, both in bytes."""

    start: int
    end: int
    value: Any


def confidence(
    tokens: Sequence[Token],
    schemas: Mapping[str, Schema],
    content: str = "",
    absent: Callable[[str], None] = lambda _: None,
) -> float | None:
    """`schemas` are by field, with `uniqueItems` where order means nothing. `absent` is told why not."""
    content = content or text_of(tokens)
    content = content[content.find("{") :]
    text, members, bounds = content.encode(errors="replace"), _members(content), _Bounds()
    steps = steps_in(text, tokens)
    try:
        for field, schema in schemas.items():
            if field not in members:
                raise _Unmeasurable(UNSPELLED)
            member = members[field]
            own = [step for step in steps if step.end > member.start and step.start <= member.end]
            options = _options(field, schema, member.value, b"\\u" in text[member.start : member.end])
            bounds = bounds.times(_among(options, text, member, own) if options else _free(text, member, own))
        if bounds.high - bounds.low > _TOLERANCE:
            raise _Unmeasurable(bounds.doubt)
    except _Unmeasurable as reason:
        absent(str(reason))
        return None
    return round(bounds.low, 12)


def _members(content: str) -> dict[str, _Member]:
    members, position = {}, 0
    while key := _KEY.match(content, position):
        try:
            value, position = json.JSONDecoder().raw_decode(content, key.end())
        except ValueError, RecursionError:
            break
        start, end = (len(content[:at].encode(errors="replace")) for at in (key.start(1), position))
        members[key[1].strip('"')] = _Member(start, end, value)
    return members


def _listed(schema: Schema) -> list[Any]:
    """Every value that the schema allows, if they can be listed."""
    if parts := [_listed(part) for part in schema.get("anyOf", ())]:
        return [value for part in parts for value in part] if all(parts) else []
    by_type: dict[str, list[Any]] = {"null": [None], "boolean": [True, False]}
    return list(schema.get("enum") or by_type.get(str(schema.get("type")), ()))


def _options(field: str, schema: Schema, value: Any, escaped: bool) -> dict[bytes, bool]:
    """Each way in which the field could have begun, and whether it leads to the answer that was given."""

    def spelled(label: Any) -> str:
        return json.dumps(label, ensure_ascii=escaped)

    options: dict[str, bool] = {}
    if schema.get("uniqueItems") and isinstance(value, list) and (labels := _listed(schema.get("items", {}))):
        for count in range(len(value) + 1):
            so_far, left = [*map(spelled, value[:count])], value[count:]
            options[f"[{','.join(so_far)}]"] = not left
            for label in labels:
                if label not in value[:count]:
                    options[f"[{','.join([*so_far, spelled(label)])}"] = label in left
    for label in _listed(schema):
        # Without the comma, a rating of 1 would be the start of a rating of 10.
        options[spelled(label) + "," * (type(label) is int)] = label == value
    return {f'"{field}":{option}'.encode(errors="replace"): right for option, right in options.items()}


def _squeezed(text: bytes) -> bytes:
    return _SPACE.sub(rb"\1", text)


def _among(options: Mapping[bytes, bool], text: bytes, member: _Member, steps: Sequence[Step]) -> _Bounds:
    """Servers may give probabilities from before the schema ruled tokens out, so only labels compete."""

    def fitting(live: set[bytes], spelled: bytes) -> set[bytes]:
        spelled = _squeezed(spelled[member.start :])
        spelled = spelled.replace(b"}", b",") if type(member.value) is int else spelled
        return {option for option in live if option.startswith(spelled) or spelled.startswith(option)}

    bounds, live = _Bounds(), set(options)
    for step in steps:
        # An option that has been spelled in full is behind us, and fits whatever follows.
        so_far = _squeezed(text[member.start : step.start])
        live = {option for option in live if not so_far.startswith(option)}
        left = fitting(live, text[: step.end])
        if lost := {option for option in live - left if not options[option]}:
            ours, theirs, unseen, garbled = step.chance, 0.0, set(lost), []
            for other, chance in step.others:
                if UNREADABLE in other:
                    could_be = fitting(lost, text[: step.start] + other.partition(UNREADABLE)[0])
                    garbled += [chance] * any(not option.isascii() for option in could_be)
                elif (fits := fitting(live, text[: step.start] + other)) and fits != live:
                    # A model that meant our label would have begun it with the same token.
                    if fits & lost or not any(options[option] for option in fits):
                        theirs, unseen = theirs + chance, unseen - fits
                    else:
                        ours += chance
            bounds = bounds.times(_share(step, ours, theirs, len(unseen), garbled))
        live = left
    if not any(options.values()) or not all(options[option] for option in live):
        raise _Unmeasurable(UNSPELLED)
    return bounds


def _share(step: Step, ours: float, theirs: float, unseen: int, garbled: Sequence[float]) -> _Bounds:
    """Each of the `unseen` rivals has one token, which is `garbled` or is not listed."""
    if step.hidden:
        raise _Unmeasurable(SPLIT)
    listed = [step.chance, *(chance for _, chance in step.others)]
    if step.chance == 1 and not any(listed[1:]):
        raise _Unmeasurable(SAMPLED)
    rest = max(0.0, 1 - sum(listed))
    least = min(listed[1:], default=rest)
    unknown = sum(sorted(garbled)[::-1][:unseen]) + min(rest, least * max(0, unseen - len(garbled)))
    if not ours + theirs:
        raise _Unmeasurable(UNLISTED)
    return _Bounds(ours / (ours + theirs + unknown), ours / (ours + theirs), SPLIT if garbled else UNLISTED)


def _free(text: bytes, member: _Member, steps: Sequence[Step]) -> _Bounds:
    """Spans, text and numbers have no list of rivals, so this is the probability of that very value."""
    if not steps or steps[-1].end < member.end - 1:
        raise _Unmeasurable(UNSPELLED)
    whole = _squeezed(text[member.start :])
    forced = whole[: whole.index(b":") + 1 + isinstance(member.value, str | list | dict)]
    product = 1.0
    for step in steps:
        if len(_squeezed(text[member.start : step.end])) <= len(forced) or step.start >= member.end:
            continue
        if step.hidden:
            raise _Unmeasurable(SPLIT)
        others = [(_squeezed((text[: step.start] + o)[member.start :]), p) for o, p in step.others]
        ours = step.chance + sum(p for spelled, p in others if whole.startswith(spelled))
        possible = 1.0
        if len(_squeezed(text[member.start : step.start])) < len(forced):
            possible -= sum(p for s, p in others if not (s.startswith(forced) or forced.startswith(s)))
        product *= min(1, ours / max(possible, ours)) if ours else 0
    return _Bounds(product, product)
