"""Each state of the dashboard in Chromium, with simulated annotators on the stand-in Label Studio."""

from contextlib import ExitStack
from functools import partial

import httpx
import pytest
from playwright.sync_api import expect

from backend.sync.changes import change_study
from tests.faults.test_rounds import half_easy, new_study, perfect  # noqa: F401
from tests.support import CONFIG, ROOT, eventually
from tests.support.dashboard import PHONE, look, press, signed_in
from tests.support.partial_rounds import RARE, Row
from tests.support.stack import Stack, no_label_studio
from tests.support.wire import annotation

NAMES = {"1": "careful.carmen@annotation.example.com", "2": "Anchored <b>Ali</b>", "3": "Sam"}


@pytest.fixture
def watch(new_study, browser, tmp_path):  # noqa: F811
    """Makes a study, and signs an admin in on its first screen."""
    with ExitStack() as contexts:

        def make(rows, **settings):
            study = new_study(rows, **settings)
            page = contexts.enter_context(signed_in(browser, study.stack, "/projects/1"))
            return study, page, partial(see, study, page, tmp_path)

        yield make


def see(study, page, folder, state, name="Overview", audit=False):
    """Goes to a page by its link. The first screen has to say what the API and the command's report do."""
    study.status()
    page.get_by_role("navigation").get_by_role("link", name=name, exact=True).click()
    text = look(page, folder / f"{state}-{name}".lower(), audit)
    if name == "Overview":
        report = page.request.get(f"{study.stack.url}/api/projects/1/report").json()
        step, way = report["handoff"]["next_step"]["text"], report["handoff"]["way"]
        printed = page.request.get(f"{study.stack.url}/api/projects/1/report?format=text").text()
        assert step in text and step in " ".join(printed.split())
        assert sum(way.values()) == report["tasks"] and min(way.values()) >= 0
    return text


def confirm(page, name, then):
    press(page, name)
    press(page, name)
    expect(page.locator("#status")).to_contain_text(then)
    expect(page.get_by_role("progressbar")).to_have_count(0)


def agreeing(share, size, name="t"):
    """The model's confidence says nothing about where it is wrong."""
    labels = ("Positive", "Negative", RARE)
    return [
        Row(f"{name} {n}", labels[n % 3], labels[(n + (n * 37 % 100 >= share * 100) * (1 + n % 2)) % 3], 0.9)
        for n in range(size)
    ]


def stream(study, numbers):
    """Three people take turns. The second takes every suggestion."""
    tasks = [study.studio.tasks[number] for number in numbers]
    body = {"project": study.uid, "label_config": study.studio.settings["label_config"], "tasks": tasks}
    reply = httpx.post(f"{study.stack.url}/predict", json=body, auth=study.services.ml_login(), timeout=60)
    for turn, (task, offer) in enumerate(zip(tasks, reply.json()["results"], strict=True)):
        row, person, parent = study.row(task["id"]), 1 + turn // 3 % 3, None
        if offer:
            parent = study.studio.store(task, "predictions", offer[0] if isinstance(offer, list) else offer)[
                "id"
            ]
        given = row.model if offer and person == 2 else row.human
        origin = "prediction" if offer and given == row.model else "manual"
        made = annotation(task, given, person=person, origin=origin, parent_prediction=parent)
        study.studio.store(task, "annotations", made)


def test_from_an_empty_project_to_a_poor_model_and_a_new_version(watch, model):
    study, page, see = watch([], blind_rate=0.5)
    assert "The project has no tasks" in see("empty", audit=True)
    for name in ("Model", "People", "Handoff"):
        see("empty", name)
    expect(page.get_by_role("link", name="Open a round")).to_have_count(0)

    study.studio._users = lambda _: [{"id": int(n), "email": name} for n, name in NAMES.items()]
    ids = study.add(agreeing(0.5, 1000))
    stream(study, ids[:6])
    text = see("few")
    assert "Not measured yet" in text and "more blind labels will show" in text

    stream(study, ids[6:600])
    text = see("poor", audit=True)
    assert "Not on every task" in text and "Your bar is 90%" in text and NAMES["2"] in text
    expect(page.locator("#next").get_by_role("link")).to_have_text("Find a better model")

    see("poor", "People", audit=True)
    page.set_viewport_size(PHONE)
    first = page.get_by_role("group", name="Who is anchored").get_by_role("row").nth(1).get_by_role("cell")
    expect(first).to_contain_text([NAMES["2"], "anchored"])
    for cell in first.all():
        expect(cell).to_be_in_viewport(ratio=1)
    expect(page.get_by_text("Agrees clearly more often when they see a suggestion.")).to_be_visible()
    expect(page.get_by_role("img", name="The gap of each annotator")).to_contain_text(NAMES["2"][:14])
    for name in ("Handoff", "Downloads", "Health", "Model"):
        see("poor", name, audit=True)

    page.get_by_label("A task's number").fill(str(ids[650]))
    press(page, "Show the prompt")
    expect(page.locator("pre")).to_contain_text(f"User message, for task {ids[650]}: text: t 650")

    model.released.clear()
    study.studio.settings["label_config"] = CONFIG.replace("<Choices", '<Header value="Tone?"/><Choices')
    study.services.reconcile(study.uid)
    press(page, "Overview")
    expect(page.get_by_text("because the reading of the label config changed")).to_be_visible()
    model.released.set()
    eventually(
        lambda: (change := study.services.live_report(study.uid).change).scored == change.unassisted, 90
    )
    assert "shown labels count afresh" in see("version")
    assert "Model version, because the reading of the label config changed" in see(
        "version", "Settings", True
    )


def test_from_signing_in_through_a_partial_round_to_its_revocation(watch):
    study, page, see = watch(half_easy(1000), display="after_label")
    study.label(study.ids[:60])
    assert "A partial round should finish the dataset" in see("advised")
    confirm(page, "Open a round", "Round 1 has 0 blind labels")
    study.label(study.status().queue)
    see("collecting")
    see("collecting", "Handoff", audit=True)
    assert study.work().status == "certified"
    assert "it is wrong on at most 47 of them" in see("certified")
    see("certified", "Handoff")
    confirm(page, "Hand off", "Round 1 has been handed off")
    saved = len(study.by_machine())
    assert f"Saved by the model{saved}" in see("handed")
    see("handed", "Handoff")

    audit = study.status().queue
    study.rows |= {study.row(n).text: study.row(n)._replace(human=RARE) for n in audit}
    study.label(audit)
    see("revoked", "Handoff")
    expect(page.locator("#status")).to_contain_text("The audit revoked the certificate of round 1")
    expect(page.get_by_text(f"Wrote {saved}")).to_be_hidden()
    expect(page.get_by_text("Open a round”")).to_have_count(0)
    text = see("revoked")
    assert (
        "only 0 of 20 blind labels agreed" in text and "Saved by the model0" in text and "Wrote" not in text
    )
    confirm(page, "Undo the handoff", "was undone")
    see("undone", "Handoff")
    expect(page.get_by_role("link", name="Open a round")).to_have_count(0)
    assert "was undone" in see("undone") and not study.by_machine()

    study.label(study.unlabelled())
    assert "Every task has a label" in see("finished")
    press(page, "Get the dataset")
    look(page, study.stack.folder / "dataset", audit=True)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as CSV").press("Enter")
    assert len(download.value.path().read_text().splitlines()) == 1 + 1000


def test_whole_round_with_only_drawn_labels_an_import_and_labels_elsewhere(watch, tmp_path):
    study, page, see = watch(agreeing(0.72, 300), minimum_recall=0)
    press(page, "Handoff")
    confirm(page, "Open a round", "Round 1 has 0 blind labels")
    study.label(study.status().queue[:8])
    eventually(lambda: study.status().labels == 8)
    agree = study.status().agree
    assert f"Blind agreement {agree / 8:.1%}" in see("drawn")
    assert f"agrees with people on {agree / 8:.0%}" in study.services.live_report(study.uid).verdict

    queue = study.status().queue
    study.label([n for n in study.unlabelled() if n not in queue][:8])
    study.add(perfect(40 + 300)[300:])
    eventually(lambda: study.status().outside)
    text = see("disturbed")
    assert "leaves out 40 unlabelled tasks" in text and "of the round's tasks were labelled outside" in text

    assert study.work().status == "failed"
    eventually(lambda: not study.services.live_report(study.uid).usage.waiting)
    assert "ended without a certificate" in see("failed")
    drawn = study.services.live_report(study.uid).drawn
    assert f"{drawn.n - drawn.agree} of the {drawn.n} labels on drawn tasks disagree" in see(
        "drawn", "People"
    )
    press(page, "See where the model is wrong")
    text = look(page, tmp_path / "confusions", True)
    assert f"differs from people on {drawn.n - drawn.agree} of {drawn.n} tasks" in text
    see("failed", "Handoff")
    expect(page.get_by_text("The round is open")).to_be_hidden()


def test_void_round_model_down_disconnected_and_backend_gone(watch, model):
    study, page, see = watch(perfect(300))
    study.certify(False)
    study.services.change_settings(study.uid, {"confidence": 0.99})
    assert "Round 1 is void" in see("void")
    see("void", "Handoff")

    model.behaviour = lambda _: (401, {"error": {"message": "no"}})
    study.label(study.ids[:3])
    eventually(lambda: study.status().next_step.action == "health")
    assert "No answers are coming, because the model server rejects the key." in see("down")
    see("down", "Health")

    change_study(study.stack.store, study.uid, connected=False)
    for name in ("Health", "Handoff", "Overview"):
        look_at = page.get_by_role("navigation").get_by_role("link", name=name)
        look_at.click()
        look(page, study.stack.folder / f"disconnected-{name.lower()}")
        expect(page.locator("main a.button")).to_have_text(["Connect it again"])

    for path in ("/projects/1/nothing", "/projects/7", "/projects/1/handoff"):
        page.goto(study.stack.url + path)
        assert "That did not work" in look(page, study.stack.folder / "wrong")
        press(page, "Continue")
        expect(page.get_by_role("heading", name="Faults")).to_be_visible()

    study.stack.kill()
    expect(page.get_by_role("alert")).to_contain_text("The backend is not answering")
    expect(page.get_by_role("alert")).to_be_visible()
    study.stack.start_backend()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_bad_setting_keeps_the_form_and_long_work_survives_a_reload(watch, model, tmp_path):
    study, page, _ = watch(perfect(60))
    press(page, "Settings")
    page.get_by_label("Instructions").fill("Mind irony.")
    page.get_by_label("Size of the audit").fill("20%")
    page.get_by_label("Budget").fill("5")
    for said, field, value in (
        (
            "“Size of the audit” must be a number above 0 and at most 1, not '20%'.",
            "Size of the audit",
            "0.2",
        ),
        ("A budget needs prices; set “Price of prompts”", "Price of prompts", "1"),
    ):
        press(page, "Review changes")
        assert said in look(page, tmp_path / "bad", audit=True)
        expect(page.get_by_label("Instructions")).to_have_value("Mind irony.")
        page.get_by_label(field).fill(value)
    press(page, "Review changes")
    press(page, "Apply")
    settings = study.stack.store.studies.get(study.uid).settings
    assert (settings.instructions, settings.audit_rate, settings.budget) == ("Mind irony.", 0.2, 5)

    model.released.clear()
    for name in ("Handoff", "Answer all tasks ahead", "Answer all tasks ahead", "Overview"):
        press(page, name)
    page.reload()
    expect(page.get_by_role("progressbar")).to_be_visible()
    look(page, tmp_path / "running")
    model.released.set()
    expect(page.get_by_role("progressbar")).to_have_count(0)


def test_restored_audit_fits_a_phone_and_offers_no_new_round(browser, tmp_path, model):
    public = {"LABEL_STUDIO_PUBLIC_URL": "https://labelstudio.annotation.example.com"}
    with Stack(tmp_path, model.variables | no_label_studio() | public) as stack:
        stack.cli("restore", ROOT / "tests/stored/format-1-backup.gz")
        with signed_in(browser, stack, "/projects/1/rounds") as page:
            look(page, tmp_path / "restored")
            expect(page.get_by_role("link", name="Label the next tasks")).to_be_visible()
            assert page.get_by_role("link", name="Open a round").count() == 0
            page.get_by_text("Why some actions are not offered").press("Enter")
            expect(page.get_by_text("Open a round:")).to_be_visible()
