"""Exposures that Redis has lost still keep their tasks from counting as blind."""

import time

import pytest

from tests.support.project import Project


@pytest.mark.parametrize("imported_since", [5, 1100], ids=["listed", "exported"])
def test_no_task_that_was_exposed_after_the_backup_counts_as_blind(own_stack, label_studio, imported_since):
    own_stack.start_backend()
    study, other = Project(label_studio, own_stack, 40), label_studio.second_person()
    study.connect("prepare_ahead=0")
    blind, shown = study.arms()
    (previewed, withdrawn, unshown), (complete, switched, unlabelled, untouched) = shown[:3], blind[:4]
    study.label(complete, "Negative")
    study.report()
    # A task that changed in the last seconds before a backup is doubted too.
    time.sleep(4)
    own_stack.cli("backup", study.id, "-o", "study.gz")

    assert f"Task {previewed}:" in own_stack.cli("prelabel", study.id, "--try", 1)
    assert study.open(withdrawn)["predictions"]
    study.call("DELETE", f"/api/annotations/{study.label(unlabelled, 'Positive')}/")
    own_stack.cli("export", study.id, "-o", "dataset.json")
    own_stack.cli("set", study.id, "display=before_label")
    assert study.open(switched)["predictions"]
    own_stack.cli("set", study.id, "display=after_label")
    new = study.add([{"text": f"new {n}"} for n in range(imported_since)])[-1]
    assert not any(study.open(task)["predictions"] for task in (previewed, withdrawn, switched))

    own_stack.cli("delete", study.id, "--yes")
    own_stack.cli("restore", "study.gz")
    study.report()
    for task in (previewed, withdrawn, switched, unlabelled, complete):
        study.label(task, "Positive", api=other)
    report = study.report()
    assert (report["blind"]["n"], report["excluded"]) == (1, {"uncertain_after_rollback": 5})
    for task in (unshown, untouched, new):
        study.label(task, "Positive", api=other)
    assert study.report()["blind"]["n"] == 4
