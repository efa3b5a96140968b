"""The demo's model on real Ollama and real llama.cpp."""

import re
from contextlib import nullcontext
from functools import cache
from math import exp, prod

import httpx
import msgspec
import pytest
from msgspec.structs import replace
from platformdirs import user_cache_path

from backend.environment import Environment
from backend.label_studio.payloads import TaskPayload
from backend.local.processes import LOOPBACK, Process, answers, free_port
from backend.local.programs import conda_program
from backend.local.servers import start_model
from backend.suggesters import NoAnswer, logprobs
from backend.suggesters.chat_server import ChatServer
from backend.suggesters.files import Files
from backend.suggesters.language_model import LanguageModel
from backend.suggesters.tokens import text_of
from backend.suggesters.versions import model_version
from backend.tuning import Tuning
from blind_policy.study import Source
from tests.method.world import World
from tests.support.wire import task

pytestmark = pytest.mark.long

LABELS = {"English": ("Positive", "Negative", "Neutral"), "Chinese": ("积极", "消极"), "emoji": ("👍", "👎")}
TEXTS = ("It broke in a week.", "I love it, and would buy it again.")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("models"), free_port()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OLLAMA_CONTEXT_LENGTH", "512")
        ollama, variables = start_model(folder)
    with ollama:
        blobs = (user_cache_path("blind-policy") / variables["OPENAI_MODEL"] / "blobs").iterdir()
        weights = max(blobs, key=lambda blob: blob.stat().st_size)
        command = [conda_program("llama-server", "llama.cpp * cpu*"), "--model", weights]
        command += ["--host", LOOPBACK, "--port", str(port), "--ctx-size", "512", "--parallel", "1"]
        # With more threads than free cores, it spends its time spinning.
        llama = Process("llama.cpp", [*command, "--threads", "1"], folder / "llama.log")
        with llama.wait_until(answers(f"http://{LOOPBACK}:{port}/health")):
            own = {"OPENAI_BASE_URL": f"http://{LOOPBACK}:{port}/v1"}
            yield {"Ollama": variables, "llama.cpp": variables | own}


@pytest.fixture
def calls(monkeypatch):
    made, complete = [], ChatServer.complete

    def recorded(self, body, optional):
        made.append((body, complete(self, body, optional)))
        return made[-1][1]

    monkeypatch.setattr(ChatServer, "complete", recorded)
    return made


def asker(variables, labels):
    choices = "".join(f'<Choice value="{label}"/>' for label in labels)
    control = f'<Choices name="label" toName="text">{choices}</Choices>'
    config = f'<View><Text name="text" value="$text"/>{control}</View>'
    study = replace(
        World().study, label_config=config, default_source=Source("openai", variables["OPENAI_MODEL"])
    )
    llm, meter = (
        LanguageModel(Environment(variables), Files(None), Tuning()),
        lambda _: nullcontext(lambda *_: None),
    )
    return lambda text: llm.answer(
        study, model_version(study), msgspec.convert(task(text), TaskPayload), meter, explained=False
    )


def directly(variables, messages, before, labels):
    """Feeds each label to llama.cpp token by token, and multiplies their probabilities."""
    url = variables["OPENAI_BASE_URL"].removesuffix("/v1")

    def post(route, **body):
        return httpx.post(f"{url}/{route}", json=body, timeout=120, trust_env=False).raise_for_status().json()

    def tokens(text):
        return tuple(post("tokenize", content=text)["tokens"])

    asked, opening = tokens(post("apply-template", messages=messages)["prompt"]), ()

    @cache
    def following(so_far):
        # The probabilities are from before the grammar, which keeps a split character from hiding them.
        reply = post("completion", prompt=asked + so_far, n_predict=1, n_probs=500, grammar='root ::= "a"')
        return reply["completion_probabilities"][0]["top_logprobs"]

    # The tokenizer would split the reply's opening otherwise than the model does, with other probabilities.
    while before:
        likeliest = next(
            one for one in following(opening) if one["token"] and before.startswith(one["token"])
        )
        opening, before = (*opening, likeliest["id"]), before.removeprefix(likeliest["token"])

    def chance(so_far, token):
        return sum(exp(one["logprob"]) for one in following(opening + so_far) if one["id"] == token)

    spelled = {label: tokens(label) for label in labels}
    chances = {
        label: prod(chance(ids[:n], ids[n]) for n in range(len(ids))) for label, ids in spelled.items()
    }
    return {label: own / sum(chances.values()) for label, own in chances.items()}


@pytest.mark.parametrize("server", ["Ollama", "llama.cpp"])
@pytest.mark.parametrize("script", LABELS)
def test_confidence_is_the_labels_probability_or_absent_with_a_reason(servers, calls, caplog, server, script):
    ask = asker(servers[server], LABELS[script])
    for text in TEXTS:
        answer = ask(text)
        (body, completion), (label,) = calls[-1], answer.result[0].value["choices"]
        assert (answer.rationale, answer.unexplained, answer.stated) == ("", True, None)
        if answer.confidence is None:
            print(server, script, label, "absent")
            assert script != "English" and logprobs.SPLIT in caplog.text
            continue
        before = re.match(r'.*?"label":\s*"', text_of(completion.choices[0].tokens()), re.DOTALL)[0]
        expected = directly(servers["llama.cpp"], body["messages"], before, LABELS[script])[label]
        print(server, script, label, f"{answer.confidence:.3f}, directly {expected:.3f}")
        assert answer.confidence == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("server", ["Ollama", "llama.cpp"])
def test_task_that_is_longer_than_the_context_gives_no_answer(servers, server):
    with pytest.raises(NoAnswer, match="task_too_long"):
        asker(servers[server], LABELS["English"])("这个产品一个星期就坏了。It broke. " * 60)
