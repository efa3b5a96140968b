"""Label All Tasks serves a round, to simulated annotators on real Label Studio."""

import json
from collections import Counter

import pytest
from playwright.sync_api import expect

from tests.support import choices, eventually
from tests.support.handing_off import annotations, by_machine, standing, submit
from tests.support.partial_rounds import Row
from tests.support.stand_in_round import answer_as_in
from tests.support.stream_team import work_the_stream


def markers(study):
    return {p["task"] for p in study.call("GET", "/api/predictions/", project=study.id) if not p["result"]}


def sampling(study):
    return study.call("GET", study.path)["sampling"]


@pytest.mark.long
def test_three_people_in_the_stream_reach_a_partial_handoff(project, model):
    rows = [
        Row(f"text {n}", "Positive" if n % 4 else "Negative", "Positive", 0.99 if n % 4 else 0.6)
        for n in range(160)
    ]
    answer_as_in(model, {row.text: row for row in rows})
    study = project([{"text": row.text} for row in rows])
    study.connect("display=before_label", "max_error=0.15")
    study.stack.cli("certify", study.id, "--partial")
    assert sampling(study) == "Uncertainty sampling" and study.admin("GET", "doctor").json()["findings"] == []

    logins, truths = [study.server.sign_up()[0] for _ in range(3)], {row.text: row.human for row in rows}
    met = work_the_stream(study, logins, truths, lambda: study.served_report()["handoff"]["collecting"])
    texts = Counter(text for own in met for text, _ in own)
    assert all(met) and not any(ticked for own in met for _, ticked in own)
    # On SQLite, two people who ask at the same moment can get the same task.
    assert texts.total() <= 1.1 * len(texts)
    report = study.report()
    assert (report["drawn"]["n"], report["excluded"]) == (texts.total(), {})

    study.stack.cli("handoff", study.id)
    assert len(by_machine(study)) > 10
    audit = standing(study).queue
    assert eventually(lambda: standing(study) and markers(study) == set(audit))
    assert study.call("GET", f"{study.path}next")["id"] in audit
    for task in audit:
        submit(study, task)
    assert standing(study).audit.n == len(audit)
    assert (markers(study), sampling(study)) == (set(), "Sequential sampling")


def test_label_in_quick_view_is_blind_in_spite_of_its_marker(project, annotator, tmp_path):
    study = project(60)
    study.connect("display=before_label")
    cli, before = study.stack.cli, study.set_up()["dm/views"]
    cli("certify", study.id, "--whole")
    task = standing(study).queue[0]
    assert task in markers(study) and study.set_up()["dm/views"] == before

    annotator.quick_view(study.id, task)
    annotator.sees(study.listed()[task]["data"]["text"])
    assert annotator.ticked() == []
    annotator.page.screenshot(path=tmp_path / "quick-view.png")
    # With the round held, the marker is still there when the label is exported.
    with study.stack.store.claims.hold(f"round:{study.uid}"):
        annotator.tick("Negative")
        annotator.press("Submit")
        body = {"serialization_options": {"predictions": {"only_id": False}}}
        made = study.call("POST", f"{study.path}exports/", body)
        (tmp_path / "marked.json").write_text(
            json.dumps(study.call("GET", f"{study.path}exports/{made['id']}/download"))
        )
    report = study.report()
    assert (report["drawn"]["n"], report["drawn"]["agree"], report["excluded"]) == (1, 0, {})

    eventually(lambda: task not in markers(study), 40)
    assert annotations(study)[task][0]["parent_prediction"] is None
    (tmp_path / "plain.json").write_text(
        json.dumps(study.call("GET", f"{study.path}export", download_all_tasks="true"))
    )
    for name in ("marked.json", "plain.json"):
        assert "For a project that blind-policy runs" in cli("report", tmp_path / name, ok=False)
        joined = json.loads(cli("report", tmp_path / name, "--format=json", "--project", study.id))
        assert (joined["drawn"]["n"], joined["excluded"]) == (1, {})

    annotator.page.goto(f"{annotator.url}/projects/{study.id}/data")
    expect(annotator.page.get_by_text("Label All Tasks")).to_be_visible()
    annotator.page.screenshot(path=tmp_path / "data-manager.png")
    cli("disconnect", study.id)
    assert (markers(study), sampling(study)) == (set(), "Sequential sampling")
    study.connect()
    assert standing(study).collecting and markers(study)


def test_each_task_goes_to_as_many_people_as_its_overlap_asks_and_a_skip_to_someone_else(project):
    study = project(80, maximum_annotations=2, sampling="Uniform sampling")
    study.connect()
    study.stack.cli("certify", study.id, "--partial")
    queue, (first, second, third) = standing(study).queue, [study.server.second_person() for _ in range(3)]

    def take(api):
        return study.call("GET", f"{study.path}next", api=api)["id"]

    def give(task, api, **fields):
        study.call("POST", f"/api/tasks/{task}/annotations/", {"result": choices("Positive"), **fields}, api)

    give(skipped := take(first), first, was_cancelled=True)
    study.call("POST", f"/api/tasks/{take(third)}/drafts", {"result": choices("Neutral")}, third)
    for _ in range(39):
        for api in (first, second):
            give(take(api), api, lead_time=2)
    given = {n: sum(not x["was_cancelled"] for x in made) for n, made in annotations(study).items() if made}
    assert max(given.values()) == 2 and given[skipped] == 1
    assert sum(given[n] for n in given if n in queue) >= 60 and study.report()["excluded"] == {"skipped": 1}
    study.stack.cli("set", study.id, "instructions=Be strict.")
    assert standing(study).status == "stale" and (markers(study), sampling(study)) == (
        set(),
        "Uniform sampling",
    )


def test_people_go_on_while_the_last_task_of_an_audit_is_open_elsewhere(project):
    study = project(200)
    study.connect("display=before_label")
    study.stack.cli("certify", study.id, "--whole")
    while (status := standing(study)).collecting:
        for task in status.queue[:20]:
            submit(study, task)
    study.stack.cli("handoff", study.id)
    *others, last = standing(study).queue
    for task in others:
        submit(study, task)
    assert standing(study).queue == [last] and eventually(lambda: markers(study) == {last}, 40)
    absent, present = study.server.second_person(), study.server.second_person()
    assert study.call("GET", f"{study.path}next", api=absent)["id"] == last

    study.call("POST", f"{study.path}import", [{"text": f"later {n}"} for n in range(12)])
    assert eventually(lambda: standing(study) and len(markers(study)) > 1)
    for _ in range(8):
        task = study.call("GET", f"{study.path}next", api=present)
        (suggestion,) = task["predictions"]
        body = {"result": suggestion["result"], "parent_prediction": suggestion["id"], "lead_time": 2}
        study.call("POST", f"/api/tasks/{task['id']}/annotations/", body, present)
        standing(study)
    report = study.report()
    assert (report["verify"]["n"], report["excluded"].keys()) == (8, {"written_by_handoff"})
    submit(study, last)
    assert standing(study).audit.n == len(others) + 1 and markers(study) == set()
