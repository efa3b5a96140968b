"""Calls to an OpenAI-compatible server: the one retry loop."""

import random
import time
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from backend.environment import Environment
from backend.suggesters import NoAnswer
from backend.suggesters.completion import Completion, read_completion
from backend.suggesters.refusals import Refusal, sort, status_within
from backend.suggesters.throttle import Throttle
from backend.suggesters.timeouts import timed_out
from backend.tuning import Tuning

_LONGEST_WAIT = 60
_PAID = ("task_too_long", "refused", "timed_out")


class Rejected(NoAnswer):
    """The request may pass without this parameter."""

    def __init__(self, reason: str, parameter: str) -> None:
        super().__init__(reason, paid=reason in _PAID)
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

    def complete(self, body: dict[str, Any], optional: dict[str, Any]) -> Completion:
        attempt = 0
        while True:
            with self._throttle.slot() as slow_down:
                outcome = self._post(body, optional)
                if isinstance(outcome, Completion):
                    return outcome
                reason, parameter, wait = outcome
                if reason == "rate_limited":
                    slow_down()
            if parameter:
                raise Rejected(reason, parameter)
            if attempt >= self._tuning.retries.get(reason, 0) or (wait or 0) > _LONGEST_WAIT:
                raise NoAnswer(reason, paid=reason in _PAID)
            time.sleep(min(0.25 * 2**attempt, 10) * random.uniform(0.5, 1) if wait is None else wait)
            attempt += 1

    def _post(self, body: dict[str, Any], optional: dict[str, Any]) -> Completion | Refusal:
        began = time.monotonic()
        try:
            # The typed method spends milliseconds of CPU per call on converting what is already JSON.
            content = self._client.post("/chat/completions", body=body | optional, cast_to=bytes)
        except openai.APIStatusError as error:
            return sort(error.status_code, error.response.text, error.response.headers, optional)
        except openai.APIError as error:
            return Refusal("timed_out" if timed_out(error.__cause__, began, self._tuning) else "unreachable")
        completion = read_completion(content)
        # OpenRouter has sent its 200 by the time that a provider fails.
        if completion.error and not completion.choices and not completion.usage:
            return sort(status_within(completion.error), completion.error, {}, optional)
        return completion

    def probe(self) -> None:
        try:
            self._client.get("/models", cast_to=bytes, options={"timeout": 5})
        except openai.APIConnectionError:
            raise NoAnswer("unreachable") from None
        except openai.APIStatusError as error:
            # Not every server has this route, and a restricted key may not list models.
            if error.status_code in (400, 401) and (
                sort(error.status_code, error.response.text, {}, ()).reason == "key_rejected"
            ):
                raise NoAnswer("key_rejected") from None
