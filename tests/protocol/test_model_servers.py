"""How OpenAI-compatible servers differ, as their documentation describes it."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from ipaddress import ip_address

import httpx
import msgspec
import pytest
from msgspec.structs import replace
from werkzeug import Response

from backend.environment import Environment
from backend.label_studio.payloads import TaskPayload
from backend.suggesters import NoAnswer, files
from backend.suggesters.language_model import LanguageModel
from backend.suggesters.versions import model_version
from backend.tuning import Tuning
from blind_policy.study import Source
from tests.method.world import World
from tests.support.model_server import completion, first_choice, text_of, token
from tests.support.receiver import Receiver
from tests.support.stack import gateway
from tests.support.wire import task


class Asker:
    """`used` holds the prompt and reply tokens of each call that was metered."""

    def __init__(self, variables, **settings):
        self.llm, self.used = LanguageModel(Environment(variables), files.Files(None), Tuning()), []
        self.study = replace(World().study, default_source=Source("openai", "m"))
        self.study = replace(self.study, settings=self.study.settings.changed(settings))

    def __call__(self, text="x", explained=True):
        payload = msgspec.convert(task(text), TaskPayload)
        return self.llm.answer(self.study, model_version(self.study), payload, self.meter, explained)

    def meter(self, _):
        return nullcontext(lambda *tokens: self.used.append(tokens))


def refusal(status, **error):
    return status, {"error": {"message": "No.", **error}}


def counted(reply, **usage):
    return reply[0], reply[1] | {"usage": usage}


REJECTIONS = {
    "OpenAI": lambda name: refusal(400, param=name, message="Use 'max_completion_tokens' instead."),
    "Gemini": lambda name: (400, [refusal(400, message=f'Unknown name "{name}": Cannot find field.')[1]]),
    "OpenRouter": lambda name: refusal(
        400, message="Provider returned error", metadata={"raw": json.dumps(refusal(400, param=name)[1])}
    ),
    "OpenRouter, late": lambda name: (200, refusal(400, code=400, message=f"{name} is not supported")[1]),
    "FastAPI": lambda name: (422, {"detail": [{"loc": ["body", name], "input": "stop the temperature"}]}),
    "plain detail": lambda name: (400, {"detail": f"Unsupported parameter: {name}"}),
}


@pytest.mark.parametrize("server", REJECTIONS)
def test_reasoning_model_is_learnt_from_its_errors_once_and_keeps_a_cap(model, server):
    def reply(request):
        rejected = [name for name in ("temperature", "logprobs", "max_tokens", "stop") if name in request]
        return REJECTIONS[server](rejected[0]) if rejected else first_choice(request)

    model.behaviour, ask = reply, Asker(model.variables)
    answers = [ask(explained=False), ask(explained=False)]
    assert {(a.confidence, a.stated, a.rationale) for a in answers} == {(None, 0.8765, "RATIONALE for x")}
    assert len(model.requests) == 6 and len(ask.used) == 2
    assert model.requests[-1].keys() == {"model", "messages", "response_format", "max_completion_tokens"}


def test_server_that_lists_few_tokens_keeps_its_logprobs(model):
    model.behaviour = lambda r: (
        refusal(400, param="top_logprobs") if r["top_logprobs"] > 5 else first_choice(r)
    )
    assert Asker(model.variables)().confidence == 0.8765


@pytest.mark.parametrize("status", [500, 400])
def test_failure_that_only_mentions_logprobs_does_not_turn_them_off(model, status):
    model.behaviour, ask = lambda _: refusal(status, message="crash in logprobs"), Asker(model.variables)
    with pytest.raises(NoAnswer):
        ask()
    model.behaviour = first_choice
    assert (ask().confidence, ask().stated) == (0.8765, None)


def test_cap_that_does_not_fit_beside_one_long_task_stays_for_the_others(model):
    said = (
        "'max_tokens' or 'max_completion_tokens' is too large. This model's maximum context length is 2048."
    )

    def reply(request):
        capped = request.keys() & {"max_tokens", "max_completion_tokens"}
        return refusal(400, message=said) if capped and text_of(request) == "long" else first_choice(request)

    model.behaviour, ask = reply, Asker(model.variables)
    assert ask("long").result and ask().result and "max_tokens" in model.requests[-1]


def test_server_without_schemas_gets_the_schema_in_the_prompt(model):
    def reply(request):
        if "response_format" in request:
            return refusal(400, message="response_format type json_schema is unavailable")
        return completion('<think>{"label": "Neutral"}?</think>\n```json\n{"label": "Negative"}\n```')

    model.behaviour = reply
    assert Asker(model.variables)().result[0].value == {"choices": ["Negative"]}
    assert '"enum":["Positive"' in model.requests[-1]["messages"][0]["content"]


def test_server_that_silently_ignores_the_schema_gets_it_in_the_prompt(model):
    def reply(request):
        told = '"enum":["Positive"' in request["messages"][0]["content"]
        return completion({"label": "Negative"} if told else {"sentiment": "negative"})

    model.behaviour, ask = reply, Asker(model.variables)
    assert ask().result[0].value == ask().result[0].value == {"choices": ["Negative"]}
    assert len(model.requests) == len(ask.used) == 3


@pytest.mark.parametrize(
    "cut",
    [
        counted(completion("", "length", reasoning="Hm"), prompt_tokens=100, completion_tokens=820),
        counted(completion('{"la', "length"), prompt_tokens=100, completion_tokens=20, total_tokens=920),
        counted(
            completion("", "length"),
            prompt_tokens=100,
            completion_tokens=820,
            completion_tokens_details={"reasoning_tokens": 820},
        ),
    ],
)
def test_thinking_that_is_cut_off_is_metered_and_raises_the_cap(model, cut):
    model.behaviour = lambda r: cut if r["max_tokens"] < 2000 else first_choice(r)
    ask = Asker(model.variables)
    assert ask().result and ask().result
    assert ask.used == [(100, 820), (100, 20), (100, 20)]
    model.behaviour = lambda _: cut
    with pytest.raises(NoAnswer, match="cut_off"):
        ask()
    assert len(model.requests) == 4


def test_logprobs_outrank_the_models_own_word_also_when_they_give_no_confidence(model):
    status, body = completion({"label": "Positive", "confidence": 0.99})
    model.behaviour = lambda _: (status, body)
    for others, expected in (({"Negative": 0.3, "Good": 0.4}, 0.5), ({"Good": 0.3}, None)):
        tokens = [token('{"label": "'), token("Positive", 0.3, **others), token('",')]
        body["choices"][0]["logprobs"] = {"content": tokens}
        answer = Asker(model.variables)()
        assert (answer.confidence, answer.stated) == (expected, None)


@pytest.mark.parametrize("logprobs", [True, False])
def test_bulk_reply_stops_as_soon_as_its_confidence_is_known(model, logprobs):
    model.stops, model.gives_logprobs, ask = True, logprobs, Asker(model.variables)
    for answer in (ask(explained=False), ask(explained=False)):
        assert (answer.rationale, answer.unexplained) == ("", True)
        assert (answer.confidence, answer.stated) == ((0.8765, None) if logprobs else (None, 0.8765))
    assert model.requests[-1]["stop"] == ['"confidence":' if logprobs else '"rationale":']
    assert (ask().rationale, ask().unexplained) == ("RATIONALE for x", False)
    assert len({json.dumps(request["messages"]) for request in model.requests}) == 1


@pytest.mark.parametrize(
    "content",
    [
        '<think>I will write "rationale": then</think>{"label": "Neutral"}',
        '{"rationale": "Flat.", "label": "Neutral"}',
        '{"confidence": 0.5, "rationale": "Flat.", "label": "Neutral"}',
    ],
)
def test_stop_that_falls_before_the_label_is_given_up(model, content):
    model.stops, model.behaviour, ask = True, lambda _: completion(content), Asker(model.variables)
    for _ in range(2):
        assert ask(explained=False).result[0].value == {"choices": ["Neutral"]}
    assert ["stop" in request for request in model.requests] == [True, False, False]


def test_rationale_that_was_written_beside_examples_is_never_kept(model):
    answer = Asker(model.variables, examples="A colleague called this Neutral.")()
    assert (answer.rationale, answer.unexplained) == ("", True) and model.requests[0]["stop"]


def gemini(status, **error):
    return status, [refusal(status, code=status, **error)[1]]


@pytest.mark.parametrize(
    ("reply", "reason", "calls"),
    [
        (refusal(429, code="insufficient_quota"), "quota_exhausted", 1),
        (refusal(429, type="insufficient_quota"), "quota_exhausted", 1),
        (refusal(400, message="Your credit balance is too low to access the API."), "quota_exhausted", 1),
        (gemini(429, details=[{"violations": [{"quotaId": "RequestsPerDay"}]}]), "quota_exhausted", 1),
        (gemini(429, message="You exceeded your current quota"), "rate_limited", 9),
        (refusal(402), "quota_exhausted", 1),
        (refusal(429), "rate_limited", 9),
        (refusal(529), "rate_limited", 9),
        (refusal(503), "server_error", 3),
        ((200, {"error": {"code": 502}}), "server_error", 3),
        (refusal(401), "key_rejected", 1),
        (gemini(400, message="API key not valid. Please pass a valid API key."), "key_rejected", 1),
        (refusal(400, message="m is not a valid model ID"), "unknown_model", 1),
        (refusal(400, code="content_filter"), "refused", 1),
        (
            refusal(403, message="Input was flagged", metadata={"flagged_input": "credit balance"}),
            "refused",
            1,
        ),
        (refusal(400, code="context_length_exceeded"), "task_too_long", 1),
        (refusal(400, message="prompt is too long: 210000 tokens > 200000 maximum"), "task_too_long", 1),
        (refusal(400, message="the request exceeds the available context size"), "task_too_long", 1),
        (refusal(429, message="Request too large for m on tokens per min (TPM)"), "task_too_long", 1),
    ],
)
def test_refusal_is_named_and_retried_only_if_that_can_help(model, reply, reason, calls):
    model.behaviour, ask = lambda _: reply, Asker(model.variables)
    with pytest.raises(NoAnswer, match=reason) as raised:
        ask()
    assert (len(model.requests), ask.used) == (calls, [])
    assert raised.value.paid == (reason in ("refused", "task_too_long"))


def test_rate_limit_inside_http_200_is_waited_out_and_not_paid(model):
    model.behaviour = lambda r: first_choice(r) if model.requests[1:] else (200, {"error": {"code": 429}})
    ask = Asker(model.variables)
    assert ask().result and ask.used == [(100, 20)]


def test_reply_that_fails_halfway_or_cannot_be_read_is_metered(model):
    ask = Asker(model.variables)
    for reply, reason in (
        (completion({"label": "Positive"}, "error"), "server_error"),
        ((200, completion("")[1] | {"choices": "?"}), "invalid_answer"),
    ):
        model.behaviour = lambda _, reply=reply: reply
        with pytest.raises(NoAnswer, match=reason):
            ask()
    assert ask.used == [(100, 20)] * 2


@pytest.mark.parametrize(
    ("tokens", "context", "fingerprint", "is_cut"),
    [
        (2350, 1024, None, True),
        (6000, 4095, None, True),
        (2350, 1500, "fp_ollama", True),
        (1400, 1500, "fp_ollama", False),
        (1024, 9000, None, False),
        (2049, 9000, None, False),
    ],
)
def test_only_a_prompt_that_the_server_shortened_gives_no_answer(model, tokens, context, fingerprint, is_cut):
    def reply(request):
        status, body = counted(
            first_choice(request), prompt_tokens=min(tokens + text_of(request).count(" x"), context)
        )
        return status, body | {"system_fingerprint": fingerprint}

    model.behaviour, ask = reply, Asker(model.variables)
    with pytest.raises(NoAnswer, match="task_too_long") if is_cut else nullcontext():
        ask("很" * 1489 if is_cut else "extraordinarily " * tokens)
    assert len(ask.used) == len(model.requests) == 2 and model.requests[1]["max_tokens"] == 1


def test_concurrency_backs_off_under_rate_limits(model):
    slots = threading.Semaphore(6)

    def reply(request):
        if not slots.acquire(blocking=False):
            return refusal(429)
        time.sleep(0.03)
        slots.release()
        return first_choice(request)

    model.behaviour = reply
    with ThreadPoolExecutor(64) as pool:
        assert all(pool.map(Asker(model.variables), map(str, range(300))))
    assert len(model.requests) < 450


def test_azure_deployment_address_keeps_its_version_and_gets_its_header():
    body = json.dumps(completion({"label": "Positive"})[1])
    with Receiver(lambda _: Response(body, mimetype="application/json")) as azure:
        Asker(
            {
                "OPENAI_BASE_URL": f"{azure.url}/openai/deployments/d?api-version=2024-10-21",
                "OPENAI_API_KEY": "k",
            }
        )()
    (request,) = azure.requests
    assert request.full_path == "/openai/deployments/d/chat/completions?api-version=2024-10-21"
    assert request.headers["api-key"] == "k"


def test_only_global_addresses_are_public():
    private = ["127.0.0.1", "10.1.2.3", "100.64.0.1", "169.254.0.7", "0.0.0.0", "224.0.0.1", "::1", "fd00::1"]
    private += ["::ffff:10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::"]
    assert not any(files.is_public(ip_address(address)) for address in private)
    assert files.is_public(ip_address("93.184.216.34"))


def test_public_file_gets_no_token_and_cannot_redirect_to_a_private_address(monkeypatch):
    """The name files.test stands for a public host, and is mapped to our own loopback server."""
    checked = files.checked_address
    monkeypatch.setattr(
        files,
        "checked_address",
        lambda host, rule: "127.0.0.1" if host == "files.test" else checked(host, rule),
    )

    def serve(request):
        return (
            Response(status=303, headers={"Location": request.args["to"]})
            if "to" in request.args
            else Response("file")
        )

    with Receiver(serve) as own, Receiver(serve) as public, Receiver() as private:
        fetch = files.Files(gateway(own.url, "our-token")).fetch
        address = public.url.replace("127.0.0.1", "files.test")
        assert fetch(1, str(httpx.URL("/storage-data/uploaded/", params={"to": address}))).content == b"file"
        assert fetch(1, "s3://bucket/a.png").content == b"file"
        with pytest.raises(NoAnswer, match="file_refused"):
            fetch(1, str(httpx.URL(address, params={"to": private.url})))
    assert [request.path for request in own.requests] == ["/storage-data/uploaded/", "/tasks/1/presign/"]
    assert all("our-token" in request.headers["Authorization"] for request in own.requests)
    assert not private.requests and not any("Authorization" in request.headers for request in public.requests)
