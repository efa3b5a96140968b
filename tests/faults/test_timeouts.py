"""A model that takes too long may still send its bill."""

import time

import msgspec
import pytest
from werkzeug import Response

from backend.answering.answers import worth_asking
from backend.answering.pool import Urgency
from backend.label_studio.payloads import TaskPayload
from backend.local.processes import free_port
from tests.support.receiver import Receiver
from tests.support.stack import Stack, no_label_studio
from tests.support.wire import WireStudy, task


def ask_often(folder, variables, tuning=frozendict(), **settings):
    """Gives the failure, whether it will be tried again, and the usage."""
    with Stack(folder, variables | no_label_studio(), serve=False, model=1, backend=1, **tuning) as stack:
        s = WireStudy(stack.services, stack.url, [task()], **settings)
        study, payload = stack.store.studies.get(s.uid), msgspec.convert(s.tasks[0], TaskPayload)
        answers = stack.services.answers
        for _ in range(5):
            record = s.records()[payload.id]
            if call := answers.request(study, study.version, record, payload, Urgency.ANNOTATOR):
                call.result()
        record = s.records()[payload.id]
        again = worth_asking(record, study.version)
        return record.failures[study.version].reason, again, stack.store.records.spent(s.uid)


@pytest.mark.parametrize("how", ["silent", "gateway", "hangs up"])
def test_language_model_that_times_out_is_asked_three_times_and_metered(tmp_path, model, how):
    def hang_up(_):
        raise OSError

    if how == "silent":
        model.released.clear()
    elif how == "gateway":
        model.behaviour = lambda _: (504, b"<html>")
    else:
        model.behaviour = hang_up
    tuning = {"hang_up": 0} if how == "hangs up" else {}
    reason, again, (calls, prompted, replied) = ask_often(tmp_path, model.variables, tuning)
    assert (reason, again, calls, len(model.requests)) == ("timed_out", False, 3, 3)
    assert prompted and replied


def test_timeouts_use_up_the_budget(tmp_path, model):
    model.behaviour = lambda _: (504, b"<html>")
    # A reply is guessed at 60 tokens, so the budget covers one.
    reason, *_ = ask_often(tmp_path, model.variables, output_price=1e6, budget=100)
    assert (reason, len(model.requests)) == ("budget_spent", 1)


@pytest.mark.parametrize("how", ["silent", "gateway"])
def test_backend_that_times_out_is_asked_three_times_and_counted(tmp_path, model, how):
    def answer(request):
        if request.path != "/predict":
            return Response("{}")
        time.sleep(3 * (how == "silent"))
        return Response("", 504)

    with Receiver(answer) as source:
        assert ask_often(tmp_path, model.variables, source_url=source.url) == ("timed_out", False, (3, 0, 0))
        assert sum(request.path == "/predict" for request in source.requests) == 3


@pytest.mark.parametrize("kind", ["language model", "backend"])
def test_unreachable_server_is_forgiven_and_costs_nothing(tmp_path, model, kind):
    nowhere = f"http://127.0.0.1:{free_port()}"
    settings = {"source_url": nowhere} if kind == "backend" else {}
    variables = model.variables | {"OPENAI_BASE_URL": nowhere}
    assert ask_often(tmp_path, variables, {"retries": {}}, **settings) == ("unreachable", True, (0, 0, 0))
