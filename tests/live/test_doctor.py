"""Breaks each thing that `doctor` checks, on real Label Studio."""

import base64
import hmac
import json
import os
import subprocess

from werkzeug import Response

from backend.local.processes import free_port
from tests.support import CONFIG, choices, eventually
from tests.support.deleting import delete
from tests.support.project import Project
from tests.support.receiver import Receiver
from tests.support.stack import BIN


def broken(study):
    return sorted(
        finding["check"] for finding in study.admin("GET", "doctor").raise_for_status().json()["findings"]
    )


def doctor(study, *words, **variables):
    command, environment = (
        [BIN / "blind-policy", "doctor", str(study.id), *words],
        os.environ | study.stack.variables,
    )
    done = subprocess.run(command, env=environment | variables, capture_output=True, text=True)
    assert done.returncode == ("BROKEN" in done.stdout) == bool(done.stderr), done.stderr
    return done.stdout


def test_what_we_set_up_is_named_and_fixed(project):
    study = project()
    study.connect("display=after_label")
    # The tab is there only while a task has a note.
    study.label(study.ids[0], "Negative")
    eventually(study.notice)
    assert doctor(study).count("ok  ") == 19

    def first(name, index=0):
        return f"/api/{name}/{study.set_up()[name][index]}" + "/" * (name != "ml")

    breaks = [
        ("webhook", lambda: study.call("PATCH", first("webhooks"), {"is_active": False})),
        (
            "webhook",
            lambda: study.call("PATCH", first("webhooks"), {"headers": {"X-Blind-Policy-Secret": "x"}}),
        ),
        ("webhook", lambda: delete(study, first("webhooks"))),
        ("prelabelling", lambda: study.call("PATCH", study.path, {"show_collab_predictions": False})),
        ("prelabelling", lambda: study.call("PATCH", study.path, {"model_version": ""})),
        ("note", lambda: study.call("PATCH", study.path, {"label_config": CONFIG})),
        ("backend", lambda: delete(study, first("ml"))),
    ]
    for check, damage in breaks:
        damage()
        assert check in broken(study)
        assert study.admin("POST", "doctor").json()["findings"] == []
    breaks[0][1]()
    assert "fixed   Set up the webhook" in doctor(study, "--fix")


def test_lost_tab_and_lost_notice_are_found_and_repaired(project):
    study = project()
    study.connect("display=after_label")
    study.label(study.ids[0], "Negative")
    eventually(study.notice)
    (entry,) = (x for x in study.call("GET", "/api/labels/")["results"] if x["title"].endswith(study.uid))
    for path in (f"/api/dm/views/{study.set_up()['dm/views'][-1]}/", f"/api/labels/{entry['id']}/"):
        delete(study, path)
        assert "note" in broken(study)
        assert study.admin("POST", "doctor").json()["findings"] == []


def test_what_the_team_changed_is_named_and_left_alone(project):
    study = project()
    study.connect()
    config = study.set_up()["label_config"].replace('"Neutral"', '"Neutral" selected="true"')
    study.call("PATCH", study.path, {"sampling": "Uncertainty sampling", "label_config": config})
    study.call(
        "POST",
        "/api/predictions/",
        {"task": study.arms()[0][0], "result": choices("Neutral"), "model_version": "x"},
    )
    with Receiver(lambda _: Response('{"status": "UP"}', mimetype="application/json")) as other:
        study.call("POST", "/api/ml/", {"project": study.id, "url": other.url, "title": "Theirs"})
        study.admin("POST", "doctor")
        assert broken(study) == ["foreign_predictions", "label_config", "sampling", "second_backend"]
        assert doctor(study).count("Fix: ") == 4


def test_what_surrounds_the_project_is_named(label_studio, own_stack):
    own_stack.start_backend(OPENAI_BASE_URL=f"http://127.0.0.1:{free_port()}/v1")
    study = Project(label_studio, own_stack)
    study.connect()
    own_stack.store.redis.config_set("appendonly", "no", "maxmemory-policy", "allkeys-lru")
    own_stack.store.redis.xadd("bp:{events}:set-aside", {"event": b"x"})
    assert broken(study) == ["events", "model", "redis_eviction", "redis_persistence"]
    assert "rejected LABEL_STUDIO_API_KEY" in doctor(study, LABEL_STUDIO_API_KEY="wrong")
    assert "Cannot reach Label Studio" in doctor(study, LABEL_STUDIO_URL=f"http://127.0.0.1:{free_port()}")
    own_stack.kill()
    eventually(lambda: not own_stack.store.jobs.worker_runs())
    printed = doctor(study)
    assert "Label Studio cannot use the backend" in printed and "No worker is running" in printed


def test_receiver_that_fails_twice_gets_each_alert_once_and_signed(project):
    study = project()
    with Receiver(lambda _: Response(status=500 if len(receiver.requests) <= 2 else 204)) as receiver:
        study.connect(f"notify_url={receiver.url}/secret-path", "digest_every=2")
        assert "secret-path" not in study.stack.cli("set", study.id, "display=after_label")
        eventually(lambda: len(receiver.requests) == 3)
        request = receiver.requests[-1]
        key = base64.b64decode(
            study.stack.cli("password", "--signing", study.id).strip().removeprefix("whsec_")
        )
        signed = (
            f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + request.data
        )
        assert (
            request.headers["webhook-signature"]
            == "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
        )
        assert (
            request.json["type"] == "display"
            and len({r.headers["webhook-id"] for r in receiver.requests}) == 1
        )

        study.call("PATCH", study.path, {"title": "<!channel>", "sampling": "Uncertainty sampling"})
        study.stack.cli("set", study.id, "notify_format=slack")
        for task in study.ids[:3]:
            assert broken(study) == ["sampling"]
            study.label(task, "Positive")
        eventually(lambda: len(receiver.requests) == 5)
        study.report()
        texts = [json.loads(request.data)["text"] for request in receiver.requests[3:]]
        assert len(texts) == 2 and all(text.startswith("&lt;!channel&gt;") for text in texts)
        assert "Uncertainty sampling" in texts[0] and " labels. " in texts[1]
    assert "secret-path" not in study.stack.backend.log.read_text()
