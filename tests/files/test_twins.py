"""Tasks of a plain export that have the same data."""

import pytest

from backend.datasets.plain import export as plain_export
from tests.files.made import classes, label, prediction, task
from tests.support import choices
from tests.support.exports import simulated_tasks


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("at", "expected"), [(1, "blind"), (2, "twin_exposed"), (3, "twin_exposed")])
def test_label_given_after_a_twin_had_a_prediction_is_not_blind(report, order, at, expected):
    twins = [task([], [prediction("a", 2)], text="x"), task([label("a", at)], [prediction("a", 9)], text="x")]
    found = report([task([label("a", 5)], [prediction("a", 4)]), *twins][::order])
    assert classes(found) == {"shown": 1, expected: 1} and found.tasks == 3
    assert "2 tasks have the same data" in found.warnings[-1]


@pytest.mark.parametrize(
    "twin",
    [
        task([], [900], text="x", page=1),
        task([], [prediction("b", 2, "other")], page=1, text="x"),
        task([label("b", 1)], text="x", page=1, llm_note="The model chose a."),
        task([label(choices("a", origin="prediction"), 1)], text="x", page=1),
        task([label(choices("a", origin="prediction"), 1)], [prediction("a", 8)], text="x", page=1),
    ],
    ids=["only an id", "another version", "a note", "a deleted prediction", "a deleted and a later one"],
)
def test_any_trace_of_an_answer_on_a_twin_exposes(report, twin):
    found = report([twin, task([label("a", 3)], [prediction("a", 9)], text="x", page=1, llm_note="")])
    assert (found.blind.n, found.excluded["twin_exposed"]) == (0, 1)


def test_label_edited_after_a_twin_had_a_prediction_is_not_blind(report):
    edited = task([label("a", 1, edited=5)], [prediction("a", 9)], text="x")
    assert classes(report([edited])) == {"blind": 1}
    assert classes(report([edited, task([], [prediction("a", 3)], text="x")])) == {"first_version_lost": 1}


def test_blind_label_is_compared_with_the_answer_on_its_twin(report):
    found = report([task([label("a", 1)], text="x"), task([], [prediction("a", 2)], text="x")])
    assert (classes(found), found.blind.agree) == ({"blind": 1}, 1)


@pytest.mark.parametrize("data", [{"text": ""}, {"text": None}, {"llm_note": ""}])
def test_blanked_data_makes_no_twins(report, data):
    tasks = [task([label("a", at)], [prediction("a", at + 1)], **data) for at in (1, 3)]
    assert classes(report(tasks)) == {"blind": 2}


def test_twins_are_one_cluster(report):
    def blind(text):
        made = (task([label("ab"[n % 3 == 0], 1)], [prediction("a", 2)], text=text(n)) for n in range(120))
        return report([*made]).blind

    apart, twins = blind(str), blind(lambda n: str(n % 30))
    assert (twins.n, twins.agree) == (apart.n, apart.agree) == (120, 80)
    assert (twins.high - twins.low) / (apart.high - apart.low) == pytest.approx(2, abs=0.15)


def test_task_listed_twice_counts_its_labels_once(report):
    tasks = list(simulated_tasks(400))
    once, twice = report(tasks, hashes=300), report(tasks * 2, hashes=300)
    assert (twice.blind, twice.shown, twice.excluded) == (once.blind, once.shown, {})


def test_file_is_read_again_only_if_it_has_twins(report, monkeypatch):
    passes, read = [], plain_export.read_array
    monkeypatch.setattr(plain_export, "read_array", lambda *given: passes.append(1) or read(*given))
    tasks = list(simulated_tasks(1000))
    report(tasks)
    assert len(passes) == 1
    tasks[-1]["data"] = tasks[0]["data"]
    report(tasks)
    assert len(passes) == 3
