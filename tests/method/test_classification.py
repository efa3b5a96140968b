import pytest

from blind_policy.ledger import Answer
from tests.method.world import World, result


def revealed(**label):
    world = World(display="after_label")
    task = world.task()
    made = world.label(task, "Negative", **label)
    assert world.reveal(task)
    return world, task, made


@pytest.mark.parametrize(
    ("final", "n", "switched"), [("Positive", 1, 1), ("Neutral", 1, 0), ("Negative", 0, 0)]
)
def test_relabel_after_reveal_is_never_blind(final, n, switched):
    world, task, label = revealed()
    world.update(task, label, final)
    report = world.report()
    assert (report.blind.n, report.blind.agree) == (1, 0)
    assert (report.relabels.revealed, report.relabels.n, report.relabels.switched) == (1, n, switched)


def test_deleting_a_revealed_label_and_submitting_anew_is_a_relabel():
    world, task, _ = revealed()
    world.see(task, complete=True, has_note=True)
    world.label(task, "Positive")
    assert world.classes(task) == ["blind", "repeat_label"]
    assert (world.report().blind.agree, world.report().relabels.switched) == (0, 1)


def test_another_person_after_a_reveal_is_excluded():
    world, task, _ = revealed()
    world.label(task, "Positive", person=2)
    assert world.classes(task) == ["blind", "after_reveal"]


def test_note_that_we_did_not_write_proves_exposure_even_once_removed():
    world = World()
    task = world.task(blind=True)
    world.see(task, has_note=True)
    world.see(task, has_note=False, complete=True)
    world.label(task, "Positive")
    assert world.classes(task) == ["after_reveal"]


def test_label_without_parent_prediction_is_still_shown_but_not_accepted():
    world = World()
    task = world.task()
    world.open(task)
    world.label(task, "Positive", origin="manual")
    shown = world.report().shown
    assert (shown.n, shown.agree, shown.accept_rate) == (1, 1, 0)


@pytest.mark.parametrize(
    ("choice", "origin", "agree", "accept"),
    [
        ("Positive", "prediction", 1, 1),
        ("Positive", "prediction-changed", 1, 0),
        ("Negative", "prediction", 0, 0),
    ],
)
def test_agreement_compares_values_and_acceptance_also_origin(choice, origin, agree, accept):
    world = World()
    task = world.task()
    world.open(task)
    world.label(task, choice, origin=origin)
    assert (world.report().shown.agree, world.report().shown.accept_rate) == (agree, accept)


def test_label_with_nothing_chosen_disagrees():
    world = World()
    world.label(world.task(blind=True))
    assert (world.report().blind.n, world.report().blind.agree) == (1, 0)


@pytest.mark.parametrize("trace", [{"origin": "prediction-changed"}, {"parent_prediction": 9}])
def test_trace_of_a_prediction_bars_this_label_and_later_ones_from_blind(trace):
    world = World()
    task = world.task(blind=True, overlap=2)
    world.label(task, "Positive", **trace)
    world.label(task, "Positive", person=2)
    assert world.classes(task) == ["foreign_prediction"] * 2


def test_foreign_prediction_bars_only_later_labels():
    world = World()
    task = world.task(blind=True, overlap=2)
    world.label(task, "Positive")
    world.predict(task, "someone else")
    world.label(task, "Positive", person=2)
    assert world.classes(task) == ["blind", "foreign_prediction"]


def test_suggestion_that_never_arrived_is_neither_blind_nor_shown_even_after_a_switch():
    world = World()
    task = world.task()
    world.open(task, arrives=False)
    world.set(display="after_label")
    world.label(task, "Positive")
    assert world.classes(task) == ["suggestion_late"]


@pytest.mark.parametrize(
    ("label", "reason"),
    [
        ({"skipped": True}, "skipped"),
        ({"lost": True}, "first_version_lost"),
        ({"made_by": "import"}, "imported"),
        ({"made_by": "prediction"}, "copied_from_prediction"),
        ({"made_by": "label"}, "copied_from_label"),
    ],
)
def test_exclusions_name_their_reason(label, reason):
    world = World()
    world.label(world.task(blind=True), "Positive", **label)
    assert (world.report().blind.n, world.report().excluded) == (0, {reason: 1})


def test_label_is_excluded_without_an_answer_once_deleted_or_while_disconnected():
    world = World()
    unanswered, deleted, outside = world.task(True, answer=None), world.task(True), world.task(True)
    world.label(unanswered, "Positive")
    world.label(deleted, "Positive")
    world.see(deleted, complete=True)
    world.set(connected=False)
    world.label(outside, "Positive")
    world.set(connected=True)
    assert world.report().excluded == {"no_model_answer": 1, "deleted": 1, "outside_study": 1}


def test_shown_label_is_compared_with_the_version_that_was_prefilled():
    world = World()
    task, old = world.task(), world.study.version
    world.open(task)
    world.set(prompt="new")
    task.answers[world.study.version] = Answer(result("Negative"), "", None)
    world.open(task)
    world.label(task, "Positive", origin="prediction", parent_prediction=task.predictions[0].id)
    report = world.report()
    assert report.shown.n == 0
    assert [(figures.model_version, figures.shown.agree) for figures in report.versions] == [(old, 1)]
