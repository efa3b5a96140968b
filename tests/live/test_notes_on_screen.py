"""How simulated annotators find and answer their notes, in Chromium. The stand-in model says Positive."""

import time

import pytest
from playwright.sync_api import expect
from werkzeug import Response

from backend.label_studio.notice import NO_NOTICE
from backend.store.records import Link
from backend.sync.signposts import Signposts
from tests.support import CONFIG, eventually
from tests.support.deleting import delete
from tests.support.model_server import completion
from tests.support.project import LOGIN
from tests.support.receiver import Receiver

ADMIN = LOGIN[0]
REASON = "It is *warm* <b>and</b> [kind]."
NOTHING = {"n": 0, "switched": 0, "revealed": 0, "switch_rate": None}


@pytest.fixture
def prepared(project, model):
    def prepared(texts, **fields):
        model.behaviour = lambda _: completion({"label": "Positive", "rationale": REASON, "confidence": 0.9})
        study = project([{"text": text} for text in texts], **fields)
        study.connect("display=after_label")
        eventually(lambda: all(task.answers for task in study.records().values()))
        return study

    return prepared


def status(study, task):
    return study.listed()[task]["data"].get("llm_note_status")


def skip_until_noticed(annotator):
    """On a busy machine Label Studio stops waiting for us, and the notice comes a task later."""
    for _ in range(3):
        expect(annotator.page.locator("#blind-policy-notice")).to_contain_text("results")
        if annotator.notice.get_by_role("link", name="Open task").count():
            return
        time.sleep(2)
        annotator.press("Skip")
        time.sleep(2)


def test_stream_tells_of_a_disagreement_and_one_click_opens_the_task(prepared, annotator, tmp_path):
    study = prepared([f"Review {n}." for n in range(6)], sampling="Uniform sampling")
    annotator.stream(study.id)
    expect(annotator.editor).to_contain_text("Review")
    expect(annotator.page.locator("#blind-policy-notice")).to_contain_text("results")
    assert annotator.notice.inner_text().strip() == ""
    text = annotator.editor.get_by_text("Review").inner_text()
    annotator.tick("Negative")
    annotator.press("Submit")
    expect(annotator.editor).not_to_contain_text(text)
    skip_until_noticed(annotator)
    annotator.page.screenshot(path=tmp_path / "notice.png")

    (task,) = (number for number, task in study.listed().items() if task["data"]["text"] == text)
    assert annotator.notice.inner_text().split() == (
        f"The model disagrees with {ADMIN} on an earlier task. Open task {task} Disagreements".split()
    )
    assert annotator.ticked() == []
    assert all(len(x["data"]) == 1 for number, x in study.listed().items() if number != task)
    assert (study.report()["relabels"], status(study, task)) == (NOTHING, "Not opened yet")

    with annotator.following(f"Open task {task}"):
        annotator.sees(text)
        expect(annotator.editor).to_contain_text(f"The model disagrees with {ADMIN}. It chose: Positive")
        annotator.sees_prefilled()
        assert annotator.ticked() == ["Negative"]
        eventually(lambda: status(study, task) == "Opened and kept")
        annotator.page.screenshot(path=tmp_path / "opened.png")
    assert study.report()["relabels"] == NOTHING | {"revealed": 1, "switch_rate": 0.0}

    with annotator.following("Disagreements"):
        (row,) = annotator.rows(1)
        assert row[1:] == [text, f"Negative ({ADMIN})", "Positive", REASON, "Opened and kept"]
        annotator.page.screenshot(path=tmp_path / "tab.png")

    annotator.tick("Positive")
    annotator.press("Submit")
    expect(annotator.notice).to_contain_text("Disagreements")
    expect(annotator.notice).not_to_contain_text(f"Open task {task}")


def test_at_overlap_2_the_note_names_whose_label_differs_and_warns_of_a_colleagues(
    prepared, annotator, browser, tmp_path
):
    study = prepared(["The soup was fine.", "Lovely."], maximum_annotations=2)
    (task, _), ((bob, _), bobs_api) = study.ids, study.server.sign_up()
    own = study.label(task, "Negative")

    # Bob agrees with the model, and is the one who has the note on screen after Submit.
    theirs = study.label(task, "Positive", api=bobs_api)
    eventually(lambda: study.note(task))
    study.open(task, bobs_api)
    assert (study.report()["relabels"], status(study, task)) == (NOTHING, "Not opened yet")

    annotator.stream(study.id)
    annotator.sees("Lovely.")
    with annotator.following(f"Open task {task}"):
        annotator.sees("The soup was fine.")
        note = annotator.editor
        expect(note).to_contain_text(f"The model disagrees with {ADMIN}. It chose: Positive")
        expect(note).to_contain_text(f"Label by {ADMIN}: Negative")
        expect(note).to_contain_text(f"Label by {bob}: Positive")
        expect(note).to_contain_text("A colleague's label may be open, and Update would overwrite it.")
        expect(note.locator('input[name="Positive"]')).to_be_checked()
        annotator.page.screenshot(path=tmp_path / "shared.png")
        annotator.page.locator(".lsf-annotation-button", has_text="admin").click()
        expect(note.locator('input[name="Negative"]')).to_be_checked()
        annotator.tick("Positive")
        annotator.press("Update")
        eventually(lambda: status(study, task) == "Switched to the model's")
    assert "The model agrees with every label now." in study.note(task)
    savers = {x["id"]: x["updated_by"] for x in study.listed()[task]["annotations"]}
    assert savers[own] != savers[theirs]
    assert {x["name"]: x["relabels"]["switched"] for x in study.report()["by_annotator"]} == {
        ADMIN: 1,
        bob: 0,
    }


def test_switch_on_a_colleagues_label_is_credited_to_who_made_it(prepared):
    study = prepared(["The soup was fine."])
    (task,), ((bob, _), bobs_api) = study.ids, study.server.sign_up()
    label = study.label(task, "Negative")
    eventually(lambda: study.note(task))
    study.relabel(label, "Positive", api=bobs_api)
    eventually(lambda: f"Label by {ADMIN}: Positive (changed by {bob} from Negative)" in study.note(task))
    assert {x["name"]: x["relabels"]["switched"] for x in study.report()["by_annotator"]} == {
        ADMIN: 0,
        bob: 1,
    }


def test_tab_and_notice_exist_only_while_they_can_hold_something(project):
    study = project(2)
    before = study.set_up()
    study.connect()
    assert "HyperText" not in study.set_up()["label_config"] and study.notice() is None
    study.stack.cli("set", study.id, "display=after_label")
    assert "HyperText" in study.set_up()["label_config"]
    assert (study.tab_titles(), study.notice()) == (["Default"], "")

    label = study.label(study.ids[0], "Negative")
    eventually(lambda: f"Open task {study.ids[0]}" in study.notice())
    assert study.tab_titles() == ["Default", "Disagreements"]
    delete(study, f"/api/annotations/{label}/")
    eventually(lambda: (study.tab_titles(), study.notice()) == (["Default"], ""))
    assert study.listed()[study.ids[0]]["data"].keys() == {"text"}

    study.label(study.ids[1], "Negative")
    eventually(lambda: study.notice())
    study.stack.cli("set", study.id, "display=blind_sample")
    assert "HyperText" not in study.set_up()["label_config"] and study.notice() is None
    assert study.tab_titles() == ["Default", "Disagreements"]
    study.stack.cli("set", study.id, "display=after_label")
    assert f"Open task {study.ids[1]}" in study.notice()
    study.stack.cli("disconnect", study.id)
    assert (study.set_up(), study.notice()) == (before, None)


def test_project_of_the_last_release_is_brought_up_to_date(prepared):
    study = prepared(["The soup was fine."])
    (task,), store, uid = study.ids, study.stack.store, study.uid
    study.label(task, "Negative")
    eventually(lambda: '"said"' in study.records()[task].noted)
    tab = store.records.get(uid, Link).tab
    old_tag = (
        '<View className="blind-policy-note" style="margin-top: 1em"><Markdown value="$llm_note"/>'
        f'<Markdown value="[Disagreements](/projects/{study.id}/data?tab={tab})"/></View>\n</View>'
    )
    with (
        store.claims.hold(f"reconcile:{uid}"),
        store.claims.hold(f"reveal:{uid}:{study.records()[task].key}"),
    ):
        study.call("PATCH", study.path, {"label_config": CONFIG.replace("</View>", old_tag)})
        study.call(
            "PATCH", f"/api/tasks/{task}/", {"data": {"text": "The soup was fine.", "llm_note": "Old"}}
        )
        data = study.call("GET", f"/api/dm/views/{tab}/")["data"] | {"hiddenColumns": {"explore": []}}
        study.call("PATCH", f"/api/dm/views/{tab}/", {"project": study.id, "data": data})
        store.tasks.update(uid, [study.records()[task].key], lambda _, record: setattr(record, "noted", ""))
        store.records.drop(uid, Signposts)

    study.stack.cli("doctor", study.id, "--fix")
    config = study.set_up()["label_config"]
    assert "HyperText" in config and "[Disagreements]" not in config
    eventually(lambda: status(study, task) == "Not opened yet" and f"Open task {task}" in study.notice())
    hidden = study.call("GET", f"/api/dm/views/{tab}/")["data"]["hiddenColumns"]["explore"]
    assert "tasks:data.llm_note" in hidden


def test_notes_work_and_connect_warns_when_peoples_webhook_keeps_the_notice_out(project):
    study = project(1)
    with Receiver(lambda _: Response()) as theirs:
        hook = study.call("POST", "/api/webhooks/", {"project": study.id, "url": theirs.url})
        said = study.connect("display=after_label")
        assert (NO_NOTICE in said) == (study.notice() is None)
        study.label(study.ids[0], "Negative")
        eventually(lambda: study.note(study.ids[0]))
        assert study.call("GET", f"/api/webhooks/{hook['id']}/") == hook
        study.call("PATCH", f"/api/webhooks/{hook['id']}/", {"is_active": False})
        assert NO_NOTICE not in study.connect()
    eventually(lambda: "Open task" in study.notice())
    assert all(x["send_for_all_actions"] for x in study.call("GET", "/api/webhooks/", project=study.id))
