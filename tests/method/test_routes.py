"""`plan`, the class figures that it uses, and what a whole round says about itself."""

import random
from statistics import mean

import pytest
from msgspec.structs import replace
from statsmodels.stats.proportion import proportion_confint

from blind_policy.certification.advice import during_round, next_round
from blind_policy.certification.rounds import new_round
from blind_policy.certification.routes import plan_of, prospect_of
from blind_policy.certification.whole.recall import danger_to
from blind_policy.certification.whole.stages import Stage, advance
from tests.method.world import World
from tests.support.partial_rounds import corpus, planned_and_needed


def labelled(rows, unlabelled=3000, **settings):
    world = World(**settings)
    for row in rows:
        task = world.task(blind=True, answer=row.model)
        task.answers[world.study.version].confidence = row.confidence
        world.label(task, row.human)
    for _ in range(unlabelled):
        world.task(answer=None)
    return world, prospect_of(world.study, world.cells())


@pytest.mark.parametrize(
    ("rows", "settings", "best"),
    [
        (corpus(0, 200, 0.99), {}, "whole_round"),
        (corpus(0, 200, 0.75), {}, "partial_round"),
        (corpus(0, 200, 0.99), {"protect": "Positive"}, "partial_round"),
        (corpus(0, 200, 0.999, rare=0.04), {}, "partial_round"),
        ([], {}, "partial_round"),
    ],
)
def test_plan_takes_the_route_with_the_fewest_labels_and_the_report_advises_the_same(rows, settings, best):
    world, prospect = labelled(rows, **settings)
    plan, advice = plan_of(world.study, prospect), next_round(world.study, prospect)
    labels = {route.name: route.labels for route in plan.routes}
    assert (plan.best, labels["label_everything"]) == (best, 3000)
    if rows:
        assert labels["better_model"] <= labels[best] < 3000 and f"about {labels[best]:,} more" in advice[0]
    else:
        assert labels[best] is None and advice == []


def test_no_round_is_advised_for_a_model_that_is_unsure_everywhere():
    rng = random.Random(0)
    rows = [row._replace(model=rng.choice(["Positive", "Negative"])) for row in corpus(0, 300)]
    world, prospect = labelled(rows)
    assert next_round(world.study, prospect) == []


def test_expected_labels_are_mostly_within_a_quarter_of_those_needed():
    assert (
        mean(abs(planned / needed - 1) <= 0.25 for planned, needed in map(planned_and_needed, range(12)))
        > 0.5
    )


def test_report_gives_recall_and_precision_by_class():
    world = World()
    pairs = [("Neutral", "Neutral")] * 4 + [("Neutral", "Positive")] * 18 + [("Positive", "Positive")] * 50
    for human, model in (*pairs, ("Positive", "Negative")):
        world.label(world.task(blind=True, answer=model), human)
    shown = world.task(answer="Neutral")
    world.open(shown)
    world.label(shown, "Neutral")
    classes = world.report().classes
    assert {name: (one.n, one.recall.value, one.precision.value) for name, one in classes.items()} == {
        "Neutral": (22, 4 / 22, 1),
        "Positive": (51, 50 / 51, 50 / 68),
    }
    recall = classes["Neutral"].recall
    assert (recall.low, recall.high) == pytest.approx(proportion_confint(4, 22, method="wilson"))


def test_class_of_a_withheld_answer_is_not_counted():
    world = World()
    world.label(world.task(blind=True, overlap=2), "Negative")
    assert world.report().classes == {}


def test_small_classes_are_judged_together():
    found = {"common": (90, 95), "a": (0, 2), "b": (1, 3), "c": (0, 1)}
    assert danger_to(found, 0.8) == (("a", "b", "c"), 1, 6, True)
    assert danger_to(found, 0) is None and danger_to(found, 0.8, handed=0.2) is None
    assert not danger_to({"common": (90, 95), "a": (0, 1)}, 0.8).sure


def standing(outcomes, population, danger=None, outside=0, **fields):
    study = World().study
    round_ = replace(new_round(study, 0), **{"state": "collecting", **fields})
    agree, disagree = outcomes.count(True) + outside, outcomes.count(False)
    members = {(0, "agree"): agree, (0, "disagree"): disagree, (0, "open"): population - agree - disagree}

    def stage(_):
        return Stage(round_, 0, outcomes, members)

    gaps = outcomes.count(None)
    return during_round(study, advance(round_, stage, danger), stage, 0, gaps, danger)


def test_whole_round_does_not_certify_a_model_that_loses_a_class():
    handoff = standing([True] * 352 + [False] * 18, 2400, danger_to({"Neutral": (4, 22)}, 0.8, 0.85))
    assert (handoff.status, handoff.covered) == ("failed", 0)
    assert "4 of the 22 cases of the class Neutral" in handoff.advice[0] and "--partial" in handoff.advice[0]


@pytest.mark.parametrize("alpha", [0.04, 0.001, 1e-9])
def test_perfect_model_is_never_called_unlikely_to_pass(alpha):
    assert "unlikely" not in " ".join(standing([True] * 50, 200, alpha=alpha).advice)


def test_certificate_that_lapses_says_why():
    passed = standing([True] * 55, 200)
    lapsed = standing([True] * 55, 200, outside=65, state="closed", passed=("earlier",))
    assert (passed.status, lapsed.status) == ("certified", "collecting")
    assert "65 of its tasks were labelled out of the drawn order" in lapsed.advice[0]


def test_labels_expected_count_the_slots_that_were_passed_over():
    assert standing([None, None, True] * 60, 20_000).labels_expected >= 45
