import random

from tests.support import eventually
from tests.support.model_server import completion


def test_trying_the_prompt_shows_no_blind_answer_and_a_budget_stops_the_spending(project, model):
    study = project(300)
    cli = study.stack.cli
    study.connect(
        "prepare_ahead=0", "blind_rate=0.5", "instructions=Mind irony.", "input_price=100", "budget=1"
    )
    blind, shown = study.arms()
    printed = cli("prelabel", study.id, "--try", "5")
    assert "Mind irony." in printed and len(model.requests) == printed.count("RATIONALE") == 5
    assert all(f"Task {task}:" in printed for task in shown[:5])
    assert [task.id for task in study.records().values() if task.exposures and task.id in blind] == []

    stopped = study.admin("POST", "prelabel")
    assert "295 tasks to answer" in stopped.json()["plan"]
    activity = eventually(lambda: (found := study.admin("GET", "activity").json())["failed"] and found)
    assert "budget is spent" in activity["text"]
    usage = eventually(
        lambda: (u := study.report()["usage"])["input_tokens"] == 100 * len(model.requests) and u
    )
    assert 0.5 < usage["cost"] <= 1.1
    cli("set", study.id, "budget=0")
    cli("prelabel", study.id)
    assert len(model.texts) == len(set(model.texts)) == 300

    cli("set", study.id, "display=after_label")
    assert "no answer may be shown" in cli("prelabel", study.id, "--try", "5", ok=False)


def test_thousand_tasks_under_mixed_failures_get_no_invented_label_and_no_answer_twice(project, model):
    rng, good = random.Random(0), []
    faults = [
        (500, {"error": {"message": "boom"}}),
        (429, {"error": {"message": "slow down"}}),
        (200, b"<html>"),
        completion("Positive, I think"),
        completion({"label": "Excellent"}),
        completion(None, refusal="No."),
        completion('{"label": "Positive"}', finish_reason="length"),
        completion({"label": "Positive"}, finish_reason="content_filter"),
    ]

    def reply(request):
        if rng.random() < 0.3:
            return rng.choice(faults)
        good.append(request["messages"][-1]["content"])
        return completion({"label": "Neutral", "rationale": good[-1], "confidence": 0.5})

    model.behaviour = reply
    study = project(1000)
    study.connect()
    printed = study.stack.cli("prelabel", study.id)
    answers = [answer for task in study.records().values() for answer in task.answers.values()]
    assert (
        sorted(answer.rationale for answer in answers) == sorted(set(good)) == sorted(good)
        and len(good) > 970
    )
    assert all(answer.result[0].value == {"choices": ["Neutral"]} for answer in answers)
    failures = study.report()["model_failures"]
    assert sum(failures.values()) == 1000 - len(good) and all(reason in printed for reason in failures)
