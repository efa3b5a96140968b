"""`prelabel` on the demo's real model and reviews, in turns with another release (`--beside`)."""

import re
import time
from contextlib import ExitStack
from functools import partial
from itertools import batched
from statistics import mean, median

import httpx

from backend.local.servers import start_model
from benchmarks.measure import header, row
from benchmarks.releases import _serve
from tests.support import ROOT
from tests.support.model_server import ModelServer, text_of
from tests.support.stack import BIN
from tests.support.stand_in_studio import StandInStudio

_TASKS = 20
_TURN = 5


def _forward(url, calls, request):
    """Keeps each call's seconds, reply tokens and label, by its text."""
    started = time.perf_counter()
    reply = httpx.post(f"{url}/chat/completions", json=request, timeout=120, trust_env=False).json()
    label = re.search(r'"label":\s*"(\w+)"', reply["choices"][0]["message"]["content"])[1]
    calls.append(
        (time.perf_counter() - started, reply["usage"]["completion_tokens"], text_of(request), label)
    )
    return 200, reply


def _side(running, folder, model, program):
    studio, relay, calls = running.enter_context(StandInStudio(0)), running.enter_context(ModelServer()), []
    relay.behaviour = partial(_forward, model["OPENAI_BASE_URL"], calls)
    variables = studio.variables | model | {"OPENAI_BASE_URL": relay.variables["OPENAI_BASE_URL"]}
    stack, _ = _serve(running, folder, variables, program)
    stack.cli("connect", 1, "--url", stack.url, "prepare_ahead=0", program=program)

    def prelabel(texts):
        studio.add(texts)
        stack.cli("prelabel", 1, program=program)

    return prelabel, calls


def _on_one_thread(running, model):
    """Two threads wait for each other whenever anything else runs, and the times would show only that."""
    url, name = model["OPENAI_BASE_URL"].removesuffix("/v1"), f"{model['OPENAI_MODEL']}-one-thread"
    ollama = running.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))
    derived = {"model": name, "from": model["OPENAI_MODEL"], "parameters": {"num_thread": 1}, "stream": False}
    ollama.post("/api/create", json=derived).raise_for_status()
    running.callback(ollama.request, "DELETE", "/api/delete", json={"model": name})
    return model | {"OPENAI_MODEL": name}


def run(folder, options):
    if not options.beside:
        print("Skipped: --beside names the `blind-policy` program of the other release.")
        return
    warm_up, *texts = (ROOT / "backend/local/sample_reviews.txt").read_text().splitlines()[: _TASKS + 1]
    with ExitStack() as running:
        process, model = start_model(folder / "model")
        running.enter_context(process)
        model = _on_one_thread(running, model)
        programs = {"This checkout": BIN / "blind-policy", "The other release": options.beside.absolute()}
        sides = [_side(running, folder / str(n), model, p) for n, p in enumerate(programs.values())]
        for prelabel, calls in sides:
            prelabel([warm_up])
            calls.clear()
        for turn, batch in enumerate(batched(texts, _TURN, strict=True)):
            for prelabel, _ in sides[:: -1 if turn % 2 else 1]:
                prelabel(batch)
    ours, theirs = (calls for _, calls in sides)
    assert len(ours) == len(theirs) == _TASKS
    header("Per answer", *programs, "Ratio")
    # The median leaves out each turn's first call, which finds the other release's prompt in the cache.
    for place, (name, average) in enumerate(
        (("Seconds at the model, median", median), ("Reply tokens", mean))
    ):
        both = [average(call[place] for call in calls) for calls in (ours, theirs)]
        row(name, *(f"{own:.2f}" for own in both), f"{both[0] / both[1]:.2f}")
    same = {call[2:] for call in ours} & {call[2:] for call in theirs}
    print(f"\n{len(same)} of {_TASKS} labels are the same.")
