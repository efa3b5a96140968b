"""Exposures that Redis has lost still keep their tasks from counting as blind."""

import time

import pytest

from tests.support import eventually
from tests.support.deleting import delete, delete_tasks
from tests.support.project import Project


def lose(study):
    """Unlike `delete`, this leaves nothing of the study behind."""
    study.stack.store.studies.discard(study.uid)


def delete_study(study):
    study.stack.cli("delete", study.id, "--yes")


def back_up(study):
    study.report()
    # A task that changed in the last seconds before a backup is doubted too.
    time.sleep(4)
    study.stack.cli("backup", study.id, "-o", "study.gz")


def restore(study):
    study.stack.cli("restore", "study.gz")
    study.stack.cli("set", study.id, "display=after_label")


def blind_and_excluded(study):
    report = study.report()
    return report["blind"]["n"], report["excluded"]


@pytest.mark.parametrize("imported_since", [5, 1100], ids=["listed", "exported"])
def test_no_task_that_was_exposed_after_the_backup_counts_as_blind(own_stack, label_studio, imported_since):
    own_stack.start_backend()
    study, other = Project(label_studio, own_stack, 40), label_studio.second_person()
    study.connect("prepare_ahead=0")
    blind, shown = study.arms()
    (previewed, withdrawn, unshown), (complete, switched, unlabelled, untouched) = shown[:3], blind[:4]
    study.label(complete, "Negative")
    back_up(study)

    assert f"Task {previewed}:" in own_stack.cli("prelabel", study.id, "--try", 1)
    assert study.open(withdrawn)["predictions"]
    delete(study, f"/api/annotations/{study.label(unlabelled, 'Positive')}/")
    own_stack.cli("export", study.id, "-o", "dataset.json")
    own_stack.cli("set", study.id, "display=before_label")
    assert study.open(switched)["predictions"]
    own_stack.cli("set", study.id, "display=after_label")
    new = study.add([{"text": f"new {n}"} for n in range(imported_since)])[-1]
    assert not any(study.open(task)["predictions"] for task in (previewed, withdrawn, switched))

    lose(study)
    own_stack.cli("restore", "study.gz")
    study.report()
    for task in (previewed, withdrawn, switched, unlabelled, complete):
        study.label(task, "Positive", api=other)
    report = study.report()
    assert (report["blind"]["n"], report["excluded"]) == (1, {"uncertain_after_rollback": 5})
    for task in (unshown, untouched, new):
        study.label(task, "Positive", api=other)
    assert study.report()["blind"]["n"] == 4


def test_test_request_leaves_a_trace_and_an_ordinary_suggestion_needs_none(project):
    study = project(2)
    study.connect("display=before_label")
    back_up(study)
    before = study.listed()
    (backend,) = study.call("GET", "/api/ml/", project=study.id)
    reply = study.call("POST", f"/api/ml/{backend['id']}/predict/test", random="true")
    assert reply["response"][0]["result"]
    tested = reply["task"]["id"]
    eventually(lambda: study.listed()[tested]["updated_at"] != before[tested]["updated_at"])
    lose(study)
    restore(study)
    for task in study.ids:
        study.label(task, "Positive")
    assert blind_and_excluded(study) == (1, {"uncertain_after_rollback": 1})


def test_export_at_a_lowered_overlap_is_allowed_for(project, label_studio):
    study = project(2, maximum_annotations=2)
    study.connect()
    study.label(study.ids[0], "Negative")
    back_up(study)
    study.call("PATCH", study.path, {"maximum_annotations": 1})
    assert "RATIONALE" in study.admin("GET", "export").text
    study.call("PATCH", study.path, {"maximum_annotations": 2})
    lose(study)
    restore(study)
    other = label_studio.second_person()
    for task in study.ids:
        study.label(task, "Positive", api=other)
    assert blind_and_excluded(study) == (2, {"uncertain_after_rollback": 1})


@pytest.mark.parametrize(("end", "imported_before"), [(lose, True), (delete_study, False)])
def test_text_that_was_shown_and_deleted_after_the_backup_is_not_blind_again(project, end, imported_before):
    study, text = project(1), [{"text": "comes and goes"}]
    study.connect("display=before_label")
    gone = study.add(text) if imported_before else None
    back_up(study)
    gone = gone or study.add(text)
    assert study.open(gone[0])["predictions"]
    delete_tasks(study, gone)
    end(study)
    restore(study)
    for task in (study.ids[0], *study.add(text)):
        study.label(task, "Positive")
    assert blind_and_excluded(study) == (1, {"uncertain_after_rollback": 1})


@pytest.mark.parametrize(
    ("end", "disconnect"), [(delete_study, False), (delete_study, True), (lose, False), (lose, True)]
)
def test_new_study_never_takes_what_the_last_one_showed_for_blind(project, end, disconnect):
    study = project(5)
    study.connect("display=before_label")
    shown, fresh = study.ids[:3], study.ids[3:]
    study.action("retrieve_tasks_predictions", shown)
    study.stack.cli("set", study.id, "display=after_label")
    end(study)
    if disconnect:
        study.stack.cli("disconnect", study.id)
    said = study.connect(*["--new-study"] * (not disconnect))
    assert "Pinned 2 of 5" in said and "an earlier study may have exposed cannot be blind: 3" in said
    assert study.arms() == (fresh, shown)

    study.stack.cli("set", study.id, "display=after_label")
    study.add([{"text": f"p{study.id} t0"}])
    for task in study.ids:
        study.label(task, "Positive")
    assert blind_and_excluded(study) == (2, {"earlier_study": 4})
    assert study.stack.store.studies.get(study.uid).follows_another
