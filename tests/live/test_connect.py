import json
import sqlite3

import httpx
import pytest
from werkzeug import Response

from tests.support import CONFIG, choices, eventually
from tests.support.model_server import completion
from tests.support.project import RELEASE, Project, Server
from tests.support.receiver import Receiver
from tests.support.stack import Stack, gateway

SCORE_FLAG = "ff_front_dev_1682_model_version_dropdown_070622_short"


def test_connect_says_what_it_changed_is_repeatable_and_disconnect_undoes_it(project):
    used = [
        {"data": {"text": "labelled"}, "annotations": [{"result": choices("Positive")}]},
        {
            "data": {"text": "predicted"},
            "predictions": [{"result": choices("Positive"), "model_version": "old"}],
        },
    ]
    study = project(
        used + [{"data": {"text": f"t{n}"}} for n in range(101)], evaluate_predictions_automatically=True
    )
    before = study.set_up()

    said = study.connect()
    for change in ("ML backend", "webhook", "prelabelling", "note's tag", "21 of 103"):
        assert change in said
    assert f"cannot be blind: 2 (ids {study.ids[0]}, {study.ids[1]})" in said
    connected, blind = study.set_up(), study.arms()[0]
    assert (len(connected["ml"]), len(connected["webhooks"]), connected["model_version"]) == (
        1,
        1,
        "blind-policy",
    )
    assert not set(blind) & set(study.ids[:2])

    assert "Nothing needed changing" in study.connect()
    assert study.set_up() == connected
    study.label(blind[0], "Positive")

    study.stack.cli("disconnect", study.id)
    assert study.set_up() == before
    assert "was not connected" in study.stack.cli("disconnect", study.id)
    study.label(blind[1], "Positive")
    study.connect()
    assert study.arms()[0] == blind
    report = study.report()
    assert (report["blind"]["n"], report["excluded"]) == (1, {"outside_study": 2})


def test_refused_connect_changes_nothing(project, stack):
    study = project(3)
    before = study.set_up(), stack.store.redis.keys("bp:{[0-9]*")

    def refused(*words, **variables):
        return stack.cli("connect", study.id, *words, ok=False, **variables)

    assert "no setting 'rate'" in refused("--url", stack.url, "rate=0.2")
    assert "blind_rate must be" in refused("blind_rate=1.5", "--url", stack.url)
    assert "without a dot" in refused("--url", "http://backend:9090")
    assert "--url must be" in refused("--url", "localhost:9090")
    assert "cannot reach the backend" in refused("--url", f"{stack.url}/wrong")
    assert "rejected LABEL_STUDIO_API_KEY" in refused("--url", stack.url, LABEL_STUDIO_API_KEY="wrong")
    assert "Set LABEL_STUDIO_URL" in refused("--url", stack.url, LABEL_STUDIO_URL="")
    assert "does not share" in refused("--url", stack.url, BASIC_AUTH_PASS="other")
    assert "no project 99999" in stack.cli("connect", 99999, "--url", stack.url, ok=False)
    assert "holds no study" in stack.cli("report", study.id, ok=False)
    audio = project(
        0, '<View><Audio name="a" value="$a"/><Labels name="l" toName="a"><Label value="x"/></Labels></View>'
    )
    assert "nothing to suggest" in audio.connect(ok=False)
    assert (study.set_up(), sorted(stack.store.redis.keys("bp:{[0-9]*"))) == (before[0], sorted(before[1]))


def test_set_writes_to_label_studio_and_never_reclassifies(project, stack):
    study = project(100, CONFIG.replace('"Neutral"', '"Neutral" selected="true"'))
    assert "'Neutral' is preselected" in study.connect()
    blind, shown = study.arms()
    study.label(blind[0], "Positive")
    study.label(shown[0], "Positive")
    opened = shown[1:11]
    study.action("retrieve_tasks_predictions", opened)
    study.call(
        "POST", "/api/predictions/", {"task": opened[0], "result": choices("Neutral"), "model_version": "x"}
    )
    before = study.report()

    assert "blind_rate must be" in stack.cli("set", study.id, "display=after_label", "blind_rate=0", ok=False)
    assert "display=blind_sample" in stack.cli("set", study.id, "blind_rate=0.7")
    widened = set(study.arms()[0])
    assert widened > set(blind) and not widened & {shown[0], *opened}

    stack.cli("set", study.id, "display=after_label", "blind_rate=0.1")
    assert '"after_label"' in study.call("GET", "/api/ml/", project=study.id)[0]["extra_params"]
    stored = study.call("GET", "/api/predictions/", project=study.id)
    assert {(p["task"], p["model_version"] == "x") for p in stored} == {(shown[0], False), (opened[0], True)}
    assert set(study.arms()[0]) == widened
    after = study.report()
    assert (after["blind"], after["shown"]) == (before["blind"], before["shown"])

    study.label(opened[1], "Positive")
    assert study.report()["blind"] == before["blind"]
    stack.cli("set", study.id, "display=before_label")
    assert study.open(blind[1])["predictions"]


def test_lost_study_is_never_redrawn_unasked(own_stack, label_studio):
    own_stack.start_backend()
    study = Project(label_studio, own_stack)
    study.connect("display=before_label")
    own_stack.store.redis.flushall()
    assert study.open(study.ids[0])["predictions"] == []
    assert "add --new-study" in study.connect(ok=False)
    study.connect("--new-study", "display=before_label")
    assert study.open(study.ids[0])["predictions"]


def test_connect_names_a_missing_model_and_a_second_backend(own_stack, label_studio, stack):
    own_stack.start_backend(OPENAI_MODEL="")
    study = Project(label_studio, own_stack, 2)
    assert "OPENAI_MODEL" in study.connect(ok=False)
    study.connect("model=named")
    assert study.report()["model_version"].startswith("named-")
    (backend,) = study.call("GET", "/api/ml/", project=study.id)
    user, password = own_stack.services.ml_login()
    body = {
        **backend,
        "title": "theirs",
        "description": "",
        "basic_auth_user": user,
        "basic_auth_pass": password,
    }
    study.call("POST", "/api/ml/", body)
    assert "already has the ML backend 'theirs'" in study.connect(ok=False)


@pytest.fixture
def tokens(label_studio):
    """A personal access token, on a Label Studio whose legacy tokens are off, as on a fresh install."""
    personal = label_studio.call("POST", "/api/token/")["token"]
    label_studio.call(
        "POST", "/api/jwt/settings", {"legacy_api_tokens_enabled": False, "api_tokens_enabled": True}
    )
    yield personal
    access = label_studio.call("POST", "/api/token/refresh/", {"refresh": personal})["access"]
    body = {"legacy_api_tokens_enabled": True, "api_tokens_enabled": True}
    label_studio.api.post("/api/jwt/settings", json=body, headers={"Authorization": f"Bearer {access}"})


def test_personal_access_token_keeps_working_and_a_legacy_one_names_the_fix(project, request, stack):
    study = project(2)
    personal = request.getfixturevalue("tokens")
    assert "Legacy tokens are switched off" in study.connect(ok=False)
    assert "is connected" in study.connect(LABEL_STUDIO_API_KEY=personal)
    assert "rejected LABEL_STUDIO_API_KEY" in study.connect(
        ok=False, LABEL_STUDIO_API_KEY=personal[:-4] + "AAAA"
    )

    # A bearer token lasts 300 s. The first one stops being accepted while the client still believes in it.
    bearers = []

    def forward(request):
        signed = request.headers.get("Authorization", "")
        signed += "A" * (len(bearers) == 1 and len(proxy.requests) > 2)
        headers = {"Content-Type": "application/json"} | ({"Authorization": signed} if signed else {})
        reply = httpx.request(
            request.method, study.server.url + request.path, content=request.data, headers=headers
        )
        bearers.extend(filter(None, [reply.json().get("access")]))
        return Response(reply.content, reply.status_code, mimetype="application/json")

    with Receiver(forward) as proxy:
        client = gateway(proxy.url, personal)
        client.project(study.id)
        assert client.project(study.id)[0].id == study.id and len(bearers) == 2
    assert gateway(study.server.url, bearers[0]).project(study.id)[0].id == study.id


@pytest.mark.parametrize("guard", ["ML_BLOCK_LOCAL_IP", "SSRF_PROTECTION_ENABLED"])
def test_label_studio_that_refuses_private_addresses_is_told_which_setting(
    guard, guarded_folder, tmp_path, model
):
    if guard == "SSRF_PROTECTION_ENABLED" and RELEASE.startswith("1.21."):
        pytest.skip("This release does not apply that guard to backends or webhooks.")
    server = Server(guarded_folder, {guard: "true"})
    with server.process, Stack(tmp_path, server.variables | model.variables) as stack:
        study = Project(server, stack, 2)
        before = study.set_up()
        assert f"{guard}=false" in study.connect(ok=False)
        assert study.set_up() == before


@pytest.fixture
def guarded_folder(label_studio, tmp_path):
    """A copy of the shared database, since making one takes half a minute."""
    folder = tmp_path / "label-studio"
    folder.mkdir()
    with sqlite3.connect(label_studio.folder / "label_studio.sqlite3") as source:
        source.backup(copy := sqlite3.connect(folder / "label_studio.sqlite3"))
        copy.close()
    return folder


def test_window_is_prepared_and_moves_on_but_the_corpus_is_not_paid_for(project, model):
    study = project(200)
    study.connect("prepare_ahead=10")

    def answered():
        return {number for number, task in study.records().items() if task.answers}

    eventually(lambda: answered() == set(study.ids[:10]))
    study.label(study.ids[0], "Positive")
    eventually(lambda: answered() == set(study.ids[:11]))
    assert sum(text.startswith(f"p{study.id} ") for text in model.texts) == 11


def test_score_sorts_with_label_studios_flag_and_the_notice_is_fetched_under_its_path(tmp_path, model):
    scores = {"low": 0.2, "high": 0.9, "middle": 0.5}
    model.behaviour = lambda request: completion(
        {
            "label": "Positive",
            "confidence": next(s for name, s in scores.items() if f"is {name}" in str(request)),
        }
    )
    # As behind a proxy that takes the path off, which we do not go through.
    variables = {"LABEL_STUDIO_HOST": "http://127.0.0.1/studio", SCORE_FLAG: "true"}
    server = Server(tmp_path / "label-studio", variables)
    with server.process, Stack(tmp_path, server.variables | model.variables) as stack:
        study = Project(server, stack, [{"text": f"It is {name}"} for name in scores])
        study.connect("display=before_label")
        study.action("retrieve_tasks_predictions", study.ids)
        query = json.dumps({"ordering": ["tasks:predictions_score"]})
        listed = study.call("GET", "/api/tasks/", project=study.id, fields="all", query=query)["tasks"]
        assert [task["predictions_score"] for task in listed] == [0.2, 0.5, 0.9]
        assert len(study.call("GET", f"{study.path}next/")["predictions"]) == 1

        stack.cli("set", study.id, "display=after_label")
        assert 'value="/studio/api/labels/' in study.set_up()["label_config"]
