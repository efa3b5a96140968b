"""Certification and handoff on real Label Studio. The stand-in model says Positive."""

import json
import signal

import pytest

from backend.handoff.handing_over import hand_off
from backend.label_studio import LabelStudioError
from backend.label_studio.installation import SECRET_HEADER, Installation
from backend.local.processes import Process
from tests.support import choices, eventually
from tests.support.handing_off import annotations, label_queue, submit
from tests.support.model_server import completion, text_of
from tests.support.stack import BIN


def test_certify_handoff_audit_and_undo(project, annotator, tmp_path):
    study = project(400)
    cli = study.stack.cli
    study.connect("display=before_label")
    assert "run `blind-policy certify" in cli("handoff", study.id, ok=False)
    link = cli("certify", study.id).split()[-1]
    queue = study.report()["handoff"]["queue"]
    assert len(queue) == 50 and "0 blind labels" in cli("handoff", study.id, ok=False)

    annotator.page.goto(link)
    annotator.page.get_by_role("button", name="Label All Tasks").click()
    texts = {number: task["data"]["text"] for number, task in study.listed().items()}
    for task in queue[:3]:
        annotator.sees(texts[task])
        assert annotator.ticked() == []
        annotator.tick("Positive")
        annotator.press("Submit")
    annotator.page.screenshot(path=tmp_path / "stream.png")
    status = label_queue(study)
    assert status["status"] == "certified" and status["low"] >= 0.9 and status["labels"] <= 55

    # A person gets to one of the covered tasks first.
    taken = next(number for number, made in annotations(study).items() if not made)
    submit(study, taken, "Positive")
    by_people = {number for number, made in annotations(study).items() if made}
    before = study.report()
    assert f"Wrote {400 - len(by_people) - 20} machine labels" in cli("handoff", study.id)
    assert "already" in cli("handoff", study.id)
    report, made = study.report(), annotations(study)
    audit = report["handoff"]["queue"]
    assert {number: len(found) for number, found in made.items()} == {
        n: int(n not in audit) for n in study.ids
    }
    assert report["handoff"]["status"] == "handed_off" and len(audit) == 20
    assert (
        report["excluded"]["written_by_handoff"]
        == report["handoff"]["machine_labels"]
        == 380 - len(by_people)
    )
    assert all(report[arm] == before[arm] for arm in ("blind", "shown", "drawn"))
    assert not any(p["result"] for task in audit for p in study.open(task)["predictions"])
    assert study.set_up()["model_version"] == "blind-policy"

    cli("export", study.id, "-o", tmp_path / "dataset.json")
    certificate = cli("certificate", study.id, "--format", "json")
    assert cli("certificate", tmp_path / "dataset.json", "--format", "json", REDIS_URL="") == certificate
    assert json.loads(certificate)["holds"]
    assert json.loads(certificate)["counts"]["covered"] == 400 - len(by_people)
    assert "With 95.0% confidence" in cli("certificate", study.id, "--format", "markdown")

    for task in audit[:10]:
        submit(study, task, "Negative")
    status = study.report()["handoff"]
    assert (status["status"], status["audit"]["agree"]) == ("revoked", 0) and status["audit"]["n"] >= 3
    cli("export", study.id, "-o", tmp_path / "dataset.json")
    labels = [
        x
        for task in json.loads((tmp_path / "dataset.json").read_text())
        for x in task["blind_policy"]["labels"]
    ]
    assert sum(label["machine"] and label["revoked"] for label in labels) == 380 - len(by_people)

    edited, joined = [number for number in study.ids if number not in (*by_people, *audit)][:2]
    study.relabel(made[edited][0]["id"], "Neutral")
    submit(study, joined, "Neutral")
    assert "Kept 1 that people have edited" in cli("handoff", study.id, "--undo")
    left = {number: len(found) for number, found in annotations(study).items() if found}
    assert left == dict.fromkeys({*by_people, *audit[:10], edited, joined}, 1)
    assert [p["task"] for p in study.call("GET", "/api/predictions/", project=study.id)] == [edited]
    assert "no handoff to undo" in cli("handoff", study.id, "--undo", ok=False)


def test_sorted_corpus_labelled_in_order_gets_no_handoff(project):
    study = project(600)
    study.connect("display=after_label")
    study.stack.cli("certify", study.id)
    for task in study.ids[:120]:
        submit(study, task)
    report = study.report()
    assert report["blind"]["n"] + report["drawn"]["n"] == 120 and report["handoff"]["low"] < 0.9
    assert "no current certificate" in study.stack.cli("handoff", study.id, ok=False)


def test_easy_shown_tasks_cleared_before_the_round_get_no_handoff(project):
    study = project(160)
    study.connect("blind_rate=0.3")
    hard = set(study.arms()[1][::2])
    for task in (task for task in study.ids if task not in hard):
        study.label(task, "Positive")
    report = study.report()
    assert report["blind"]["agreement"] == 1 and report["handoff"]["status"] == "not_started"
    study.stack.cli("certify", study.id)
    assert label_queue(study, lambda task: "Negative" if task % 3 else "Positive")["status"] == "failed"
    assert "ended without a certificate" in study.stack.cli("handoff", study.id, ok=False)
    assert not any(task.reserved for task in study.records().values() if not task.labels)


def test_skips_count_against_the_model_and_a_new_prompt_voids_the_round(project):
    study = project(300)
    study.connect()
    study.stack.cli("certify", study.id)
    queue = study.report()["handoff"]["queue"]
    for position, task in enumerate(queue):
        submit(study, task, was_cancelled=position < 5)
    study.stack.cli("set", study.id, "end_human_annotation_agreement=0.5")
    status = study.report()["handoff"]
    assert (status["status"], status["threshold"], status["queue"][-5:]) == ("collecting", 0.9, queue[:5])
    other = study.server.second_person()
    for task in queue[:5]:
        study.label(task, "Positive", api=other)
    assert study.report()["handoff"]["status"] == "certified"

    blind = study.arms()[0]
    study.stack.cli("set", study.id, "instructions=Be strict.")
    assert study.report()["handoff"]["status"] == "stale" and study.arms()[0] == blind
    assert "voids it" in study.stack.cli("handoff", study.id, ok=False)


def test_confident_part_is_handed_over_automatically_and_the_rest_is_verified(project, model):
    def reply(request):
        sure = text_of(request).startswith("easy")
        return completion({"label": "Positive", "rationale": "", "confidence": 0.99 if sure else 0.6})

    model.behaviour = reply
    study = project([{"text": f"{'easy' if n % 2 else 'hard'} {n}"} for n in range(700)])
    easy = set(study.ids[1::2])
    study.connect()

    def truth(task):
        return "Positive" if task in easy else "Negative"

    blind = study.arms()[0]
    for task in [t for t in blind if t in easy][:22] + [t for t in blind if t not in easy][:10]:
        study.label(task, truth(task))
    assert study.admin("PATCH", "settings", {"auto_handoff": True}).is_success
    eventually(lambda: study.served_report()["handoff"]["queue"], 120)
    label_queue(study, truth, until=lambda status: not status["collecting"])
    eventually(lambda: study.served_report()["handoff"]["status"] == "handed_off", 120)
    report = study.report()
    machine = {number for number, made in annotations(study).items() if made and made[0]["parent_prediction"]}
    assert len(machine - easy) <= report["handoff"]["errors_allowed"] and len(machine) > 200

    rest = study.add([{"text": f"late {n}"} for n in range(30)])
    rest = eventually(
        lambda: set(rest) <= study.records().keys() and [n for n in study.arms()[1] if n in rest]
    )
    assert eventually(lambda: study.open(rest[0])["predictions"])
    study.label(rest[0], "Positive")
    study.stack.cli("set", study.id, "verify_visibility=blind")
    assert not study.open(rest[1])["predictions"]
    study.label(rest[1], "Negative")
    after = study.report()
    assert (after["verify"]["n"] - report["verify"]["n"], after["verify"]["accept_rate"]) == (2, 1)
    assert after["blind"] == report["blind"]


def test_killed_handoff_resumes_without_duplicates(project, tmp_path):
    study = project(1200)
    study.connect("prepare_ahead=0")
    assert "answered 1,200 tasks" in study.stack.cli("prelabel", study.id)
    assert not study.call("GET", "/api/predictions/", project=study.id)
    study.stack.cli("certify", study.id, "--whole")
    label_queue(study)
    command = [BIN / "blind-policy", "handoff", str(study.id)]
    with Process("The handoff", command, tmp_path / "log", study.stack.variables) as first:
        first.wait_until(lambda: study.call("GET", study.path)["total_predictions_number"] > 100)
        first.stop(signal.SIGKILL)
    assert study.served_report()["handoff"]["status"] == "certified"
    study.stack.cli("handoff", study.id)
    assert sorted(len(made) for made in annotations(study).values()) == [0] * 23 + [1] * 1177


def test_import_that_lands_after_the_rerun_began_doubles_no_label(project, monkeypatch, tmp_path):
    study = project(300)
    services, cli = study.stack.services, study.stack.cli
    study.connect()
    cli("certify", study.id)
    label_queue(study)
    by_people = sum(map(len, annotations(study).values()))
    imports, really_import = [], services.label_studio.import_predictions

    def time_out_and_land_later(*sent):
        imports.append(sent)
        if len(imports) == 1:
            raise LabelStudioError("Gateway timeout", 504)
        return all(really_import(*sent) for sent in imports)

    monkeypatch.setattr(services.label_studio, "import_predictions", time_out_and_land_later)
    with pytest.raises(LabelStudioError):
        hand_off(services.store, services.label_studio, study.uid, services.plan_handoff(study.uid))
    written = hand_off(services.store, services.label_studio, study.uid, services.plan_handoff(study.uid))
    assert sorted(map(len, annotations(study).values())) == [0] * 20 + [1] * 280
    assert study.report()["handoff"]["machine_labels"] == written == 280 - by_people

    plain = study.call("GET", f"{study.path}export", exportType="JSON")
    for task in plain:
        task["predictions"] = study.call("GET", "/api/predictions/", task=task["id"])
    (tmp_path / "plain.json").write_text(json.dumps(plain))
    from_file = json.loads(cli("report", tmp_path / "plain.json", "--format", "json"))
    assert from_file["excluded"]["written_by_handoff"] == written
    assert f"Removed {written} machine labels" in cli("handoff", study.id, "--undo")
    assert not study.call("GET", "/api/predictions/", project=study.id)


def test_task_labelled_at_the_last_moment_gets_no_machine_label(project):
    study = project(2)
    label_studio = study.stack.services.label_studio
    predictions = [{"task": n, "result": choices("Positive")} for n in study.ids]
    assert label_studio.import_predictions(study.id, predictions, "m")
    submit(study, study.ids[0], "Neutral")
    label_studio.annotate_from_predictions(study.id, study.ids, "m")
    made = [[a["result"][0]["value"]["choices"] for a in annotations(study)[n]] for n in study.ids]
    assert made == [[["Neutral"]], [["Positive"]]]


def test_peoples_labels_still_reach_us_while_a_handoff_narrows_the_webhook(project):
    study = project()
    study.connect("prepare_ahead=0")
    studio, blind = study.stack.services.label_studio, study.arms()[0][0]
    installation = Installation(studio, studio.project(study.id)[0])

    def hook():
        return study.call("GET", "/api/webhooks/", project=study.id)[0]

    with installation.fewer_events():
        installation.leave_mark(installation.mark())
        assert not hook()["send_for_all_actions"] and "ANNOTATIONS_CREATED" not in hook()["actions"]
        assert installation.webhook_is_sound(study.stack.url, hook()["headers"][SECRET_HEADER])
        study.relabel(study.label(blind, "Negative"), "Positive")
    assert hook()["send_for_all_actions"]
    # Only the webhook tells of the first version.
    eventually(lambda: study.report()["blind"]["n"] == 1)
    assert study.report()["blind"]["agree"] == 0
