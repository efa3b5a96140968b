"""What a simulated annotator sees in Chromium. The stand-in model always says Positive."""

import json

from playwright.sync_api import expect

from tests.support import eventually
from tests.support.model_server import completion
from tests.support.project import LOGIN


def test_blind_study_in_the_stream_and_in_quick_view(project, annotator, tmp_path):
    study = project(20)
    study.connect("blind_rate=0.5", "minimum_blind_sample=0")
    blind, shown = study.arms()
    assert len(blind) == len(shown) == 10
    texts = {number: task["data"]["text"] for number, task in study.listed().items()}
    bodies, count = [], {"blind": [], "shown": []}

    def label(position, task):
        annotator.sees(texts[task])
        if task in shown:
            annotator.sees_prefilled()
        assert annotator.ticked() == (["Positive"] if task in shown else [])
        choice = "Negative" if position % 3 == 0 else "Positive"
        if annotator.ticked() != [choice]:
            annotator.tick(choice)
        annotator.page.screenshot(path=tmp_path / f"{'shown' if task in shown else 'blind'}.png")
        annotator.press("Submit")
        count["shown" if task in shown else "blind"].append(choice == "Positive")

    in_quick_view = blind[-2:] + shown[-2:]
    for position, task in enumerate(in_quick_view):
        annotator.quick_view(study.id, task)
        label(position, task)
    annotator.stream(study.id)
    for position, task in enumerate(number for number in study.ids if number not in in_quick_view):
        label(position, task)

    report = study.report()
    for arm, agreements in count.items():
        assert (report[arm]["n"], report[arm]["agree"]) == (len(agreements), sum(agreements))
    assert report["shown"]["accept_rate"] == sum(count["shown"]) / 10
    assert abs(report["gap"]["value"] - (sum(count["shown"]) - sum(count["blind"])) / 10) < 1e-12
    assert report["gap"]["randomised"]
    assert report["excluded"] == {}

    # Even when asked outright, Label Studio has nothing of a blind task's answer.
    study.action("retrieve_tasks_predictions", study.ids)
    exported = study.call("GET", f"{study.path}export", exportType="JSON", download_all_tasks="true")
    for tasks in (exported, study.listed().values(), map(study.open, study.ids)):
        tasks = list(tasks)
        assert {task["id"] for task in tasks if task["predictions"]} == set(shown)
        assert not any("0.8765" in json.dumps(task) for task in tasks if task["id"] in blind)
        bodies.append(json.dumps(tasks))
    assert {p["task"] for p in study.call("GET", "/api/predictions/", project=study.id)} == set(shown)
    assert all(study.records()[task].answers for task in blind)
    logs = study.stack.backend.log.read_text() + study.server.process.log.read_text()
    assert "RATIONALE" not in "".join(bodies) + logs


def test_note_is_on_screen_after_a_disagreeing_submit(project, annotator, model, tmp_path):
    rationale = (
        "It is <img src=x onerror=alert(1)> *warm*, see [a](b), $text & `c` \\ <b>d</b> ~~e~~ &amp; ]]>"
    )
    model.behaviour = lambda _: completion({"label": "Positive", "rationale": rationale, "confidence": 0.9})
    study = project([{"text": "The soup was fine."}, {"text": "Lovely."}])
    study.connect("display=after_label")
    eventually(lambda: all(task.answers for task in study.records().values()))

    annotator.quick_view(study.id, study.ids[1])
    annotator.sees("Lovely.")
    annotator.tick("Positive")
    annotator.press("Submit")
    annotator.quick_view(study.id, study.ids[0])
    annotator.sees("The soup was fine.")
    assert annotator.ticked() == []
    expect(annotator.editor).not_to_contain_text("model", use_inner_text=True)
    annotator.tick("Neutral")
    annotator.press("Submit")

    expect(annotator.editor).to_contain_text(f"The model disagrees with {LOGIN[0]}. It chose: Positive")
    expect(annotator.editor).to_contain_text(f"Its reason: {rationale}")
    assert (
        annotator.editor.locator(".blind-policy-note > :first-child :is(img, b, em, code, del)").count() == 0
    )
    annotator.page.screenshot(path=tmp_path / "note.png")
    before = study.report()
    assert before["relabels"] == {"n": 0, "switched": 0, "revealed": 1, "switch_rate": 0.0}

    annotator.tick("Positive")
    annotator.press("Update")
    after = study.report()
    assert after["blind"] == before["blind"]
    assert (after["blind"]["n"], after["blind"]["agree"]) == (2, 1)
    assert after["relabels"] == {"n": 1, "switched": 1, "revealed": 1, "switch_rate": 1.0}

    expect(annotator.editor).to_contain_text("Positive (changed from Neutral)")

    annotator.page.goto(f"{annotator.url}/projects/{study.id}/data")
    annotator.page.get_by_text("Disagreements").click()
    expect(annotator.page.get_by_text("The soup was fine.")).to_be_visible()
    expect(annotator.page.get_by_text("Lovely.")).to_have_count(0)
    annotator.page.screenshot(path=tmp_path / "tab.png")


def test_mode_changes_from_label_studios_model_settings(project, annotator, tmp_path):
    study = project(30)
    study.connect()
    shown = study.arms()[1][0]
    assert study.open(shown)["predictions"]
    page = annotator.page

    def save(extra_params):
        page.goto(f"{annotator.url}/projects/{study.id}/settings/ml")
        page.locator("[class*=backend-card] button, .lsf-ml button").first.click()
        page.get_by_text("Edit", exact=True).click()
        field = page.locator("textarea[name=extra_params]")
        page.wait_for_timeout(500)  # The form fills itself in again on a timer, and gives no sign of it.
        assert json.loads(field.input_value())["display"] == "blind_sample"
        field.fill(extra_params)
        with page.expect_response(lambda response: response.request.method == "PATCH"):
            page.get_by_text("Validate and Save").click()

    save('{"display": "after_label", "blind_rate": 7}')
    expect(page.get_by_text("blind_rate must be a number above 0 and at most 1").first).to_be_visible()
    page.screenshot(path=tmp_path / "refused.png")
    assert study.served_report()["display"] == "blind_sample"

    save('{"display": "after_label"}')
    eventually(lambda: study.served_report()["display"] == "after_label")
    eventually(lambda: not study.listed()[shown]["predictions"])
    annotator.quick_view(study.id, shown)
    annotator.sees(study.listed()[shown]["data"]["text"])
    assert annotator.ticked() == []
