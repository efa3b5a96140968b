"""Calls to an OpenAI-compatible server: the one retry loop, and what each refusal means."""

import random
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from backend.environment import Environment
from backend.suggesters import NoAnswer
from backend.suggesters.throttle import Throttle
from backend.suggesters.timeouts import GATEWAY_STATUSES, timed_out
from backend.tuning import Tuning

_STATUS_REASONS = {
    401: "key_rejected",
    402: "quota_exhausted",
    403: "key_rejected",
    404: "unknown_model",
    413: "task_too_long",
}
_TOO_LONG = ("context length", "context size", "context window")
_LONGEST_WAIT = 60
_PAID = ("task_too_long", "refused", "timed_out")


class Rejected(Exception):
    """The server does not take this parameter."""

    def __init__(self, parameter: str) -> None:
        self.parameter = parameter


class ChatServer:
    def __init__(self, environment: Environment, concurrency: int, tuning: Tuning) -> None:
        url = urlsplit(environment.get("OPENAI_BASE_URL") or "https://api.openai.com/v1")
        # Local servers want no key, but the client refuses to start without one.
        key, query = environment.get("OPENAI_API_KEY") or "none", dict(parse_qsl(url.query))
        self._client = openai.OpenAI(
            api_key=key,
            base_url=url._replace(query="").geturl(),
            default_query=query,
            # Azure's deployment addresses, which carry an api-version, take the key in a header of their own.
            default_headers={"api-key": key} if "api-version" in query else None,
            timeout=openai.Timeout(tuning.model, connect=5),
            max_retries=0,
        )
        self._throttle, self._tuning = Throttle(concurrency), tuning

    def complete(self, body: dict[str, Any], optional: dict[str, Any]) -> bytes:
        attempt = 0
        while True:
            with self._throttle.slot() as slow_down:
                began = time.monotonic()
                try:
                    # The typed method spends milliseconds of CPU per call on converting what is already JSON.
                    return self._client.post("/chat/completions", body=body | optional, cast_to=bytes)
                except openai.APIError as error:
                    late = timed_out(error.__cause__, began, self._tuning)
                    reason, wait = _reason(error, optional, late), _retry_after(error)
                if reason == "rate_limited":
                    slow_down()
            if attempt >= self._tuning.retries.get(reason, 0) or (wait or 0) > _LONGEST_WAIT:
                raise NoAnswer(reason, paid=reason in _PAID)
            time.sleep(min(0.25 * 2**attempt, 10) * random.uniform(0.5, 1) if wait is None else wait)
            attempt += 1

    def probe(self) -> None:
        try:
            self._client.get("/models", cast_to=bytes, options={"timeout": 5})
        except openai.APIConnectionError:
            raise NoAnswer("unreachable") from None
        except openai.APIStatusError as error:
            # Not every server has this route, and a restricted key may not list models.
            if error.status_code == 401:
                raise NoAnswer("key_rejected") from None


def _reason(error: openai.APIError, optional: dict[str, Any], late: bool) -> str:
    if not isinstance(error, openai.APIStatusError):
        return "timed_out" if late else "unreachable"
    said, status = error.message.lower(), error.status_code
    if "insufficient_quota" in (error.type, error.code):
        return "quota_exhausted"
    if status in GATEWAY_STATUSES:
        return "timed_out"
    if status == 429:
        return "rate_limited"
    if error.code == "content_filter":
        return "refused"
    # Reasoning models reject several. The error names which, and that is surer than the model's name.
    for name in optional:
        if error.param == name or name in said or (name == "response_format" and "json_schema" in said):
            raise Rejected(name)
    if error.code == "context_length_exceeded" or any(words in said for words in _TOO_LONG):
        return "task_too_long"
    return _STATUS_REASONS.get(status, "server_error" if status >= 500 else "request_rejected")


def _retry_after(error: openai.APIError) -> float | None:
    headers: Mapping[str, str] = error.response.headers if isinstance(error, openai.APIStatusError) else {}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if headers.get(name, "").replace(".", "", 1).isdecimal():
            return float(headers[name]) * unit
    return None
