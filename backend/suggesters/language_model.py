"""Any OpenAI-compatible server, through structured output."""

from collections import defaultdict
from typing import Any

import msgspec
import openai
from msgspec import Struct

from backend.environment import Environment
from backend.label_studio.payloads import TaskPayload
from backend.suggesters import NoAnswer, prompt
from blind_policy.ledger import Answer
from blind_policy.study import ModelVersion, Source, Study

KIND = "openai"

# Reasoning models reject both. The error names the parameter, which is surer than the model's name.
_OPTIONAL = {"temperature": 0, "max_tokens": 1000}
_STATUS_REASONS = {401: "key_rejected", 403: "key_rejected", 404: "unknown_model", 429: "rate_limited"}


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(Struct):
    choices: list[_Choice]


class LanguageModel:
    concurrency = 64

    def __init__(self, environment: Environment) -> None:
        self._model = environment.get("OPENAI_MODEL")
        self._client = openai.OpenAI(
            # Local servers want no key, but the client refuses to start without one.
            api_key=environment.get("OPENAI_API_KEY") or "none",
            base_url=environment.get("OPENAI_BASE_URL") or "https://api.openai.com/v1",
            timeout=openai.Timeout(120, connect=5),
            max_retries=2,
        )
        self._rejected: defaultdict[str, set[str]] = defaultdict(set)

    def source(self, study: Study) -> Source:
        return Source(KIND, self._model)

    def answer(self, study: Study, version: ModelVersion, task: TaskPayload) -> Answer:
        if version.source.kind != KIND:
            raise NoAnswer("other_model")
        answer_format = {"name": "label", "strict": True, "schema": prompt.schema(version.form)}
        body = {
            "model": version.source.name,
            "messages": [
                {"role": "system", "content": version.prompt},
                {"role": "user", "content": prompt.user_message(version.form, task.data)},
            ],
            "response_format": {"type": "json_schema", "json_schema": answer_format},
        }
        try:
            choice = msgspec.json.decode(self._post(body), type=_Completion).choices[0]
        except (ValueError, IndexError):
            raise NoAnswer("invalid_answer", paid=True) from None
        if choice.message.refusal or choice.finish_reason == "content_filter":
            raise NoAnswer("refused", paid=True)
        if choice.finish_reason == "length":
            raise NoAnswer("cut_off", paid=True)
        return prompt.read_reply(version.form, choice.message.content or "")

    def _post(self, body: dict[str, Any]) -> bytes:
        rejected = self._rejected[body["model"]]
        optional = {name: value for name, value in _OPTIONAL.items() if name not in rejected}
        try:
            # The typed method spends milliseconds of CPU per call on converting what is already JSON.
            return self._client.post("/chat/completions", body=body | optional, cast_to=bytes)
        except openai.APIStatusError as error:
            if error.status_code == 400 and error.param in optional:
                rejected.add(error.param)
                return self._post(body)
            fallback = "server_error" if error.status_code >= 500 else "request_rejected"
            raise NoAnswer(_STATUS_REASONS.get(error.status_code, fallback)) from None
        except openai.APITimeoutError:
            raise NoAnswer("timed_out") from None
        except openai.APIConnectionError:
            raise NoAnswer("unreachable") from None
