"""What a plain export's predictions can be compared with, and which class they give a label."""

import pytest

from blind_policy.errors import UserError
from tests.files.made import case, classes, label, prediction, task
from tests.support import choices
from tests.support.exports import simulated_tasks

SPAN = [{"from_name": "ner", "type": "labels", "value": {"start": 0, "end": 4, "labels": ["City"]}}]


@pytest.mark.parametrize(
    "result",
    [
        [],
        None,
        [{"type": "relation", "from_id": "a", "to_id": "b"}],
        *(
            [{"from_name": "mood", "type": "choices", "value": value}]
            for value in ({"choices": []}, {}, None)
        ),
    ],
)
def test_empty_predictions_give_no_agreement(report, result):
    tasks = case("empty-predictions.json")
    for each in tasks:
        each["predictions"][0]["result"] = result
    with pytest.raises(UserError, match="Every prediction of the model version 'm1' is empty"):
        report(tasks)


@pytest.mark.parametrize(("given", "why"), [([], "is empty"), (choices("a", control="old"), "was renamed")])
def test_version_that_cannot_be_compared_is_named_beside_one_that_can(report, given, why):
    found = report(
        [
            task([label("a", 1)], [prediction(given, 2, "idle")]),
            task([label("a", 3)], [prediction([], 2, "idle")]),
            task([label("a", 1)], [prediction(given, 2, "idle"), prediction("b", 3)]),
        ]
    )
    assert [(v.model_version, v.blind.n, v.blind.agree) for v in found.versions] == [("m1", 1, 0)]
    assert found.excluded == {"no_model_answer": 2}
    assert "'idle'" in found.warnings[-1] and why in found.warnings[-1]


def test_version_that_answers_late_in_the_file_is_compared_on_every_task(report):
    tasks = list(simulated_tasks(1000))
    for each in tasks[:-1]:
        each["predictions"][0]["result"] = []
    whole = report(tasks)
    assert report(tasks, patterns=1) == whole and whole.blind.n + whole.shown.n == 1000


@pytest.mark.parametrize(
    ("person", "model", "agree"),
    [([], "a", 0), ("a", [], 0), ("a", "a", 1), (choices("a") + SPAN, "a", 0), ("a", choices("a") + SPAN, 0)],
)
def test_nothing_disagrees_with_something(report, person, model, agree):
    both = choices("a") + SPAN
    found = report([task([label(person, 1)], [prediction(model, 2)]), task([], [prediction(both, 2)])])
    assert (found.blind.n, found.blind.agree) == (1, agree)


def test_no_spans_is_an_answer_from_a_version_that_finds_some(report):
    found = report([task([label(given, 1)], [prediction(given, 2)]) for given in ([], SPAN)])
    assert (found.blind.n, found.blind.agree) == (2, 2)


def test_blind_label_scores_every_version_and_a_shown_one_only_its_own(report):
    small, large = prediction("no", 2, "small"), prediction("yes", 3, "large")
    labels = [label("yes", 1), label("yes", 4, person=2, parent_prediction=small["id"])]
    found = report([task([*labels, label([], 1, person=3, was_cancelled=True)], [large, small])])
    figures = {v.model_version: (v.blind.n, v.blind.agree, v.shown.n) for v in found.versions}
    assert figures == {"large": (1, 1, 0), "small": (1, 0, 1)} and found.excluded == {"skipped": 1}


@pytest.mark.parametrize("listed", ["id", "deleted", "whole"])
@pytest.mark.parametrize("without", [None, "created_at", "id"])
def test_prediction_inside_an_annotation_is_read(report, listed, without):
    (made,) = case("embedded-prediction.json")
    embedded = made["annotations"][0]["prediction"]
    made["predictions"] = {"id": [7], "deleted": [], "whole": [{**embedded}]}[listed]
    embedded.pop(without, None)
    found = report([made])
    assert (classes(found), found.shown.agree, found.shown.accept_rate) == ({"shown": 1}, 1, 1)
    assert (found.model_version, len(found.warnings)) == ("m1", 1)


@pytest.mark.parametrize("listed", ["id", "deleted", "whole"])
def test_copy_of_a_marker_is_no_exposure(report, listed):
    marker = prediction([], 1, "blind-policy")
    kept = {"id": [marker["id"]], "deleted": [], "whole": [marker]}[listed]
    given = label("a", 2, prediction=marker, parent_prediction=marker["id"])
    assert classes(report([task([given], [*kept, prediction("a", 3)])])) == {"blind": 1}


def test_label_beside_a_prediction_known_only_by_id_is_never_blind(report):
    others = [task([label("a", 1)], [900]), task([label("a", 1)], [901, prediction("a", 2)])]
    found = report([*case("embedded-prediction.json"), *others])
    assert classes(found) == {"shown": 1, "no_model_answer": 2} and "only as ids" in found.warnings[-1]


def test_label_edited_before_any_answer_existed_is_blind(report):
    found = report(case("edited-before-prediction.json"))
    assert (classes(found), found.blind.agree) == ({"blind": 1}, 1)


@pytest.mark.parametrize(
    "made",
    [
        task([label("a", 1, edited=5)], [prediction("a", 3)]),
        task([label("a", 1, edited=5)], [prediction("a", 5)]),
        task([label("a", 2, edited=5)], [prediction("a", 1), prediction("a", 6)]),
        task([label("a", 1, edited=5)], [prediction("a", 6)], text="x", llm_note="The model chose a."),
        task([label(choices("a", origin="prediction"), 1, edited=5)], [prediction("a", 6)]),
        task([label("a", 1, edited=5), label("a", 3, person=2, parent_prediction=900)], [prediction("a", 6)]),
    ],
)
def test_label_edited_when_an_answer_may_have_existed_is_not_blind(report, made):
    assert report([made]).blind.n == 0


@pytest.mark.parametrize("spelled", ["glad", "Glad ", "Glad."])
def test_choice_spelled_two_ways_disagrees_and_is_named(report, spelled):
    found = report([task([label("Glad", 1)], [prediction(spelled, 2)])])
    assert found.blind.agree == 0 and f"'Glad' and {spelled!r} differ only" in found.warnings[-1]


def test_control_spelled_two_ways_is_named(report):
    tasks = [
        task([label(choices("a", control=name), 1)], [prediction("a", 2)]) for name in ("label", "Label")
    ]
    assert "The controls 'Label' and 'label' differ only" in report(tasks).warnings[-1]
