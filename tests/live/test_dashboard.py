"""The dashboard in Chromium, driven by keyboard where a person could."""

import json

import pytest
from playwright.sync_api import expect

from backend.local.processes import free_port
from tests.support import CONFIG, eventually
from tests.support.dashboard import look, press, signed_in
from tests.support.deleting import delete
from tests.support.model_server import completion

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def admin(browser, stack):
    with signed_in(browser, stack) as page:
        expect(page.get_by_role("heading", name="Projects")).to_be_visible()
        yield page


def test_admin_connects_switches_the_mode_and_watches_the_card(project, admin, tmp_path):
    study = project(40)
    press(admin, "Connect a project")
    admin.select_option("#project", str(study.id))
    address = admin.get_by_label("This backend's address")
    address.fill(nowhere := f"http://127.0.0.1:{free_port()}")
    press(admin, "Connect")
    assert "Label Studio cannot reach the backend" in look(admin, tmp_path / "connect", audit=True)
    expect(address).to_have_value(nowhere)
    address.fill(study.stack.url)
    press(admin, "Connect")
    expect(admin.get_by_text("Pinned 20 of 40 tasks as blind.")).to_be_visible()
    press(admin, "Continue")
    expect(admin.locator("#card")).to_contain_text("no blind label has been compared")
    shown = study.arms()[1]
    assert study.open(shown[0])["predictions"]

    press(admin, "Settings")
    admin.select_option("#display", "after_label")
    press(admin, "Review changes")
    expect(admin.get_by_text("only after a disagreement”. Annotators get no suggestion")).to_be_visible()
    assert study.served_report()["display"] == "blind_sample"
    press(admin, "Apply")
    (backend,) = study.call("GET", "/api/ml/", project=study.id)
    assert json.loads(backend["extra_params"])["display"] == "after_label"
    assert not study.open(shown[0])["predictions"]

    admin.get_by_role("link", name="See who").focus()
    study.label(shown[1], "Negative")
    expect(admin.locator("#card")).to_contain_text("0 of 1 labels")
    expect(admin.get_by_role("link", name="See who")).to_be_focused()
    press(admin, "People")
    expect(admin.get_by_role("link", name=str(shown[1]), exact=True)).to_have_attribute(
        "href", f"{study.server.url}/projects/{study.id}/data?task={shown[1]}"
    )
    press(admin, "Handoff")
    press(admin, "Open a round")
    press(admin, "Open a round")
    expect(admin.locator("#status")).to_contain_text("Round 1 has 0 blind labels")
    expect(admin.get_by_role("link", name="Label the next tasks")).to_be_visible()
    press(admin, "Downloads")
    with admin.expect_download() as download:
        admin.get_by_role("link", name="Report as Markdown").click()
    assert download.value.path().read_text().startswith(f"# Project {study.id}")

    press(admin, "Settings")
    expect(admin.get_by_role("row").last).to_contain_text("What annotators see“Suggestions, except")
    study.call("PATCH", study.path, {"show_collab_predictions": False})
    press(admin, "Health")
    look(admin, tmp_path / "health")
    press(admin, "Apply the safe fixes")
    expect(admin.get_by_text("Nothing is broken.")).to_be_visible()

    moved = study.stack.url.replace("127.0.0.1", "localhost")
    admin.get_by_label("Its address").fill(moved)
    press(admin, "Use this address")
    assert [backend["url"] for backend in study.call("GET", "/api/ml/", project=study.id)] == [moved]
    for name in ("Settings", "Disconnect this project", "Disconnect"):
        press(admin, name)
    admin.locator(f'a[href="/projects/{study.id}"]').click()
    press(admin, "Connect it again")
    expect(admin.locator("#project")).to_have_value(str(study.id))
    admin.get_by_label("This backend's address").fill(study.stack.url)
    press(admin, "Connect")
    press(admin, "Continue")

    delete(study, study.path)
    press(admin, "Health")
    look(admin, tmp_path / "deleted")
    press(admin, "Download the report")
    press(admin, "Overview")
    expect(admin.locator("#next")).to_contain_text("a fault that stops the study")
    press(admin, "Log out")
    admin.goto(f"{study.stack.url}/projects/{study.id}")
    expect(admin.get_by_label("Admin password")).to_be_visible()


def test_hostile_text_stays_text_and_no_withheld_answer_is_shown(project, admin, model):
    label = f"={HOSTILE} [a](b)"

    def reply(request):
        return completion({"label": label, "rationale": f"{HOSTILE} {request['messages'][-1]['content']}"})

    model.behaviour = reply
    config = CONFIG.replace("Positive", label.replace("<", "&lt;"))
    study = project([{"text": "done"}, {"text": "WITHHELD"}], config, title=HOSTILE, maximum_annotations=2)
    other = study.server.second_person()
    study.call(
        "PATCH",
        f"/api/users/{study.call('GET', '/api/current-user/whoami', api=other)['id']}/",
        {"first_name": HOSTILE},
        other,
    )
    study.connect()
    for task, api in ((study.ids[0], None), (study.ids[0], other), (study.ids[1], other)):
        study.label(task, "Negative", api=api)
    eventually(lambda: study.report()["blind"]["n"] == 3)

    for path in (
        "",
        f"projects/{study.id}/settings",
        f"api/projects/{study.id}/report?format=html",
        f"projects/{study.id}",
        f"projects/{study.id}/model/confusions",
        f"projects/{study.id}/people",
    ):
        admin.goto(f"{study.stack.url}/{path}")
        expect(admin.locator("main")).to_contain_text(HOSTILE)
        assert admin.locator("img").count() == 0 and "WITHHELD" not in admin.content()
    expect(
        admin.get_by_role("group", name="Latest disagreements").get_by_role("row").last.get_by_role("cell")
    ).to_have_text([str(study.ids[0]), HOSTILE, "Negative", label, f"{HOSTILE} text: done"])
    assert "WITHHELD" not in study.admin("GET", "disagreements").text
    assert f"'{label}" in study.admin("GET", "export", format="csv").text
