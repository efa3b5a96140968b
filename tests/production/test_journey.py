"""From `connect` to the final file on the deployed stack, with a simulated annotator."""

import base64
import json
import os
import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from backend.local.processes import free_port
from tests.live.test_controls import png
from tests.support import CONFIG, ROOT, eventually
from tests.support.dashboard import look, press, signed_in
from tests.support.deployed import nginx
from tests.support.handing_off import LOW_BAR, by_machine, certify, standing
from tests.support.model_server import completion
from tests.support.project import Project
from tests.support.stack import Stack
from tests.support.team.run import Team

IMAGES = CONFIG.replace('<Text name="text" value="$text"/>', '<Image name="text" value="$image"/>')


@pytest.fixture
def stack(stack, tmp_path):
    """Behind the nginx block that the manual gives."""
    block = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/dashboard.md").read_text(), re.DOTALL)[1]
    with nginx(tmp_path / "nginx", port := free_port(), block.replace("9090", str(stack.port))):
        stack.url = f"http://127.0.0.1:{port}/blind"
        yield stack


def add_storage(study, bucket, route, name, **fields):
    bucket.put(f"{name}/.keep", b"")
    body = {"project": study.id, "title": name, "bucket": name, **bucket.storage, **fields}
    return f"/api/storages/{route}/{study.call('POST', f'/api/storages/{route}', body)['id']}/sync"


def test_journey(label_studio, stack, bucket, model, annotator, browser, tmp_path):
    model.behaviour = lambda _: completion(
        {"label": "Positive", "rationale": "It is\0 warm.", "confidence": 0.9}
    )
    study, cli = Project(label_studio, stack, 260), stack.cli
    sync = add_storage(study, bucket, "export/s3", "finished", prefix="labels")
    assert "of 260 tasks as blind" in study.connect(*LOW_BAR)
    (blind, *_), (shown, *_) = study.arms()
    texts = {number: task["data"]["text"] for number, task in study.listed().items()}

    annotator.quick_view(study.id, shown)
    annotator.sees_prefilled()
    annotator.press("Submit")

    cli("set", study.id, "display=after_label")
    annotator.quick_view(study.id, blind)
    annotator.sees(texts[blind])
    eventually(lambda: study.records()[blind].answers)
    assert annotator.ticked() == []
    annotator.tick("Negative")
    annotator.press("Submit")
    expect(annotator.editor).to_contain_text("It is warm.")
    annotator.page.screenshot(path=tmp_path / "note.png")

    cli("certify", study.id, "--whole")
    annotator.stream(study.id)
    annotator.sees(texts[standing(study).queue[0]])
    with annotator.following("Disagreements"):
        assert texts[blind] in annotator.rows(1)[0]
    for task in standing(study).queue[:14]:
        annotator.sees(texts[task])
        assert annotator.ticked() == []
        annotator.tick("Positive")
        annotator.press("Submit")
    eventually(lambda: standing(study).status == "certified")

    said, machine = cli("handoff", study.id), by_machine(study).keys() - {shown}
    assert f"Wrote {len(machine)} machine labels" in said and len(machine) > 200
    assert "storage finished by itself" in said and len(bucket.read_all("finished/labels")) == 16
    study.call("POST", sync)
    stored = [json.loads(content) for content in bucket.read_all("finished/labels")]
    assert machine < {one["task"]["id"] for one in stored}

    cli("export", study.id, "--final", "-o", tmp_path / "final.csv")
    final = pd.read_csv(tmp_path / "final.csv").set_index("task")
    assert list(final.index) == study.ids and set(final.index[final.source == "machine"]) == machine
    with signed_in(browser, stack, f"/projects/{study.id}") as admin:
        expect(admin.locator("#card")).to_contain_text("Blind Agreement")
        look(admin, tmp_path / "dashboard")
        press(admin, "Dataset")
        with admin.expect_download() as download:
            admin.get_by_role("link", name="Download as CSV").click()
        assert pd.read_csv(download.value.path()).set_index("task").equals(final)

    assert f"Removed {len(machine)} machine labels" in cli("handoff", study.id, "--undo")
    assert by_machine(study).keys() == {shown}
    assert {line.split()[0] for line in cli("doctor", study.id).splitlines()} == {"ok"}


def test_images_are_read_from_uploads_and_from_private_source_storages(label_studio, stack, bucket, model):
    study, images = Project(label_studio, stack, 0, IMAGES), [png(size) for size in (20, 21, 22)]
    study.server.api.post(f"{study.path}import", files={"file": ("a.png", images[0])}).raise_for_status()
    for name, image, presign in (("presigned", images[1], True), ("proxied", images[2], False)):
        bucket.put(f"{name}/in/a b.png", image)
        study.call(
            "POST", add_storage(study, bucket, "s3", name, prefix="in", presign=presign, use_blob_urls=True)
        )
    study.connect("display=before_label")
    tasks = study.listed()
    assert [task["data"]["image"].partition("/")[0] for task in tasks.values()] == ["upload", "s3:", "s3:"]
    assert all(study.open(task)["predictions"] for task in tasks), study.report()["model_failures"]
    sent = {request["messages"][1]["content"][1]["image_url"]["url"] for request in model.requests}
    assert {base64.b64decode(url.partition(",")[2]) for url in sent} == set(images)


def test_null_character_in_an_answer_blocks_no_suggestion_and_no_handoff(label_studio, stack, model):
    model.behaviour = lambda _: completion({"label": "Par\0is", "rationale": "\0", "confidence": 0.9})
    config = '<View><Text name="text" value="$text"/><TextArea name="label" toName="text"/></View>'
    study = Project(label_studio, stack, 60, config)
    study.connect(*LOW_BAR)
    (suggestion,) = study.open(study.arms()[1][0])["predictions"]
    assert suggestion["result"][0]["value"] == {"text": ["Paris"]}
    certify(study, result=suggestion["result"])
    assert "Wrote" in stack.cli("handoff", study.id)
    assert {str(made["result"][0]["value"]) for made in by_machine(study).values()} == {"{'text': ['Paris']}"}


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEAM_SEEDS", 1))))
def test_promises_and_counts_hold_on_postgresql(seed, tmp_path, label_studio, model):
    """The random test of tests/live/test_team.py."""
    with Stack(tmp_path, label_studio.variables | model.variables, serve=False) as stack:
        team = Team(label_studio, stack, model, seed)
        assert team.violations() == [], team.story()
        assert team.record.kinds >= {"blind", "shown"}, team.story()
