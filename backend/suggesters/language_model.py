"""Any OpenAI-compatible server, through structured output where it has that."""

from collections import defaultdict
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from backend.environment import Environment
from backend.label_studio.payloads import TaskPayload
from backend.suggesters import Meter, NoAnswer, logprobs, prompt, reply
from backend.suggesters.chat_server import ChatServer, Rejected
from backend.suggesters.files import Files
from backend.tuning import Tuning
from blind_policy.comparing.prompts import quotes_whole
from blind_policy.controls.base import Schema
from blind_policy.form import Form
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

    def answer(
        self, study: Study, version: ModelVersion, task: TaskPayload, meter: Meter, explained: bool = True
    ) -> Answer:
        asked = self._question(version, task)
        system = prompt.with_examples(version.prompt, version.examples)
        if quotes_whole(system, version.form.text(task.data)):
            raise NoAnswer("in_prompt", paid=True)
        quotes = not all(control.classifies for control in asked.form.controls)
        optional = {
            "max_tokens": _REPLY_TOKENS + len(asked.text) * quotes,
            "top_logprobs": 10,
            "logprobs": True,
        }
        choice = self._ask(version, system, asked, prompt.schema(asked.form), optional, meter)
        answer = reply.read_reply(asked, choice.message.content or "")
        measured = _confidence(asked, answer, choice)
        answer.confidence = answer.confidence if measured is None else measured
        if version.examples:
            # It could quote an example, and so carry a person's label to a colleague.
            answer.rationale, answer.unexplained = "", True
        return answer

    def explain(self, version: ModelVersion, task: TaskPayload, answer: Answer, meter: Meter) -> str:
        asked = self._question(version, task)
        system = prompt.for_rationale(version.prompt, asked.form.words(answer.result))
        choice = self._ask(version, system, asked, prompt.RATIONALE, {"max_tokens": _REPLY_TOKENS}, meter)
        return reply.read_rationale(choice.message.content or "")

    def write(self, model: str, request: str, meter: Meter) -> str:
        """Free text, for a search."""
        version = ModelVersion(Source("openai", model), "", Form((), ()))
        asked = prompt.Question(version.form, {}, request, [])
        choice = self._ask(
            version, "You write instructions.", asked, None, {"max_tokens": _REPLY_TOKENS}, meter
        )
        return reply.without_thoughts(choice.message.content or "")

    def _question(self, version: ModelVersion, task: TaskPayload) -> prompt.Question:
        if not version.prompt:
            raise NoAnswer("other_model")
        return prompt.question(version.form, task.data, partial(self._files.fetch, task.id))

    def _ask(
        self,
        version: ModelVersion,
        system: str,
        asked: prompt.Question,
        schema: Schema | None,
        optional: dict[str, Any],
        meter: Meter,
    ) -> _Choice:
        # By prompt too, since it may be one project's schema that the server cannot take.
        rejected = self._rejected[version.source.name, version.prompt]
        characters = len(system) + len(asked.text)
        with meter(characters) as used:
            content = self._post(version.source.name, system, asked, schema, optional, rejected)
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
        return choice

    def _post(
        self,
        model: str,
        system: str,
        asked: prompt.Question,
        schema: Schema | None,
        optional: dict[str, Any],
        rejected: set[str],
    ) -> bytes:
        optional, told = {"temperature": 0, **optional}, system
        if schema:
            optional["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "label", "strict": True, "schema": schema},
            }
        if schema and "response_format" in rejected:
            told += f"\n\nReply with one JSON object of this schema:\n{msgspec.json.encode(schema).decode()}"
        messages = [{"role": "system", "content": told}, {"role": "user", "content": asked.content()}]
        sent = {name: value for name, value in optional.items() if name not in rejected}
        try:
            return self._server.complete({"model": model, "messages": messages}, sent)
        except Rejected as refusal:
            rejected.update([refusal.parameter, *["top_logprobs"] * (refusal.parameter == "logprobs")])
            return self._post(model, system, asked, schema, optional, rejected)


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
