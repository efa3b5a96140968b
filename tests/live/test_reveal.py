import httpx
import pytest

from backend.label_studio.installation import SECRET_HEADER
from blind_policy.content import own_data
from tests.support import eventually
from tests.support.deleting import delete, delete_tasks
from tests.support.wire import annotation


def prepared(study):
    study.connect("display=after_label")
    eventually(lambda: all(task.answers for task in study.records().values()))
    return study


def test_note_is_written_before_submit_returns_and_damages_no_data(project):
    data = {
        "text": "naïve 🙂\r\n",
        "file": "s3://bucket/key",
        "n": 2**62 + 1,
        "x": 0.1,
        "deep": {"a": [None]},
    }
    study = prepared(project([{"data": data}]))
    study.label(study.ids[0], "Negative")
    stored = study.listed()[study.ids[0]]["data"]
    assert "Positive" in stored["llm_note"]
    assert own_data(stored) == data


def test_with_overlap_2_the_note_waits_for_the_second_label(project, label_studio):
    study = prepared(project(1, maximum_annotations=2))
    (task,), other = study.ids, label_studio.second_person()
    study.label(task, "Negative")
    study.report()
    opened = study.open(task, other)
    assert "llm_note" not in opened["data"] and not opened["predictions"]
    study.label(task, "Positive", api=other)
    eventually(lambda: study.note(task))
    report = study.report()
    assert (report["blind"]["n"], report["blind"]["agree"], report["relabels"]["revealed"]) == (2, 1, 0)


def test_note_follows_when_the_model_answers_after_the_label(project, model):
    model.released.clear()
    study = project(0)
    study.connect("display=after_label")
    study.server.api.post(
        f"{study.path}import", files={"file": ("plain.txt", b"plain text\n")}
    ).raise_for_status()
    (task,) = study.listed()
    study.label(task, "Negative")
    assert study.note(task) is None
    model.released.set()
    assert "RATIONALE for plain text" in eventually(lambda: study.note(task))
    assert study.listed()[task]["data"]["text"] == "plain text"


def test_webhook_for_a_label_that_does_not_exist_reveals_nothing_and_is_not_counted(project, stack):
    study = prepared(project(1))
    task = study.listed()[study.ids[0]]
    (hook,) = study.call("GET", "/api/webhooks/", project=study.id)
    body = {"action": "ANNOTATION_CREATED", "project": study.call("GET", study.path), "task": task}
    body["annotation"] = annotation(task, "Negative")
    httpx.post(
        hook["url"], json=body, headers={SECRET_HEADER: hook["headers"][SECRET_HEADER]}
    ).raise_for_status()
    eventually(lambda: study.served_report()["excluded"] == {"deleted": 1})
    assert study.note(task["id"]) is None


def test_tab_gets_its_filter_back_with_the_next_note(project):
    study = prepared(project(2))
    study.label(study.ids[1], "Negative")
    eventually(study.notice)
    tab = study.call("GET", "/api/dm/views/", project=study.id)[-1]
    emptied = {**tab["data"], "filters": {"conjunction": "and", "items": []}}
    study.call("PATCH", f"/api/dm/views/{tab['id']}/", {"project": study.id, "data": emptied})
    study.label(study.ids[0], "Negative")
    eventually(lambda: study.call("GET", f"/api/dm/views/{tab['id']}/")["data"] == tab["data"])


def next_task(study, api):
    return api.get(f"{study.path}next/")


@pytest.mark.parametrize("how", ["deleted", "deleted in bulk", "skipped", "overlap raised"])
def test_note_is_gone_before_the_task_reaches_a_second_person(project, label_studio, how):
    study, other = prepared(project(1)), label_studio.second_person()
    (task,) = study.ids
    label = study.label(task, "Negative")
    eventually(lambda: study.records()[task].has_note)
    match how:
        case "deleted":
            delete(study, f"/api/annotations/{label}/")
        case "deleted in bulk":
            delete_tasks(study, [task], "delete_tasks_annotations")
        case "skipped":
            study.call("PATCH", f"/api/annotations/{label}/", {"was_cancelled": True})
        case _:
            study.call("PATCH", study.path, {"maximum_annotations": 2})
    # On a busy machine Label Studio stops waiting for the webhook, and then the first try is held back.
    served = eventually(lambda: (reply := next_task(study, other)).is_success and reply.json())
    assert (served["id"], served["data"]) == (task, {"text": f"p{study.id} t0"})

    study.label(task, "Negative", api=other)
    report = study.report()
    assert (report["blind"]["n"], report["excluded"]) == (1, {"after_reveal": 1})


def test_note_is_withdrawn_while_a_twin_waits(project):
    study = prepared(project(1))
    study.label(study.ids[0], "Negative")
    eventually(lambda: study.note(study.ids[0]))
    (twin,) = study.add([{"text": f"p{study.id} t0"}])
    eventually(lambda: not study.note(study.ids[0]))
    study.label(twin, "Positive")
    eventually(lambda: study.note(study.ids[0]))
    assert study.report()["excluded"] == {"twin_exposed": 1}


def test_stream_holds_a_task_with_a_note_back_when_the_webhook_is_lost(project, label_studio):
    study, other = prepared(project(1)), label_studio.second_person()
    label = study.label(study.ids[0], "Negative")
    eventually(lambda: study.note(study.ids[0]))
    (hook,) = study.call("GET", "/api/webhooks/", project=study.id)
    study.call("PATCH", f"/api/webhooks/{hook['id']}/", {"is_active": False})
    delete(study, f"/api/annotations/{label}/")
    served = eventually(lambda: (reply := next_task(study, other)).is_success and reply.json())
    assert (served["id"], served["data"]) == (study.ids[0], {"text": f"p{study.id} t0"})
    assert "Open task" not in study.notice()


def test_note_whose_label_went_while_disconnected_is_gone_when_connect_returns(project):
    study = project(2)
    study.connect("display=after_label")
    for task in study.ids:
        study.label(task, "Negative")
    assert eventually(lambda: all(task["data"].get("llm_note") for task in study.listed().values()))
    study.stack.cli("disconnect", study.id)
    delete_tasks(study, study.ids[:1], "delete_tasks_annotations")
    # The worker, which would withdraw it a moment later, is kept out.
    with study.stack.store.claims.hold(f"reveal:{study.uid}:{study.records()[study.ids[0]].key}"):
        study.connect()
        assert [bool(study.listed()[task]["data"].get("llm_note")) for task in study.ids] == [False, True]
