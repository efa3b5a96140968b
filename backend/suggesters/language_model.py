"""Any OpenAI-compatible server, through structured output where it has that."""

import logging
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from backend.environment import Environment
from backend.label_studio.payloads import TaskPayload
from backend.suggesters import Meter, NoAnswer, logprobs, prompt, refusals, reply
from backend.suggesters.chat_server import ChatServer, Rejected
from backend.suggesters.completion import Choice, Completion, Usage
from backend.suggesters.dialect import Call, Dialect, cap, without
from backend.suggesters.files import Files
from backend.suggesters.shortening import PADDING, Context
from backend.tuning import Tuning
from blind_policy.comparing.prompts import quotes_whole
from blind_policy.form import Form
from blind_policy.ledger import Answer
from blind_policy.study import ModelVersion, Source, Study

log = logging.getLogger(__name__)

_REPLY_TOKENS = 1000


class LanguageModel:
    def __init__(self, environment: Environment, files: Files, tuning: Tuning) -> None:
        self.concurrency = environment.concurrency(64)
        self._model = environment.get("OPENAI_MODEL")
        self._server = ChatServer(environment, self.concurrency, tuning)
        self._files = files
        # By prompt too, since it may be one project's schema that the server cannot take.
        self._dialects: defaultdict[tuple[str, str], Dialect] = defaultdict(Dialect)
        self._contexts: defaultdict[str, Context] = defaultdict(Context)

    def source(self, study: Study) -> Source:
        return Source("openai", self._model)

    def probe(self, study: Study) -> None:
        self._server.probe()

    def answer(
        self, study: Study, version: ModelVersion, task: TaskPayload, meter: Meter, explained: bool = True
    ) -> Answer:
        asked, dialect = self._question(version, task), self._dialect(version)
        system = prompt.with_examples(version.prompt, version.examples)
        if quotes_whole(system, version.form.text(task.data)):
            raise NoAnswer("in_prompt", paid=True)
        quotes = not all(control.classifies for control in asked.form.controls)
        most = _REPLY_TOKENS + len(asked.text) * quotes
        call = Call(version.source.name, system, asked, prompt.schema(asked.form), most, scored=True)
        if version.examples or not explained:
            call = call._replace(
                stop=reply.AFTER_LABELS if dialect.gives_logprobs else reply.AFTER_CONFIDENCE
            )
        answer, choice = self._read(call, dialect, meter)
        absent = partial(_tell_once, call.model, dialect.unmeasured)
        if tokens := choice.tokens():
            dialect.gives_logprobs, shown = True, asked.form.visible(answer.result)
            schemas = {
                field: control.schema() | {"uniqueItems": control.classifies}
                for field, control in prompt.fields(asked.form).items()
                if control.name in shown
            }
            content = reply.without_thoughts(choice.text)
            answer.confidence, answer.stated = logprobs.confidence(tokens, schemas, content, absent), None
        else:
            dialect.gives_logprobs = False
            absent("the server gives no logprobs")
        if version.examples:
            # It could quote an example, and so carry a person's label to a colleague.
            answer.rationale, answer.unexplained = "", True
        return answer

    def explain(self, version: ModelVersion, task: TaskPayload, answer: Answer, meter: Meter) -> str:
        asked = self._question(version, task)
        system = prompt.for_rationale(version.prompt, asked.form.words(answer.result))
        call = Call(version.source.name, system, asked, prompt.RATIONALE, _REPLY_TOKENS)
        return reply.read_rationale(self._ask(call, self._dialect(version), meter).text)

    def write(self, model: str, request: str, meter: Meter) -> str:
        """Free text, for a search."""
        version = ModelVersion(Source("openai", model), "", Form((), ()))
        asked = prompt.Question(version.form, {}, request, [])
        call = Call(model, "You write instructions.", asked, None, _REPLY_TOKENS)
        return reply.without_thoughts(self._ask(call, self._dialect(version), meter).text)

    def _question(self, version: ModelVersion, task: TaskPayload) -> prompt.Question:
        if not version.prompt:
            raise NoAnswer("other_model")
        return prompt.question(version.form, task.data, partial(self._files.fetch, task.id))

    def _dialect(self, version: ModelVersion) -> Dialect:
        return self._dialects[version.source.name, version.prompt]

    def _read(self, call: Call, dialect: Dialect, meter: Meter) -> tuple[Answer, Choice]:
        """Asks again if it was our request that spoilt the reply."""
        spelled_out = dialect.ignores_schema or "response_format" in dialect.rejected
        stops, choice = call.stop and "stop" not in dialect.rejected, self._ask(call, dialect, meter)
        try:
            return reply.read_reply(call.asked, choice.text), choice
        except NoAnswer:
            if stops and reply.stopped_early(choice.text, call.schema or {}):
                read = self._read(call._replace(stop=""), dialect, meter)
                dialect.rejected.add("stop")
                return read
            if spelled_out or not reply.breaks_schema(choice.text, call.schema or {}):
                raise
            dialect.ignores_schema = True
            if "{" not in choice.text:
                raise
        return self._read(call, dialect, meter)

    def _ask(self, call: Call, dialect: Dialect, meter: Meter) -> Choice:
        could_think = dialect.thinks
        completion = _metered(call, meter, partial(self._post, call, dialect))
        choice = completion.choices[0] if completion.choices else None
        if error := completion.error or (choice and (choice.error or choice.finish_reason == "error")):
            raise NoAnswer(refusals.sort(refusals.status_within(error), error, {}, ()).reason, paid=True)
        if choice is None:
            raise NoAnswer("invalid_answer", paid=True)
        if choice.message.refusal or choice.finish_reason in ("content_filter", "refusal"):
            raise NoAnswer("refused", paid=True)
        tokens = (completion.usage or Usage()).prompt_tokens or 0
        by_ollama = completion.system_fingerprint == "fp_ollama"
        padded = partial(self._count_padded, call, dialect, meter)
        if self._contexts[call.model].was_cut(_characters(call), tokens, by_ollama, padded):
            raise NoAnswer("task_too_long", paid=True)
        if choice.finish_reason != "length":
            return choice
        if could_think or not completion.has_thoughts:
            raise NoAnswer("cut_off", paid=True)
        dialect.thinks = True
        return self._ask(call, dialect, meter)

    def _post(self, call: Call, dialect: Dialect) -> Completion:
        rejected, lasting = set(dialect.rejected), True
        while True:
            try:
                completion = self._server.complete(
                    dialect.body(call, rejected), dialect.optional(call, rejected)
                )
            except Rejected as refusal:
                rejected = without(rejected, refusal.parameter)
                lasting = lasting and refusal.reason != "task_too_long"
            else:
                # Only now is it known that the parameters were at fault, and not this task.
                if lasting:
                    dialect.rejected |= rejected
                return completion

    def _count_padded(self, call: Call, dialect: Dialect, meter: Meter) -> int:
        call = call._replace(asked=call.asked._replace(text=call.asked.text + PADDING), scored=False, stop="")
        body = dialect.body(call, dialect.rejected) | dialect.optional(call, dialect.rejected)
        if cap(dialect.rejected) in body:
            body[cap(dialect.rejected)] = 1
        try:
            completion = _metered(call, meter, partial(self._server.complete, body, {}))
        except NoAnswer as error:
            # A server that refuses a long prompt does not cut one.
            if error.reason in ("task_too_long", "request_rejected"):
                return 0
            raise
        return (completion.usage or Usage()).prompt_tokens or 0


def _characters(call: Call) -> int:
    return len(call.system) + len(call.asked.text)


def _metered(call: Call, meter: Meter, post: Callable[[], Completion]) -> Completion:
    with meter(_characters(call)) as used:
        completion = post()
        usage, written = completion.usage or Usage(), sum(len(c.text) for c in completion.choices or ())
        used(usage.prompt_tokens or _characters(call) // 4, usage.replied or written // 3)
    return completion


def _tell_once(model: str, told: set[str], reason: str) -> None:
    """Without the task, since the reason could hint at its label."""
    if reason not in told:
        told.add(reason)
        log.warning("An answer of %s has no confidence, because %s.", model, reason)
