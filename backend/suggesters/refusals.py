"""Sorts a model server's error: adapt the request, wait, fail this task, or stop everything."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from backend.suggesters.timeouts import GATEWAY_STATUSES

# Other keys, such as `input` and `flagged_input`, repeat our request and the task.
_TELLING = {"error", "message", "msg", "detail", "details", "metadata", "raw"}
_TELLING |= {"code", "type", "status", "reason", "param", "loc", "violations", "quotaId"}
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance|insufficient (credits|balance)|billing_hard_limit|billing_not_active"
    r"|specified (workspace )?api usage limits|perday"
)
_BAD_KEY = re.compile(r"api[ _-]key[ _](not valid|invalid|expired)|(invalid|incorrect)[ _](x-)?api[ _-]key")
_NO_MODEL = re.compile(r"model_not_found|not a valid model|deploymentnotfound")
_MODERATED = re.compile(r"content_filter|content_policy|moderation|flagged|guardrail")
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|prompt is too long|input token count|maximum model length"
    r"|request[ _]too[ _]large|string_above_max_length"
)
_SCHEMA = re.compile(r"json[ _]schema|response_?schema|response_mime_type|structured output")
_BY_STATUS = {401: "key_rejected", 402: "quota_exhausted", 403: "key_rejected", 404: "unknown_model"}


class Refusal(NamedTuple):
    """Without the `parameter`, if one is named, the request may pass. `wait` is in seconds."""

    reason: str
    parameter: str = ""
    wait: float | None = None


def status_within(error: Any) -> int:
    """Of an error that came with HTTP 200."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if re.fullmatch(r"[45]\d\d", code) else 500


def sort(status: int, body: Any, headers: Mapping[str, str], optional: Collection[str]) -> Refusal:
    """`optional` are the parameters that the request can do without."""
    said, wait = " ".join(_words(body)).lower(), _retry_after(headers)
    if status in GATEWAY_STATUSES:
        return Refusal("timed_out")
    if status == 529 or (status == 402 and wait is not None and "in_flight" in str(body)):
        return Refusal("rate_limited", wait=wait)
    if status >= 500:
        # Whatever it mentions, a server's own failure says nothing of what the server takes.
        return Refusal("task_too_long" if _TOO_LONG.search(said) else "server_error", wait=wait)
    for reason, words in (
        ("quota_exhausted", _NO_CREDIT),
        ("key_rejected", _BAD_KEY),
        ("unknown_model", _NO_MODEL),
        ("refused", _MODERATED),
    ):
        if words.search(said):
            return Refusal(reason)
    if status == 413 or _TOO_LONG.search(said):
        # It may be the room that we keep for the reply that does not fit.
        return Refusal("task_too_long", _named(said, [name for name in optional if name.startswith("max_")]))
    if status == 429:
        return Refusal("rate_limited", wait=wait)
    named = _named(_SCHEMA.sub("response_format", said), optional) if status in (400, 403, 422) else ""
    return Refusal(_BY_STATUS.get(status, "request_rejected"), named)


def _named(said: str, parameters: Collection[str]) -> str:
    """The first that is mentioned. A message may go on to recommend another."""
    found = re.search(rf"\b({'|'.join(parameters)})\b", said) if parameters else None
    return found[0] if found else ""


def _words(body: Any, depth: int = 0) -> Iterator[str]:
    """Gemini's errors are lists, and OpenRouter's hold the provider's as JSON in a string."""
    if isinstance(body, str | bytes) and body[:1] in ("{", "[", b"{", b"["):
        with suppress(ValueError, RecursionError):
            body = msgspec.json.decode(body)
    if isinstance(body, dict):
        body = [body[key] for key in sorted(body.keys() & _TELLING, key=lambda key: (key != "param", key))]
    if isinstance(body, str):
        yield body
    elif isinstance(body, list) and depth < 12:
        for part in body:
            yield from _words(part, depth + 1)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if headers.get(name, "").replace(".", "", 1).isdecimal():
            return float(headers[name]) * unit
    return None
