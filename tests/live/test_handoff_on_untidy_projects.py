"""Rounds and handoffs among twins, re-imports, edits and second labels, on real Label Studio."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from backend.handoff.handed_tasks import still_served
from backend.handoff.handing_over import hand_off
from backend.label_studio import LabelStudioError
from tests.support import CONFIG, choices, eventually
from tests.support.deleting import delete, delete_tasks
from tests.support.handing_off import LOW_BAR, annotations, by_machine, certify, revoke, submit
from tests.support.model_server import completion, text_of


def unfinished(study):
    return {number for number, task in study.listed().items() if not task["is_labeled"]}


def test_texts_shown_before_they_were_deleted_and_imported_again_join_no_round(project):
    rows = [{"text": f"again {n}"} for n in range(100)]
    study = project(rows)
    study.connect("blind_rate=0.3", *LOW_BAR)
    study.stack.cli("prelabel", study.id)
    study.action("retrieve_tasks_predictions", study.ids)
    shown = {task["data"]["text"] for task in study.listed().values() if task["predictions"]}
    delete_tasks(study, study.ids)
    study.add(rows)
    assert len(shown) == 70 and "all 30 tasks" in study.stack.cli("certify", study.id)
    queue, listed = study.report()["handoff"]["queue"], study.listed()
    assert len(queue) == 30 and not shown & {listed[task]["data"]["text"] for task in queue}


def test_no_round_opens_while_the_config_preselects_a_choice(project):
    study = project(30, CONFIG.replace('"Positive"', '"Positive" selected="true"'))
    study.connect()
    assert "is preselected" in study.stack.cli("certify", study.id, ok=False)


def test_twins_of_audit_tasks_and_of_outsiders_get_no_machine_label(project):
    study = project([{"text": f"twin {n % 45}"} for n in range(90)])
    cli = study.stack.cli
    study.connect(*LOW_BAR)
    certify(study)
    texts = {number: task["data"]["text"] for number, task in study.listed().items()}
    labelled = {number for number, made in annotations(study).items() if made}
    shared = next(text for text in texts.values() if text not in {texts[n] for n in labelled})
    texts[study.add([{"text": shared}])[0]] = shared

    said = cli("handoff", study.id)
    audit, machine = study.report()["handoff"]["queue"], by_machine(study)
    withheld = {shared, *(texts[task] for task in audit)}
    assert machine.keys() == {n for n, text in texts.items() if text not in withheld} - labelled
    assert f"covers {88 - len(labelled)} tasks: {len(machine)} get" in said and len(audit) == 20
    assert f"Wrote {len(machine)} machine" in said
    held = [n for n, text in texts.items() if text in withheld - {shared}]
    assert not any(p["result"] for task in held for p in study.open(task)["predictions"])
    for task in audit:
        submit(study, task)
    assert study.report()["handoff"]["audit"]["agree"] == 20
    assert study.stack.store.studies.get(study.uid).rounds[0].audit == 20
    assert json.loads(cli("certificate", study.id, "--format", "json"))["holds"]


def test_corrected_text_gets_the_answer_for_what_it_says_today(project, model):
    def reply(request):
        label = "Negative" if text_of(request).startswith("corrected") else "Positive"
        return completion({"label": label, "rationale": "", "confidence": 0.9})

    model.behaviour = reply
    study = project(65)
    services = study.stack.services
    study.connect(*LOW_BAR)
    study.stack.cli("prelabel", study.id)
    certify(study)
    # More than the audit can take. Half are corrected only after the plan has been shown.
    edited = sorted(unfinished(study))[:44]

    def correct(tasks):
        for task in tasks:
            study.call("PATCH", f"/api/tasks/{task}/", {"data": {"text": f"corrected {task}"}})

    submit(study, edited[0], was_cancelled=True)
    correct(edited[:22])
    plan = services.plan_handoff(study.uid)
    correct(edited[22:])
    assert hand_off(services.store, services.label_studio, study.uid, plan) == plan.covered - 20
    written = {n: made["result"][0]["value"]["choices"] for n, made in by_machine(study).items()}
    assert written == {n: ["Negative" if n in edited else "Positive"] for n in written}


def test_handed_tasks_leave_the_stream_at_overlap_2_and_undo_brings_them_back(project):
    study = project(45, maximum_annotations=2)
    cli, other = study.stack.cli, study.server.second_person()
    study.connect(*LOW_BAR)
    certify(study)
    cli("handoff", study.id)
    machine = by_machine(study).keys()
    assert machine and unfinished(study) == set(study.ids) - machine
    served = set()
    while (reply := other.get(f"{study.path}next/")).status_code == 200:
        served.add(reply.json()["id"])
        submit(study, reply.json()["id"], api=other)
    assert served == set(study.ids) - machine
    assert "Nothing needed repair" in cli("handoff", study.id)

    cli("handoff", study.id, "--undo")
    listed = study.listed()
    assert {task["overlap"] for task in listed.values()} == {2} and machine <= unfinished(study)
    assert not any(listed[n]["predictions"] or listed[n]["annotations"] for n in machine)
    assert {(task.overlap, task.overlap_before) for task in study.records().values()} == {(2, 0)}


def lose_counts(study, ids):
    """Leaves the tasks as a conversion does that finds the database locked after it has made the labels."""
    (path,) = study.server.folder.rglob("label_studio.sqlite3")
    with closing(sqlite3.connect(path, timeout=30)) as database, database:
        query = "UPDATE task SET is_labeled = 0, total_annotations = 0 WHERE id = ?"
        database.executemany(query, [(number,) for number in ids])


def test_labels_that_label_studio_failed_to_count_are_repaired(project, monkeypatch):
    study = project(45)
    services, cli = study.stack.other_services(pauses=(0,)), study.stack.cli
    study.connect(*LOW_BAR)
    certify(study)
    convert, calls = services.label_studio.annotate_from_predictions, []

    def convert_and_find_the_database_locked(number, ids, name):
        convert(number, ids, name)
        calls.append(ids)
        if len(calls) == 1:
            lose_counts(study, ids)
            raise LabelStudioError("database is locked", 500)

    monkeypatch.setattr(
        services.label_studio, "annotate_from_predictions", convert_and_find_the_database_locked
    )
    written = hand_off(services.store, services.label_studio, study.uid, services.plan_handoff(study.uid))
    machine = by_machine(study)

    def counts():
        return Counter(task["total_annotations"] for task in study.listed().values())

    assert written == len(machine) == len(calls[0])
    assert len(unfinished(study)) == 20 and counts() == {0: 20, 1: 25}

    uncounted, emptied, *_ = machine
    lose_counts(study, machine)
    in_pages = study.stack.other_services(listed=4).label_studio
    assert still_served(in_pages, services.store.studies.get(study.uid)) == sorted(machine)
    (finding,) = (f for f in study.admin("GET", "doctor").json()["findings"] if f["check"] == "handoff")
    assert f"still serves {written} tasks" in finding["problem"]
    assert f"Marked {written} tasks" in cli("doctor", study.id, "--fix")
    lose_counts(study, [uncounted])
    delete(study, f"/api/annotations/{machine[emptied]['id']}/")
    said = cli("handoff", study.id)
    assert "Marked 1 tasks" in said and "prediction off 1 tasks" in said
    assert counts() == {0: 21, 1: 24} and not study.listed()[emptied]["predictions"]


def test_resumed_handoff_does_not_convert_the_prediction_for_an_earlier_text(project, model, monkeypatch):
    study = project(45)
    services = study.stack.services
    study.connect(*LOW_BAR)
    certify(study)

    def time_out(*_):
        raise LabelStudioError("Gateway timeout", 504)

    with monkeypatch.context() as patched, pytest.raises(LabelStudioError):
        patched.setattr(services.label_studio, "annotate_from_predictions", time_out)
        hand_off(services.store, services.label_studio, study.uid, services.plan_handoff(study.uid))
    assert study.set_up()["model_version"] == "blind-policy"
    task = next(n for n, task in study.listed().items() if any(p["result"] for p in task["predictions"]))
    model.behaviour = lambda _: completion({"label": "Negative", "rationale": "", "confidence": 0.9})
    study.call("PATCH", f"/api/tasks/{task}/", {"data": {"text": "corrected"}})
    study.stack.cli("handoff", study.id)
    assert by_machine(study)[task]["result"][0]["value"] == choices("Negative")[0]["value"]


def test_certificate_holds_after_its_annotator_is_deleted(project):
    study = project(45)
    cli, other = study.stack.cli, study.server.second_person()
    study.connect(*LOW_BAR)
    certify(study, other)
    cli("handoff", study.id)
    before, certificate = study.report(), cli("certificate", study.id, "--format", "json")
    delete(study, f"/api/users/{study.call('GET', '/api/current-user/whoami', api=other)['id']}/")
    # Deleting an account stamps no task, so nothing would be read again.
    for task, made in annotations(study).items():
        if made and made[0]["completed_by"] is None:
            study.call("PATCH", f"/api/tasks/{task}/", {})
    after = study.report()
    assert all(after[name] == before[name] for name in ("drawn", "excluded", "handoff"))
    assert before["drawn"]["n"] and cli("certificate", study.id, "--format", "json") == certificate


def test_blind_verification_outlasts_a_revocation_and_a_second_round(project):
    study = project(45)
    study.connect("verify_visibility=blind", "display=before_label", *LOW_BAR)
    certify(study)
    study.stack.cli("handoff", study.id)
    revoke(study)
    study.add([{"text": f"second {n}"} for n in range(25)])
    study.stack.cli("certify", study.id)
    outside = study.add([{"text": f"later {n}"} for n in range(3)])
    eventually(lambda: outside[-1] in study.records())
    study.stack.cli("prelabel", study.id)
    assert study.report()["handoff"]["round"] == 2
    assert not any(study.open(task)["predictions"] for task in outside)
