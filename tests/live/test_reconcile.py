"""What webhooks miss or muddle is put right from Label Studio's own records."""

from tests.support import choices, eventually
from tests.support.deleting import delete
from tests.support.project import Project


def test_labels_given_while_we_are_stopped_are_each_counted_once(own_stack, label_studio):
    own_stack.start_backend()
    study = Project(label_studio, own_stack)
    study.connect("prepare_ahead=0")
    blind, shown = study.arms()
    study.open(shown[0])
    own_stack.kill()
    study.label(blind[0], "Positive")
    study.label(blind[1], "Negative")
    study.label(shown[0], "Positive")
    study.relabel(study.label(blind[2], "Negative"), "Positive")
    own_stack.start_backend()

    # Nobody runs anything: this is what the server has found out by itself.
    eventually(lambda: study.served_report()["blind"]["n"] == 2)
    served = study.served_report()
    assert (served["blind"]["agree"], served["shown"]["n"], served["excluded"]) == (
        1,
        1,
        {"first_version_lost": 1},
    )
    assert {**study.report(), "checked_at": None} == {**served, "checked_at": None}


def test_labels_given_while_redis_is_down_are_recovered(own_stack, label_studio):
    own_stack.start_backend()
    study = Project(label_studio, own_stack)
    study.connect()
    blind, shown = study.arms()
    own_stack.redis.stop()
    assert study.open(shown[0])["predictions"] == []
    study.label(blind[0], "Positive")
    study.label(shown[0], "Positive")
    own_stack.start_redis()
    eventually(lambda: study.served_report()["blind"]["n"] == 1)
    assert study.served_report()["excluded"] == {"suggestion_late": 1}


def test_bulk_made_imported_and_foreign_exposed_labels_are_excluded(project):
    study = project()
    study.connect("prepare_ahead=0")
    blind, shown = study.arms()
    study.action("retrieve_tasks_predictions", shown[:3])
    study.action("predictions_to_annotations", shown[:3], model_version=study.report()["model_version"])
    study.add(
        [{"data": {"text": "imported"}, "annotations": [{"result": choices("Positive"), "lead_time": 3}]}]
    )
    foreign = [{"task": blind[0], "result": choices("Neutral"), "model_version": "other"}]
    study.call("POST", f"{study.path}import/predictions", foreign)
    study.call("POST", f"/api/tasks/{blind[0]}/annotations/", {"result": choices("Positive")})
    study.label(blind[1], was_cancelled=True)
    delete(study, f"/api/annotations/{study.label(blind[2], 'Positive')}/")
    report = study.report()
    assert (report["blind"]["n"], report["shown"]["n"]) == (0, 0)
    assert report["excluded"] == {
        "copied_from_prediction": 3, "imported": 1, "foreign_prediction": 1, "skipped": 1, "deleted": 1,
    }  # fmt: skip


def test_task_imported_under_a_deleted_tasks_id_inherits_nothing(project, model):
    study = project([{"text": "old"}])
    study.connect("display=before_label")
    (number,) = study.ids
    assert study.open(number)["predictions"]
    delete(study, f"/api/tasks/{number}/")
    study.stack.cli("set", study.id, "display=after_label")
    assert study.add([{"text": "new"}]) == [number]
    study.label(number, "Positive")
    report = study.report()
    assert (report["tasks"], report["blind"]["n"], report["excluded"]) == (1, 1, {})
    assert "new" in model.texts


def test_new_prompt_keeps_the_blind_set_and_is_scored_on_its_labels(project, model):
    study = project()
    study.connect()
    blind = study.arms()[0]
    study.label(blind[0], "Positive")
    study.stack.cli("set", study.id, "instructions=Sarcasm is negative.")
    study.label(blind[1], "Negative")
    study.call("PATCH", study.path, {"expert_instruction": "<p>Mixed is <b>neutral</b>.</p>"})
    eventually(lambda: any("Mixed is neutral." in r["messages"][0]["content"] for r in model.requests))
    report = eventually(lambda: (found := study.report())["blind"]["n"] == 2 and found)
    assert (report["blind"]["agree"], len(report["versions"])) == (1, 3) and study.arms()[0] == blind
    assert study.stack.cli("report", study.id).partition("Other model versions")[2].count("stand-in-") == 2


def test_project_that_starts_empty_reaches_the_floor_and_leaves_no_export_behind(project):
    study = project(0)
    study.connect()
    study.add([{"text": f"t{n}"} for n in range(40)])
    study.label(study.ids[0], "Positive")
    assert study.report()["blind_tasks"] == 20
    assert not list(study.server.folder.glob(f"media/export/{study.id}/*"))
