"""Undoing a handoff on real Label Studio, and what stays on record."""

import json

from playwright.sync_api import expect

from tests.support import choices, eventually
from tests.support.browser import new_page
from tests.support.deleting import delete, delete_tasks
from tests.support.handing_off import LOW_BAR, annotations, by_machine, certify, revoke
from tests.support.project import Project


def handed_off(study):
    study.connect(*LOW_BAR)
    certify(study)
    study.stack.cli("handoff", study.id)
    return by_machine(study)


def test_undo_keeps_drafts_and_corrections(project):
    study = project(45)
    cli, other = study.stack.cli, study.server.second_person()
    machine = handed_off(study)
    own, theirs, own_edit, their_edit, corrected, *_ = machine

    def draft(task, api=None, on=""):
        return study.call("POST", f"/api/tasks/{task}/{on}drafts", {"result": choices("Neutral")}, api)["id"]

    drafts = {own: draft(own), theirs: draft(theirs, other)}
    for task, api in ((own_edit, None), (their_edit, other)):
        drafts[task] = draft(task, api, f"annotations/{machine[task]['id']}/")
    study.relabel(machine[corrected]["id"], "Neutral")

    said = cli("handoff", study.id, "--undo")
    assert f"Removed {len(machine) - 3} machine labels" in said
    assert "Kept 1 that people have edited. Kept 2 that someone is editing" in said
    assert {task: study.call("GET", f"/api/tasks/{task}/drafts")[0]["id"] for task in drafts} == drafts
    assert by_machine(study).keys() == {own_edit, their_edit, corrected}

    for task in (own_edit, their_edit):
        delete(study, f"/api/drafts/{drafts[task]}/")
    assert "Removed 2 machine labels" in cli("handoff", study.id, "--undo")
    assert [p["task"] for p in study.call("GET", "/api/predictions/", project=study.id)] == [corrected]
    assert "no handoff to undo" in cli("handoff", study.id, "--undo", ok=False)


def test_undo_finds_the_labels_that_remove_duplicates_has_moved(project):
    study = project([{"text": f"copy {n % 40}"} for n in range(80)])
    machine = {made["id"] for made in handed_off(study).values()}
    by_people = {x["id"] for made in annotations(study).values() for x in made} - machine
    delete_tasks(study, study.ids, "remove_duplicates")
    assert len(study.listed()) == 40
    assert f"Removed {len(machine)} machine labels" in study.stack.cli("handoff", study.id, "--undo")
    assert {x["id"] for made in annotations(study).values() for x in made} == by_people


def test_several_handoffs_need_a_choice_and_a_revocation_stays_on_record(project, browser):
    study = project(45)
    cli = study.stack.cli
    first = handed_off(study)
    revoke(study)
    study.add([{"text": f"second {n}"} for n in range(45)])
    certify(study, labels=20)
    cli("handoff", study.id)
    second = by_machine(study).keys() - first.keys()

    refusal = cli("handoff", study.id, "--undo", ok=False)
    assert f"round 1 (revoked, {len(first)} machine labels)" in refusal and "--round" in refusal
    assert f"round 2 (valid, {len(second)} machine labels)" in refusal
    assert "Round 3 has no handoff" in cli("handoff", study.id, "--undo", "--round", 3, ok=False)
    assert "add --undo" in cli("handoff", study.id, "--round", 1, ok=False)
    assert "revoked the certificate of round 1. Its machine labels are still" in cli("report", study.id)

    assert "round 1 (revoked" in study.admin("POST", "undo").json()["error"]
    assert "number" in study.admin("POST", "undo", round="one").json()["error"]

    with new_page(browser).context as context:
        (page,) = context.pages
        page.goto(study.stack.url)
        page.get_by_label("Admin password").fill(study.stack.services.admin_login()[1])
        with page.expect_navigation():
            page.keyboard.press("Enter")
        page.goto(f"{study.stack.url}/projects/{study.id}/undo")
        expect(page.get_by_role("link", name="Undo round")).to_have_count(2)
        page.get_by_role("link", name="Undo round 1 (revoked").click()
        page.get_by_role("button", name="Undo the handoff").click()
        eventually(lambda: f"Removed {len(first)} mach" in study.admin("GET", "activity").json()["text"], 120)
    assert by_machine(study).keys() == second and study.report()["handoff"]["status"] == "handed_off"
    assert "revoked the certificate of round 1. Its handoff was undone." in cli("report", study.id)
    assert "revoked, then undone" in cli("certificate", study.id)

    assert study.admin("POST", "undo", round=2).status_code == 202
    eventually(lambda: f"Removed {len(second)} machine" in study.admin("GET", "activity").json()["text"], 120)
    assert not by_machine(study)


def test_revocation_outlasts_the_undo(project):
    study = project(45)
    cli = study.stack.cli
    handed_off(study)
    revoke(study)
    cli("handoff", study.id, "--undo", "--round", 1)
    assert "revoked" in study.admin("GET", "certificate", format="text").text
    status = study.served_report()["handoff"]
    assert status["status"] == "revoked" and "undone" in status["advice"][1] and not by_machine(study)


def test_handoff_that_a_restore_has_lost_is_recognised_and_undone(label_studio, own_stack):
    own_stack.start_backend()
    study = Project(label_studio, own_stack, 45, maximum_annotations=2)
    cli = own_stack.cli
    study.connect(*LOW_BAR)
    certify(study)
    by_people = {task for task, made in annotations(study).items() if made}
    cli("backup", study.id, "-o", "before.gz")
    cli("handoff", study.id)
    machine = by_machine(study)
    cli("delete", study.id, "--yes")
    cli("restore", "before.gz")

    status = study.report()["handoff"]
    assert status["machine_labels"] == len(machine) and "no record of" in status["advice"][-1]
    cli("export", study.id, "-o", "dataset.json")
    exported = json.loads((own_stack.folder / "dataset.json").read_text())
    assert {t["id"] for t in exported for x in t["blind_policy"]["labels"] if x["machine"]} == machine.keys()

    assert f"Removed {len(machine)} machine labels." in cli("handoff", study.id, "--undo")
    assert {task for task, made in annotations(study).items() if made} == by_people
    assert {task["overlap"] for task in study.listed().values()} == {2}
    # The restored round is open again, and has its markers.
    assert not any(p["result"] for p in study.call("GET", "/api/predictions/", project=study.id))
    assert all(study.records()[task].predictions for task in machine)
