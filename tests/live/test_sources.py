"""Answers from another backend, from a real small model, and about files."""

import base64
import json

import pytest
from playwright.sync_api import expect

from backend.local.processes import Process, answers, free_port
from backend.local.servers import start_model
from tests.live.test_controls import CASES, accept_then_change, delete_region, png
from tests.support import ROOT, eventually
from tests.support.project import Project
from tests.support.receiver import Receiver
from tests.support.stack import BIN

IMAGE = '<Image name="i" value="$image"/>'
BOXES = f'<View>{IMAGE}<RectangleLabels name="c" toName="i"><Label value="Car"/></RectangleLabels></View>'


def images(count):
    """Each differs after its last chunk, so that none is another's twin."""
    return [
        {"image": "data:image/png;base64," + base64.b64encode(png() + b"%d" % n).decode()}
        for n in range(count)
    ]


@pytest.fixture
def detector(tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    (tmp_path / "version").write_text("one")
    command = [BIN / "gunicorn", "--bind", url.removeprefix("http://"), "tests.support.detector:app"]
    with Process("The detector", command, tmp_path / "log", {"PYTHONPATH": str(ROOT)}, tmp_path) as process:
        process.wait_until(answers(f"{url}/health"))
        yield url


def test_boxes_of_a_label_studio_ml_server_are_prefilled_and_compared(project, annotator, detector, tmp_path):
    study = project(images(2), BOXES)
    assert "set source_url" in study.connect(ok=False)
    assert "No ML backend answers" in study.connect(f"source_url=http://127.0.0.1:{free_port()}", ok=False)
    study.connect(f"source_url={detector}", "display=before_label")

    def prefilled(editor):
        expect(editor.page.locator(".lsf-outliner-item")).to_contain_text("Car")

    accept_then_change(study, annotator, prefilled, delete_region, tmp_path / "boxes.png")


def test_source_hears_of_no_blind_task_and_its_new_version_is_ours(project, detector, tmp_path):
    study = project(images(6), BOXES)
    study.connect(f"source_url={detector}", "blind_rate=0.5", "minimum_blind_sample=0", "prepare_ahead=0")
    blind, shown = study.arms()
    (box,) = study.open(shown[0])["predictions"][0]["result"]
    near = box | {"value": box["value"] | {"x": 13}}
    for task in (blind[0], shown[0]):
        study.label(task, result=[near])
    first = study.report()
    assert (first["blind"]["agree"], first["shown"]["agree"]) == (1, 1) and "50%" in first["rule"]["c"]
    log = (tmp_path / "requests").read_text()
    events = [json.loads(line.partition(" ")[2]) for line in log.splitlines() if line.startswith("/webhook")]
    assert [event["task"]["id"] for event in events] == [shown[0]]
    assert study.server.token not in log and "task_data_password" not in log

    (tmp_path / "version").write_text("two")
    eventually(lambda: study.open(shown[1])["predictions"])
    # The new version is scored on the blind label too.
    report = eventually(lambda: (found := study.report())["blind"]["n"] == 1 and found)
    assert report["model_version"] != first["model_version"] and report["shown"]["n"] == 0


def test_files_come_through_label_studio_and_never_from_a_private_address(project, model):
    study = project(0, f'<View>{IMAGE}<Rating name="c" toName="i"/></View>')
    study.server.api.post(f"{study.path}import", files={"file": ("a.png", png())}).raise_for_status()
    (uploaded,) = study.listed()
    with Receiver() as private:
        port = private.url.rpartition(":")[2]
        hostile = [
            f"{private.url}/a.png",
            f"http://localhost:{port}/a.png",
            f"//127.0.0.1:{port}/data/upload/a.png",
        ]
        hostile += [
            "/api/projects/",
            "/data/upload/../../api/projects/",
            "/data/upload/%2e%2e/%2e%2e/api/projects/",
        ]
        study.add([{"image": address} for address in hostile])
        study.connect("display=before_label")
        assert study.open(uploaded)["predictions"]
        assert not any(study.open(task)["predictions"] for task in study.ids)
        assert private.requests == []
    assert study.report()["model_failures"] == {"file_refused": len(hostile)}
    (request,) = model.requests
    assert request["messages"][1]["content"][1]["image_url"]["url"].endswith(base64.b64encode(png()).decode())


def test_real_small_model_answers_a_choice_and_a_span_task(label_studio, own_stack, tmp_path):
    process, variables = start_model(tmp_path / "model")
    with process:
        own_stack.start_backend(**variables)
        choice = Project(label_studio, own_stack, [{"text": "I love it. Wonderful!"}])
        cities = [{"text": f"🙂 I live in {city}."} for city in ("Lyon", "Paris", "Berlin")]
        spans = Project(label_studio, own_stack, cities, f"<View>{CASES['spans'][0]}</View>")
        choice.connect("display=before_label")
        spans.connect(
            "display=before_label", 'instructions=Mark the city. For "I live in Rome." the quote is "Rome".'
        )
        for study in (choice, spans):
            own_stack.cli("prelabel", study.id)
        (prediction,) = choice.open(choice.ids[0])["predictions"]
        assert (
            prediction["result"][0]["value"] == {"choices": ["Positive"]} and 0.34 < prediction["score"] < 1
        )
        marked = [
            (t["data"]["text"], r["value"])
            for t in map(spans.open, spans.ids)
            for p in t["predictions"]
            for r in p["result"]
        ]
        assert marked and all(text[value["start"] : value["end"]] == value["text"] for text, value in marked)
