import random
from statistics import median

import numpy
import pytest
from msgspec.structs import replace
from scipy.stats import hypergeom

import blind_policy
from blind_policy.certification.advice import during_round
from blind_policy.certification.audit import audit_size, examine
from blind_policy.certification.members import joins_population
from blind_policy.certification.rounds import new_round
from blind_policy.certification.states import STATES
from blind_policy.certification.whole.evidence import e_value
from blind_policy.certification.whole.stages import Stage, advance
from blind_policy.errors import UserError
from blind_policy.exposure import is_withheld
from tests.method.world import World
from tests.support.rounds import TRAPS, audit_labels, plain


@pytest.mark.parametrize(
    ("population", "bad", "n", "misses"),
    [(2000, 200, 100, 3), (300, 25, 80, 0), (20_000, 1990, 400, 45), (50, 6, 30, 5)],
)
def test_e_value_matches_scipy(population, bad, n, misses):
    mean = hypergeom.pmf(misses, population, numpy.arange(bad), n).mean()
    assert e_value(population, bad, n, misses) == pytest.approx(
        mean / hypergeom.pmf(misses, population, bad, n)
    )


@pytest.mark.parametrize(("misses", "labels"), [(0, 43), (1, 66), (2, 85), (5, 137), (10, 212)])
def test_labels_needed_in_a_large_population(misses, labels):
    outcomes = [False] * misses + [True] * (labels - misses)
    assert blind_policy.certify(outcomes, 10**7).certified
    assert blind_policy.certify(outcomes, 10**7).low >= 0.9 > blind_policy.certify(outcomes[:-1], 10**7).low
    assert not blind_policy.certify(outcomes[:-1], 10**7).certified


def test_open_slot_counts_as_a_disagreement_only_inside_the_prefix():
    assert not blind_policy.certify([None] + [True] * 60, 20_000).certified
    assert blind_policy.certify([True] * 60 + [None] * 500, 20_000).certified


def test_nonsense_is_refused():
    with pytest.raises(UserError, match="smaller than the number of outcomes"):
        blind_policy.certify([True] * 5, 4)
    with pytest.raises(UserError, match="between 0 and 1"):
        blind_policy.certify([True], 4, threshold=90)


@pytest.mark.parametrize("trap", TRAPS)
def test_false_handoffs_are_rare(trap):
    rng = random.Random(trap)
    assert sum(TRAPS[trap](rng, 3000)[0].false for _ in range(20 if "five" in trap else 40)) <= 2


@pytest.mark.parametrize(("agreement", "labels"), [(0.95, 220), (0.98, 80)])
def test_good_model_is_certified_on_few_labels(agreement, labels):
    rng = random.Random(1)
    results = [plain(agreement)(rng, 20_000)[0] for _ in range(60)]
    assert all(result.certified for result in results) and median(r.labels for r in results) <= labels


def test_audit_rarely_revokes_a_sound_certificate_and_soon_catches_a_fall():
    rng = random.Random(3)
    assert sum(audit_labels(rng, 0.9, 400) is not None for _ in range(400)) <= 20
    assert median(audit_labels(rng, 0.8, 400) or 401 for _ in range(100)) <= 100


def test_small_audit_says_how_little_it_sees():
    assert (audit_size(500, 0.02), audit_size(5000, 0.02), audit_size(7, 0.02)) == (20, 100, 7)
    assert examine([None] * 20, 0.9).detectable is None
    assert examine([True] * 20, 0.9).detectable < 0.65 < 0.8 < examine([True] * 400, 0.9).detectable


def test_rounds_share_one_error_rate():
    study = World().study
    for _ in range(30):
        study = study.with_round(new_round(study, 0))
    assert study.rounds[0].alpha == pytest.approx(0.04) and sum(r.alpha for r in study.rounds) < 0.05


@pytest.mark.parametrize(
    ("change", "state"),
    [
        ({"prompt": "new"}, "stale"),
        ({"span_overlap": 0.5}, "stale"),
        ({"end_human_annotation_agreement": 0.95}, "stale"),
        ({"end_human_annotation_agreement": 0.5}, "collecting"),
        ({"display": "after_label"}, "collecting"),
    ],
)
def test_what_voids_a_round_and_a_lower_threshold_does_not_reach_it(change, state):
    world = World()
    world.study = world.study.with_round(replace(new_round(world.study, 0), state="collecting"))
    world.set(**change)
    assert [(r.state, r.threshold) for r in world.study.rounds] == [(state, 0.9)]


@pytest.mark.parametrize("display", ["blind_sample", "after_label", "before_label"])
def test_reserved_task_is_withheld_and_never_revealed_in_every_mode(display):
    world = World(display=display)
    task = world.task()
    task.reserved = True
    assert is_withheld(world.study, task) and not world.open(task)
    world.label(task, "Negative")
    assert not world.reveal(task) and world.classes(task) == ["drawn"] and world.report().blind.n == 0


def test_population_holds_only_untouched_tasks():
    world = World()
    tasks = fresh, shown, labelled, foreign = world.task(), world.task(), world.task(True), world.task(True)
    world.open(shown, arrives=False)
    world.label(labelled, "Positive")
    world.predict(foreign, "someone else")
    assert [*filter(joins_population, tasks)] == [fresh]


@pytest.mark.parametrize(("agree", "advice"), [(200, "200 of 200 labels agree"), (150, "Improve the model")])
def test_round_that_runs_out_blames_the_model_only_if_it_disagreed(agree, advice):
    study = World().study
    round_ = replace(new_round(study, 0), state="collecting")
    members = {(0, "agree"): agree, (0, "disagree"): 200 - agree}
    stage = Stage(round_, 0, [True] * agree + [False] * (200 - agree), members, exhausted=True)
    handoff = during_round(study, advance(round_, lambda _: stage), lambda _: stage, 0)
    assert handoff.status == "failed" and len(handoff.advice) == 1 and advice in handoff.advice[0]


def test_every_state_can_be_reached_and_no_action_leads_out_of_the_table():
    reached = {state for actions in STATES.values() for state in actions.values()}
    assert reached | {new_round(World().study, 0).state} == STATES.keys()
