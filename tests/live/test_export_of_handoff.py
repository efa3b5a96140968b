"""The export and the certificate of a study that has handed off. The stand-in model says Positive."""

import csv
import json

import pytest

from backend.datasets.reading import certificate_of_file
from blind_policy.errors import UserError
from tests.support import choices
from tests.support.deleting import delete_tasks
from tests.support.edited_exports import REFUSED, UNSUPPORTED, first_with, last_round
from tests.support.project import Project


def submit(study, task, label):
    study.call("POST", f"/api/tasks/{task}/annotations/", {"result": choices(label), "lead_time": 2.0})


def handed_off(label_studio, stack, model_server):
    model_server.reset()
    study = Project(label_studio, stack, 160)
    study.connect()
    stack.cli("certify", study.id)
    while (status := study.report()["handoff"])["status"] == "collecting":
        for task in status["queue"]:
            submit(study, task, "Positive")
    stack.cli("handoff", study.id)
    return study


def exported(study, path):
    study.stack.cli("export", study.id, "-o", path)
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def unedited(label_studio, stack, model_server, tmp_path_factory):
    study = handed_off(label_studio, stack, model_server)
    return json.dumps(exported(study, tmp_path_factory.mktemp("export") / "dataset.json"))


@pytest.fixture
def study(label_studio, stack, model_server):
    return handed_off(label_studio, stack, model_server)


def certificate_after(edit, text, folder):
    tasks = json.loads(text)
    edit(tasks)
    (folder / "edited.json").write_text(json.dumps(tasks))
    return certificate_of_file(folder / "edited.json")


@pytest.mark.parametrize("edit", REFUSED)
def test_file_that_contradicts_itself_is_refused(unedited, tmp_path, edit):
    change, message = REFUSED[edit]
    with pytest.raises(UserError, match=f"{message}.*; use an unchanged file"):
        certificate_after(change, unedited, tmp_path)


def test_certificate_holds_only_for_what_the_labels_support(unedited, stack, tmp_path):
    assert certificate_after(lambda _: None, unedited, tmp_path).holds
    assert not any(certificate_after(edit, unedited, tmp_path).holds for edit in UNSUPPORTED.values())
    with pytest.raises(UserError, match="do not follow"):
        certificate_after(
            lambda tasks: first_with(tasks, machine=True)["blind_policy"]["labels"][0].update(
                {"class": "blind"}
            ),
            unedited,
            tmp_path,
        )
    assert "contradicts itself" in stack.cli("certificate", tmp_path / "edited.json", ok=False)


def test_certificates_agree_after_drawn_tasks_are_deleted(study, tmp_path):
    cli, path = study.stack.cli, tmp_path / "dataset.json"
    before = cli("certificate", study.id, "--format", "json")
    drawn, audit = json.loads(before)["draw"]["order"][:10], study.report()["handoff"]["queue"]
    delete_tasks(study, [*drawn, audit[0]])
    tasks = exported(study, path)
    assert cli("certificate", study.id, "--format", "json") == before
    assert cli("certificate", path, "--format", "json", REDIS_URL="") == before
    from_file = json.loads(cli("report", path, "--format", "json"))
    assert from_file | {"checked_at": None} == study.report() | {"checked_at": None}

    exposed = {task.id for task in study.stack.store.tasks.scan(study.uid) if task.deleted and task.exposures}
    assert exposed == set(drawn)
    assert "RATIONALE" not in json.dumps(tasks[0]["blind_policy"]["header"])


def test_corrected_machine_label_is_the_persons_and_a_revocation_cannot_be_edited_away(study, tmp_path):
    cli, other = study.stack.cli, study.server.second_person()
    person = study.call("GET", "/api/current-user/whoami", api=other)["id"]
    made = [a for task in study.listed().values() for a in task["annotations"] if a["parent_prediction"]]
    for annotation, label in zip(made, ("Neutral", "Positive"), strict=False):
        study.call("PATCH", f"/api/annotations/{annotation['id']}/", {"result": choices(label)}, other)
    for task in study.report()["handoff"]["queue"][:10]:
        submit(study, task, "Negative")

    tasks = exported(study, tmp_path / "dataset.json")
    labels = {x["annotation"]: x for task in tasks for x in task["blind_policy"]["labels"]}
    stated = [
        [labels[annotation["id"]][name] for name in ("machine", "revoked", "reason")] for annotation in made
    ]
    assert stated[0] == [False, False, "corrected_machine_label"]
    assert stated[1:] == [[True, True, "written_by_handoff"]] * (len(made) - 1)
    assert labels[made[0]["id"]]["annotator"] == person

    said = cli("export", study.id, "-o", tmp_path / "dataset.csv")
    rows = {int(row["annotation"]): row for row in csv.DictReader((tmp_path / "dataset.csv").open())}
    assert f"Exported {len(rows)} labels" in said and len(rows) == len(labels) == 150
    cells = [
        [rows[annotation["id"]][name] for name in ("annotator", "human_label", "final_label", "machine")]
        for annotation in made
    ]
    assert cells[0] == [str(person), "Neutral", "Neutral", ""]
    assert cells[1:] == [["", "", "Positive", "revoked"]] * (len(made) - 1)

    def unrevoke_the_round(tasks):
        last_round(tasks).update(state="handed_off", revoked=False)

    def unrevoke_everything(tasks):
        unrevoke_the_round(tasks)
        for label in (label for task in tasks for label in task["blind_policy"]["labels"]):
            label["revoked"] = False

    with pytest.raises(UserError, match="contradicts itself"):
        certificate_after(unrevoke_the_round, json.dumps(tasks), tmp_path)
    assert certificate_after(unrevoke_everything, json.dumps(tasks), tmp_path).state == "revoked"
    with pytest.raises(AssertionError, match="The certificate is revoked"):
        cli("certificate", tmp_path / "edited.json")
