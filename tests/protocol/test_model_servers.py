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
from tests.support.model_server import completion, first_choice
from tests.support.receiver import Receiver
from tests.support.stack import gateway
from tests.support.wire import task


def asker(variables):
    llm = LanguageModel(Environment(variables), files.Files(None), Tuning())
    study = replace(World().study, default_source=Source("openai", "m"))
    return lambda text="x": llm.answer(
        study,
        model_version(study),
        msgspec.convert(task(text), TaskPayload),
        lambda _: nullcontext(lambda *_: None),
    )


def refusal(status, **error):
    return status, {"error": {"message": "No.", **error}}


def test_reasoning_model_is_learnt_from_its_errors_once(model):
    def reply(request):
        rejected = next((name for name in ("temperature", "logprobs", "max_tokens") if name in request), None)
        return refusal(400, param=rejected) if rejected else first_choice(request)

    model.behaviour, ask = reply, asker(model.variables)
    assert ask().confidence == ask().confidence == 0.8765
    assert len(model.requests) == 5 and model.requests[-1].keys() == {"model", "messages", "response_format"}


def test_server_without_schemas_gets_the_schema_in_the_prompt(model):
    def reply(request):
        if "response_format" in request:
            return refusal(400, message="response_format type json_schema is unavailable")
        return completion('<think>{"label": "Neutral"}?</think>\n```json\n{"label": "Negative"}\n```')

    model.behaviour = reply
    assert asker(model.variables)().result[0].value == {"choices": ["Negative"]}
    assert '"enum":["Positive"' in model.requests[-1]["messages"][0]["content"]


def test_thinking_that_is_cut_off_lifts_the_limit(model):
    model.behaviour = lambda r: (
        completion("", "length", reasoning="Hm") if "max_tokens" in r else first_choice(r)
    )
    ask = asker(model.variables)
    with pytest.raises(NoAnswer, match="cut_off"):
        ask()
    assert ask().result


def test_logprobs_outrank_the_models_own_word(model):
    status, body = completion({"label": "Positive", "confidence": 0.99})
    chosen = {"token": "Positive", "logprob": -1.0, "top_logprobs": [{"token": "Negative", "logprob": -1.0}]}
    body["choices"][0]["logprobs"] = {
        "content": [{"token": '{"label":"', "logprob": 0}, chosen, {"token": '"}', "logprob": 0}]
    }
    model.behaviour = lambda _: (status, body)
    assert asker(model.variables)().confidence == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("reply", "reason", "calls"),
    [
        (refusal(429, code="insufficient_quota"), "quota_exhausted", 1),
        (refusal(429, type="insufficient_quota"), "quota_exhausted", 1),
        (refusal(429), "rate_limited", 9),
        (refusal(503), "server_error", 3),
        (refusal(401), "key_rejected", 1),
        (refusal(400, code="content_filter"), "refused", 1),
        (refusal(400, code="context_length_exceeded"), "task_too_long", 1),
    ],
)
def test_refusal_is_named_and_retried_only_if_that_can_help(model, reply, reason, calls):
    model.behaviour = lambda _: reply
    with pytest.raises(NoAnswer, match=reason):
        asker(model.variables)()
    assert len(model.requests) == calls


def test_prompt_that_the_server_shortened_gives_no_answer(model):
    status, body = completion({"label": "Positive"})
    model.behaviour = lambda _: (status, body | {"usage": {"prompt_tokens": 4095}})
    with pytest.raises(NoAnswer, match="task_too_long"):
        asker(model.variables)("word " * 6000)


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
        assert all(pool.map(asker(model.variables), map(str, range(300))))
    assert len(model.requests) < 450


def test_azure_deployment_address_keeps_its_version_and_gets_its_header():
    body = json.dumps(completion({"label": "Positive"})[1])
    with Receiver(lambda _: Response(body, mimetype="application/json")) as azure:
        asker(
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
    checked = files.public_address
    monkeypatch.setattr(
        files, "public_address", lambda host: "127.0.0.1" if host == "files.test" else checked(host)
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
