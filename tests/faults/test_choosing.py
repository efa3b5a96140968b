"""`compare`, `improve`, `adopt` and `prelabel --from`, on the stand-in Label Studio."""

import json
import os
import signal
import subprocess
from collections import Counter

import pytest
from werkzeug import Response

from backend.store.records import Activity
from tests.support import choices, eventually, rivals
from tests.support.receiver import Receiver
from tests.support.stack import BIN, Stack
from tests.support.stand_in_studio import StandInStudio
from tests.support.wire import annotation


class Labelled:
    """Every task is blind, and the first 200 of 300 have a label."""

    def __init__(self, studio, stack, model):
        self.studio, self.stack, self.model, self.cli = studio, stack, model, stack.cli
        model.behaviour, self.tasks = rivals.reply, studio.add(rivals.texts(300))
        self.uid = stack.services.connect(1, stack.url, {"prepare_ahead": 0, "blind_rate": 1}).study.uid
        for task in self.tasks[:200]:
            studio.store(task, "annotations", annotation(task, rivals.truth(task["data"]["text"])))
        eventually(lambda: self.json("report")["blind"]["n"] == 200)

    def json(self, command, *words):
        return json.loads(self.cli(command, 1, *words, "--format", "json"))

    def paid(self):
        return Counter(json.dumps([request["model"], request["messages"]]) for request in self.model.requests)

    def file(self, name, content):
        (path := self.stack.folder / name).write_text(
            content if isinstance(content, str) else json.dumps(content)
        )
        return path


@pytest.fixture
def study(tmp_path, model):
    with StandInStudio(0) as studio, Stack(tmp_path, studio.variables | model.variables) as stack:
        yield Labelled(studio, stack, model)


def test_compare_counts_exactly_pays_once_changes_nothing_and_adopt_needs_no_new_answer(study):
    study.cli("set", 1, "input_price=1", "output_price=10")
    before = json.dumps([study.studio.tasks, study.studio.settings]), study.cli("set", 1)
    words = ["--model", "better", "--model", "worse", "--model", "typo", "--prices", "better=2,20"]
    words += ["--instructions", study.file("rule.txt", "meh means Neutral.\n")]
    assert "better: The model has 200 tasks to answer" in study.cli("compare", 1, *words, "--dry-run")
    assert len(study.model.requests) == 200

    found = study.json("compare", *words)
    current, better, worse, typo, rule = found["candidates"]
    assert (found["n"], [own["agree"] for own in found["candidates"]]) == (200, [150, 190, 100, 0, 200])
    assert (better["difference"]["value"], worse["difference"]["value"], typo["agreement"]) == (
        0.2,
        -0.25,
        None,
    )
    assert (current["cost"], better["cost"], worse["cost"]) == (0.3, 0.6, None) and better["seconds"] > 0
    assert (
        current["classes"]["Neutral"]["recall"]["value"],
        better["classes"]["Neutral"]["recall"]["value"],
    ) == (0, 0.8)
    assert (
        rule["labels"] < current["labels"]
        and found["winner"] == rule["name"]
        and "no such model" in typo["problem"]
    )
    assert "rule.txt agrees with people more often" in study.cli("compare", 1, *words)
    assert before == (json.dumps([study.studio.tasks, study.studio.settings]), study.cli("set", 1))

    assert "no candidate 'best'" in study.cli("adopt", 1, "best", ok=False)
    study.cli("adopt", 1, "better")
    report = study.json("report")
    assert (report["blind"]["agree"], report["change"]["difference"]) == (190, better["difference"])
    assert "input_price=2" in study.cli("set", 1) and "compare again" in study.cli("adopt", 1, ok=False)
    assert {times for asked, times in study.paid().items() if "typo" not in asked} == {1}


def test_budget_stops_a_comparison_and_the_scoring_of_a_new_version(study):
    study.cli("set", 1, "input_price=100", "budget=3")
    assert "budget is spent" in study.cli("compare", 1, "--model", "better", "--yes", ok=False, quiet=False)
    study.cli("set", 1, "instructions=Mind irony.")
    eventually(lambda: "budget is spent" in " ".join(study.cli("report", 1).split()))
    assert len(study.model.requests) < 310
    study.cli("set", 1, "budget=0")
    eventually(lambda: study.json("report")["change"]["scored"] == 200, 60)


def test_another_backend_is_compared_without_becoming_the_source_and_its_password_stays_hidden(study):
    def backend(request):
        results = [
            {"result": choices(rivals.truth(t["data"]["text"]))} for t in request.json.get("tasks", [])
        ]
        return Response(json.dumps({"results": results, "model_version": "v7"}), mimetype="application/json")

    with Receiver(backend) as other:
        printed = study.cli(
            "compare", 1, "--source-url", other.url.replace("//", "//me:hush@"), "--format", "json"
        )
        assert json.loads(printed)["candidates"][1]["agree"] == 200 and "hush" not in printed
        assert not study.stack.store.studies.get(study.uid).source_revision
        study.cli("adopt", 1)
        assert study.json("report")["blind"]["agree"] == 200
        assert sum(request.path == "/predict" for request in other.requests) == 200


def test_improve_resumes_within_its_budget_and_its_prompt_is_scored_only_on_the_rest(study):
    study.model.delay = 0.2
    command = [BIN / "blind-policy", "improve", "1", "--calls", "800"]
    with subprocess.Popen(
        command,
        env=os.environ | study.stack.variables,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        eventually(lambda: len(study.model.requests) > 205)
        process.send_signal(signal.SIGINT)
    ended = eventually(
        lambda: not (last := study.stack.store.records.get(study.uid, Activity)).running and last
    )
    assert "was stopped" in ended.text

    study.model.delay = 0
    version, found = study.json("report")["model_version"], study.json("improve")
    assert (found["winner"], found["candidates"][1]["agreement"]) == ("improved", 1)
    assert "+meh means Neutral." in found["search"]["diff"] and found["search"]["most_calls"] == 800
    assert len(study.model.requests) - 200 <= found["search"]["calls"] <= 800
    assert set(study.paid().values()) == {1} and study.json("report")["model_version"] == version

    study.cli("adopt", 1)
    report = eventually(lambda: not (latest := study.json("report"))["usage"]["waiting"] and latest)
    assert report["blind"]["n"] == 200 - found["search"]["tuning_tasks"] >= found["n"]


def test_no_rationale_sees_the_examples_and_no_example_scores_its_version(study):
    example = study.tasks[0]["data"]["text"] = "meh, and a long one at that, review 0"
    (twin, fresh) = study.studio.add([example, "meh review 1001"])
    study.cli("set", 1, "display=after_label", f"examples=Text: {example}\nLabel: Neutral, said Ada")
    for task in (twin, fresh):
        study.studio.store(task, "annotations", annotation(task, "Negative"))
    study.json("report")
    note = eventually(lambda: fresh["data"].get("llm_note"))
    assert "WHY meh review 1001" in note and "Ada" not in note and "llm_note" not in twin["data"]
    assert study.json("report")["model_failures"]["in_prompt"] == 1


def test_answers_from_a_file_are_taken_whole_or_not_at_all(study):
    rows = [
        f"{t['data']['text']};{rivals.truth(t['data']['text']).upper()};0,9;as in the file"
        for t in study.tasks
    ]
    content = "\n".join(
        ["Text;Label;Score;Reason", *rows[:250], "unknown text;Positive;;", "fine review 299;Good;;"]
    )
    version, file = study.json("report")["model_version"], study.file("theirs.csv", content)
    refusal = study.cli("prelabel", 1, "--from", file, ok=False)
    assert "1 match no task (line 252); 1 have no label that the label config allows (line 253)" in refusal
    assert "answer 250 of the project's 300" in study.cli(
        "prelabel", 1, "--from", file, "--skip-bad-rows", "--dry-run"
    )
    assert study.json("report")["model_version"] == version
    assert study.json("compare", "--from", file, "--skip-bad-rows")["winner"] == "theirs.csv"

    study.cli("prelabel", 1, "--from", file, "--skip-bad-rows")
    report = study.json("report")
    answers = [task.answers.get(report["model_version"]) for task in study.stack.store.tasks.scan(study.uid)]
    assert Counter(a and (a.confidence, a.rationale) for a in answers) == {
        (0.9, "as in the file"): 250,
        None: 50,
    }
    assert (report["blind"]["agree"], report["change"]["changed"]) == (200, ["the model"])
    assert len(study.model.requests) == 200 and not any(task["predictions"] for task in study.tasks)

    # A reworded label config is a new version, which keeps the file's answers.
    config = study.studio.settings["label_config"]
    study.studio.settings["label_config"] = config.replace("<Choices", '<Header value="Mood?"/><Choices')
    eventually(
        lambda: (
            (r := study.json("report"))["model_version"] != report["model_version"] and r["blind"]["n"] == 200
        )
    )
    study.cli("set", 1, "model=better")
    eventually(lambda: study.json("report")["blind"]["agree"] == 190)


def test_projects_own_predictions_are_adopted_and_their_tasks_stay_exposed(study):
    for task in study.tasks[100:]:
        for name in ("old", "new"):
            study.studio.store(task, "predictions", {"result": choices("Neutral"), "model_version": name})
    study.studio.store(study.tasks[250], "annotations", annotation(study.tasks[250], "Neutral"))
    assert "several model versions ('new', 'old')" in study.cli("prelabel", 1, "--from-predictions", ok=False)
    study.cli("prelabel", 1, "--from-predictions", "--model-version", "new")
    report = study.json("report")
    assert (report["blind"]["n"], report["blind"]["agree"], report["excluded"]) == (
        100,
        25,
        {"foreign_prediction": 1},
    )
    assert "Only 0 tasks are unlabelled and never exposed" in study.cli("certify", 1, ok=False)
