"""Any OpenAI-compatible server, through structured output where it has that."""

from collections import defaultdict
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from backend.environment import Environment
from backend.label_studio.payloads import TaskPayload
from backend.suggesters import Meter, NoAnswer, logprobs, prompt
from backend.suggesters.chat_server import ChatServer, Rejected
from backend.suggesters.files import Files
from backend.tuning import Tuning
from blind_policy.ledger import Answer
from blind_policy.study import ModelVersion, Source, Study

_REPLY_TOKENS = 1000


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None


class _Logprobs(Struct):
    content: list[logprobs.Token] | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None
    logprobs: msgspec.Raw = msgspec.Raw(b"null")


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(Struct):
    choices: list[_Choice] = []
    usage: _Usage | None = None


class LanguageModel:
    def __init__(self, environment: Environment, files: Files, tuning: Tuning) -> None:
        self.concurrency = environment.concurrency(64)
        self._model = environment.get("OPENAI_MODEL")
        self._server = ChatServer(environment, self.concurrency, tuning)
        self._files = files
        self._rejected: defaultdict[tuple[str, str], set[str]] = defaultdict(set)

    def source(self, study: Study) -> Source:
        return Source("openai", self._model)

    def probe(self, study: Study) -> None:
        self._server.probe()

    def answer(self, study: Study, version: ModelVersion, task: TaskPayload, meter: Meter) -> Answer:
        if not version.prompt:
            raise NoAnswer("other_model")
        asked = prompt.question(version.form, task.data, partial(self._files.fetch, task.id))
        # By prompt too, since it may be one project's schema that the server cannot take.
        rejected = self._rejected[version.source.name, version.prompt]
        characters = len(version.prompt) + len(asked.text)
        with meter(characters) as used:
            content = self._post(version, asked, rejected)
            try:
                completion = msgspec.json.decode(content, type=_Completion)
            except ValueError, RecursionError:
                completion = _Completion()
            usage = completion.usage or _Usage()
            used(usage.prompt_tokens or characters // 4, usage.completion_tokens or len(content) // 8)
        if not completion.choices:
            raise NoAnswer("invalid_answer", paid=True)
        choice, message = completion.choices[0], completion.choices[0].message
        if message.refusal or choice.finish_reason == "content_filter":
            raise NoAnswer("refused", paid=True)
        if choice.finish_reason == "length":
            if message.reasoning or message.reasoning_content or "<think>" in (message.content or ""):
                rejected.add("max_tokens")
            raise NoAnswer("cut_off", paid=True)
        if _was_shortened(characters, usage.prompt_tokens or 0):
            raise NoAnswer("task_too_long", paid=True)
        answer = prompt.read_reply(asked, message.content or "")
        measured = _confidence(asked, answer, choice)
        answer.confidence = answer.confidence if measured is None else measured
        return answer

    def _post(self, version: ModelVersion, asked: prompt.Question, rejected: set[str]) -> bytes:
        schema, system = prompt.schema(asked.form), version.prompt
        quotes = not all(control.classifies for control in asked.form.controls)
        optional: dict[str, Any] = {
            "temperature": 0,
            "max_tokens": _REPLY_TOKENS + (len(asked.text) if quotes else 0),
            "top_logprobs": 10,
            "logprobs": True,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "label", "strict": True, "schema": schema},
            },
        }
        if "response_format" in rejected:
            system += (
                f"\n\nReply with one JSON object of this schema:\n{msgspec.json.encode(schema).decode()}"
            )
        messages = [{"role": "system", "content": system}, {"role": "user", "content": asked.content()}]
        sent = {name: value for name, value in optional.items() if name not in rejected}
        try:
            return self._server.complete({"model": version.source.name, "messages": messages}, sent)
        except Rejected as refusal:
            rejected.update([refusal.parameter, *["top_logprobs"] * (refusal.parameter == "logprobs")])
            return self._post(version, asked, rejected)


def _was_shortened(characters: int, tokens: int) -> bool:
    """Ollama cuts a prompt down to its context, a multiple of 1,024 tokens, and says so only in its log."""
    return tokens >= 1000 and (
        characters > 8 * tokens or (characters > 4.5 * tokens and (tokens + 8) % 1024 <= 16)
    )


def _confidence(asked: prompt.Question, answer: Answer, choice: _Choice) -> float | None:
    try:
        given = msgspec.json.decode(choice.logprobs, type=_Logprobs | None)
    except msgspec.ValidationError:
        return None
    shown = asked.form.visible(answer.result)
    schemas = {field: c.schema() for field, c in prompt.fields(asked.form).items() if c.name in shown}
    return logprobs.confidence(given.content, schemas) if given and given.content else None
