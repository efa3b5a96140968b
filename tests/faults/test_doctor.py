"""`doctor` checks what it vouches for, on the stand-in Label Studio."""

import json
import re
from functools import partial

import pytest
from werkzeug import Response

from backend.local.processes import free_port
from tests.support import CONFIG, ROOT, eventually
from tests.support.model_server import completion, first_choice
from tests.support.receiver import Receiver
from tests.support.stack import Stack
from tests.support.stand_in_studio import StandInStudio


class Site:
    def __init__(self, studio, stack):
        self.studio, self.stack, self.services = studio, stack, stack.services

    def connect(self, tasks=6, **settings):
        self.studio.add(tasks)
        self.uid = self.services.connect(1, self.stack.url, {"prepare_ahead": 0, **settings}).study.uid
        self.set = lambda **values: self.services.change_settings(self.uid, values)
        self.routine = partial(self.says, afresh=False)

    def says(self, check, afresh=True):
        """The problem, "ok", or None if the check was not made."""
        diagnosis = self.services.diagnose(self.uid, afresh)
        problems = [finding.problem for finding in diagnosis.findings if finding.check == check]
        assert not (problems and check in diagnosis.passed)
        return problems[0] if problems else "ok" if check in diagnosis.passed else None

    def model_problem(self):
        return self.services.live_report(self.uid).usage.problem


@pytest.fixture
def site(tmp_path, model):
    with StandInStudio(0) as studio, Stack(tmp_path, studio.variables | model.variables) as stack:
        yield Site(studio, stack)


def test_model_passes_on_one_answer_that_is_kept_and_shown_to_nobody(site, model):
    site.connect(0, blind_rate=1)
    assert site.says("model") is None
    site.studio.add(6)
    assert [site.routine("model") for _ in range(3)] == ["ok"] * 3 and len(model.requests) == 1
    assert not any(task.exposures for task in site.stack.store.tasks.scan(site.uid))
    assert not any(task["predictions"] for task in site.studio.tasks.values())
    assert "RATIONALE" not in site.stack.backend.log.read_text()
    site.stack.cli("prelabel", 1)
    assert len(model.texts) == len(set(model.texts)) == site.services.live_report(site.uid).usage.calls == 6

    model.behaviour = lambda _: completion("Positive")
    assert "not a label" in site.says("model")
    paid = len(model.requests)
    assert "not a label" in site.routine("model") and len(model.requests) == paid == 8
    model.behaviour = first_choice
    assert site.says("model") == "ok"


def test_backend_whose_labels_are_in_the_wrong_case_does_not_pass(site):
    reply = json.loads((ROOT / "tests/cases/label-case.reply.json").read_text())
    control = '<Labels name="ner" toName="text"><Label value="City"/></Labels>'
    site.studio.settings["label_config"] = f'<View><Text name="text" value="$text"/>{control}</View>'
    site.studio._set_up = lambda _: None
    with Receiver(lambda _: Response(json.dumps(reply))) as source:
        site.connect(["In Oslo now", "In Oslo again"], source_url=source.url)
        assert "not a label" in site.says("model")
        reply["results"][0]["result"][0]["value"]["labels"] = ["City"]
        assert site.says("model") == "ok"


def test_halt_is_told_at_once_and_goes_away_when_it_has_cleared(site, model):
    with Receiver() as receiver:
        site.connect(notify_url=receiver.url)
        model.behaviour = lambda _: (400, {"error": {"message": "Your credit balance is too low."}})
        assert "no quota left" in site.stack.cli("prelabel", 1, ok=False, quiet=False)
        eventually(lambda: any("no quota left" in request.json["text"] for request in receiver.requests))
        assert "no quota left" in site.model_problem()
        model.behaviour = first_choice
        assert (site.routine("model"), site.model_problem()) == ("ok", None)


def test_dead_alert_address_is_named_until_it_takes_a_message(site):
    status = [404]
    with Receiver(lambda _: Response(status=status[0])) as receiver:
        site.connect()
        assert site.says("alerts") is None
        site.set(notify_url=f"{receiver.url}/secret-path")
        assert site.says("alerts") == "Alerts do not arrive, because their address answers with HTTP 404."
        status[0] = 204
        assert site.routine("alerts") == site.says("alerts") == "ok"
        assert [request.json["type"] for request in receiver.requests] == ["test"] * 2
        site.set(notify_url=f"http://127.0.0.1:{free_port()}/")
        assert "cannot be reached" in site.says("alerts")


def test_tag_that_is_commented_out_and_the_servers_own_dead_token_are_named(site):
    site.connect()
    sound = site.studio.settings["label_config"]
    assert sound != CONFIG
    for tag in (r"<Markdown value=\"\$[^>]*>", r"<View className.*?</View>"):
        site.studio.settings["label_config"] = re.sub(tag, r"<!-- \g<0> -->", sound, count=1)
        assert "note's tag" in site.says("note")
        site.services.repair(site.uid)
        assert site.says("note") == "ok"

    with Receiver(lambda _: Response('{"detail": "Invalid token."}', 401, mimetype="application/json")) as no:
        site.stack.kill()
        site.stack.start_backend(LABEL_STUDIO_URL=no.url)
        problem = site.says("label_studio")
    assert "running backend" in problem and "rejected LABEL_STUDIO_API_KEY" in problem
