"""The dashboard in Chromium, driven by keyboard where a person could."""

import json

import pytest
from playwright.sync_api import expect

from tests.support import CONFIG, ROOT, eventually
from tests.support.browser import new_page
from tests.support.model_server import completion
from tests.support.stack import Stack, no_label_studio

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def admin(browser, stack):
    page = new_page(browser)
    faults = []
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and faults.append(message.text)
    )
    page.goto(stack.url)
    expect(page.get_by_label("Admin password")).to_be_focused()
    page.keyboard.type(stack.services.admin_login()[1])
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Projects")).to_be_visible()
    yield page
    page.context.close()
    assert faults == []


def press(page, name):
    """Tabs to the link or button, and presses Enter."""
    for _ in range(200):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent.trim()") == name:
            with page.expect_navigation():
                return page.keyboard.press("Enter")
    pytest.fail(f"{name} cannot be reached by keyboard")


def test_admin_connects_switches_the_mode_and_watches_the_card(project, admin, tmp_path):
    study = project(40)
    press(admin, "Connect a project")
    admin.select_option("#project", str(study.id))
    press(admin, "Connect")
    expect(admin.get_by_text("Pinned 20 of 40 tasks as blind.")).to_be_visible()
    press(admin, "Continue")
    expect(admin.locator("#card")).to_contain_text("No label can be compared")
    admin.screenshot(path=tmp_path / "empty.png", full_page=True)
    shown = study.arms()[1]
    assert study.open(shown[0])["predictions"]

    press(admin, "Settings")
    admin.select_option("#display", "after_label")
    admin.screenshot(path=tmp_path / "settings.png", full_page=True)
    press(admin, "Review changes")
    expect(
        admin.get_by_text("from blind_sample to after_label. Annotators get no suggestion")
    ).to_be_visible()
    assert study.served_report()["display"] == "blind_sample"
    press(admin, "Apply")
    (backend,) = study.call("GET", "/api/ml/", project=study.id)
    assert json.loads(backend["extra_params"])["display"] == "after_label"
    assert not study.open(shown[0])["predictions"]

    admin.get_by_role("link", name="Open a round").focus()
    study.label(shown[1], "Negative")
    expect(admin.locator("#card")).to_contain_text("0 of 1 labels")
    expect(admin.get_by_role("link", name=str(shown[1]), exact=True)).to_have_attribute(
        "href", f"{study.server.url}/projects/{study.id}/data?task={shown[1]}"
    )
    expect(admin.get_by_role("link", name="Open a round")).to_be_focused()
    press(admin, "Open a round")
    press(admin, "Open a round")
    expect(admin.get_by_role("link", name="Label the next tasks")).to_be_visible()
    with admin.expect_download() as download:
        admin.get_by_role("link", name="Dataset card").click()
    assert download.value.path().read_text().startswith(f"# Project {study.id}")

    press(admin, "Settings")
    expect(admin.get_by_role("row").last).to_contain_text("displayblind_sampleafter_label")
    study.call("PATCH", study.path, {"show_collab_predictions": False})
    press(admin, "Doctor")
    admin.screenshot(path=tmp_path / "doctor.png", full_page=True)
    press(admin, "Apply the safe fixes")
    expect(admin.get_by_text("Nothing is broken.")).to_be_visible()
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
    ):
        admin.goto(f"{study.stack.url}/{path}")
        expect(admin.locator("main")).to_contain_text(HOSTILE)
        assert admin.locator("img").count() == 0 and "WITHHELD" not in admin.content()
    expect(
        admin.get_by_role("group", name="Latest disagreements").get_by_role("row").last.get_by_role("cell")
    ).to_have_text([str(study.ids[0]), HOSTILE, "Negative", label, f"{HOSTILE} text: done"])
    assert "WITHHELD" not in study.admin("GET", "disagreements").text
    assert f"'{label}" in study.admin("GET", "export", format="csv").text


def test_open_audit_fits_a_phone_and_offers_no_new_round(browser, tmp_path, model):
    public = {"LABEL_STUDIO_PUBLIC_URL": "https://labelstudio.annotation.example.com"}
    with Stack(tmp_path, model.variables | no_label_studio() | public) as stack:
        stack.cli("restore", ROOT / "tests/stored/format-1-backup.gz")
        page = new_page(browser)
        page.set_viewport_size({"width": 375, "height": 800})
        page.request.post(f"{stack.url}/login", form={"password": stack.services.admin_login()[1]})
        page.goto(f"{stack.url}/projects/1")
        page.screenshot(path=tmp_path / "phone.png", full_page=True)
        expect(page.get_by_role("link", name="Label the next tasks")).to_be_visible()
        assert page.get_by_role("link", name="Open a round").count() == 0
        for part in (page.locator("html"), page.get_by_role("group", name="Handoff")):
            assert part.evaluate("part => part.scrollWidth <= part.clientWidth")
        page.context.close()
