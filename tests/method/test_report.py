"""The report's estimates, on simulated annotators.

The model's answer is Positive unless a test says otherwise.
"""

import random
from itertools import permutations

import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.proportion import power_proportions_2indep

from backend.formats.report import headline
from blind_policy.alerts import Told, news, sure_gap
from blind_policy.cells import Cells, Tally
from blind_policy.classification import Outcome
from blind_policy.estimates import labels_for_power, prediction_powered, student_cdf
from blind_policy.ledger import Answer
from blind_policy.report import build_report
from blind_policy.tally import count_outcomes, count_person
from tests.method.world import World

LABELS = ["Positive", "Negative", "Neutral"]


def add(tally, study, kind, agrees, person="1", weight=1):
    outcome = Outcome(kind, version=study.version, answer=Answer((), "", None), agrees=agrees, stratum=0.2)
    count_outcomes(tally, study, [outcome], set(), weight)
    count_person(tally, study, [outcome], 0, person, 0, weight)


def test_adjusted_gap_covers_the_truth_when_annotators_meet_unequal_blind_shares():
    rng, study, covered = random.Random(1), World().study, {"gap": 0, "adjusted_gap": 0}
    for _ in range(600):
        tally = Tally()
        for person, (base, blind) in enumerate([(0.55, 60), (0.7, 25), (0.85, 8), (0.8, 12)]):
            for kind, n, p in (("blind", blind, base), ("shown", 120 - blind, base + 0.1)):
                hits = sum(rng.random() < p for _ in range(n))
                add(tally, study, kind, True, str(person), hits)
                add(tally, study, kind, False, str(person), n - hits)
        report = build_report(study, Cells(tally.items()))
        for name in covered:
            covered[name] += getattr(report, name).low <= 0.1 <= getattr(report, name).high
    assert 0.93 <= covered["adjusted_gap"] / 600 <= 0.98
    assert covered["gap"] / 600 < 0.8


@pytest.mark.parametrize("seed", range(3))
def test_careful_anchored_and_rubber_stamping_annotators_are_told_apart(seed):
    rng, world = random.Random(seed), World()
    for person, (follows, seconds) in enumerate([(0, 9), (0.7, 7), (1, 0.9)]):
        for number in range(900):
            task = world.task(blind=number % 3 == 0)
            own, suggested, pace = (
                rng.choices(LABELS, [15, 3, 2])[0],
                world.open(task),
                rng.lognormvariate(0, 0.5),
            )
            if suggested and (own == "Positive" or rng.random() < follows):
                world.label(task, "Positive", person=person, origin="prediction", lead_time=seconds * pace)
            else:
                world.label(task, own, person=person, lead_time=10 * pace)
    report = world.report()
    assert [person.habit for person in report.by_annotator] == ["careful", "anchored", "rubber_stamping"]
    assert report.verdict.startswith("Suggestions raise agreement by") and report.pace.saved_seconds > 4
    assert report.turned == pytest.approx(report.gap.value / (1 - report.blind.agreement))


def test_kappa_matches_scikit_learn():
    rng, world = random.Random(2), World()
    model = rng.choices(LABELS, [5, 3, 1], k=300)
    people = [label if rng.random() < 0.6 else rng.choice(LABELS) for label in model]
    for answer, label in zip(model, people, strict=True):
        world.label(world.task(True, answer), label)
    assert world.report().blind.kappa == pytest.approx(cohen_kappa_score(people, model))


def crowd(rng, model_accuracy, accuracy):
    world, units = World(), []
    for _ in range(150):
        truth = rng.choice(LABELS)
        task = world.task(True, truth if rng.random() < model_accuracy else rng.choice(LABELS), overlap=2)
        people = rng.sample(range(4), rng.randint(2, 4))
        units.append([truth if rng.random() < accuracy else rng.choice(LABELS) for _ in people])
        for person, label in zip(people, units[-1], strict=True):
            world.label(task, label, person=person)
    return world.report(), units


def test_alpha_and_human_agreement_match_their_definitions():
    report, units = crowd(random.Random(3), 0.9, 0.7)
    values, pairs = (
        [label for unit in units for label in unit],
        [p for u in units for p in permutations(u, 2)],
    )
    observed = sum(a != b for a, b in permutations(values, 2)) / (len(values) - 1)
    within = sum(sum(a != b for a, b in permutations(unit, 2)) / (len(unit) - 1) for unit in units)
    assert report.ceiling.alpha == pytest.approx(1 - within / observed)
    assert report.ceiling.human_human.value == pytest.approx(sum(a == b for a, b in pairs) / len(pairs))
    assert any("above that ceiling" in warning for warning in report.warnings)


def test_alt_test_passes_a_model_as_good_as_people_and_fails_a_poor_one():
    assert crowd(random.Random(4), 0.95, 0.7)[0].ceiling.alt_test.passed
    assert not crowd(random.Random(4), 0.3, 0.9)[0].ceiling.alt_test.passed


@pytest.mark.parametrize("freedom", [1, 2, 3, 29, 30, 400])
def test_student_distribution_matches_scipy(freedom):
    assert [student_cdf(t, freedom) for t in (-3, 0, 1.2)] == pytest.approx(
        stats.t.cdf([-3, 0, 1.2], freedom)
    )


def test_labels_for_power_match_statsmodels():
    total = labels_for_power(0.8, 0.1, 0.2)
    assert power_proportions_2indep(0.1, 0.8, total * 0.8, ratio=0.25).power == pytest.approx(0.8, abs=0.002)


def test_corrected_share_covers_the_truth_and_beats_blind_labels_alone():
    rng, intervals = random.Random(5), []
    for _ in range(500):
        people = [rng.random() < 0.38 for _ in range(2200)]
        model = [rng.random() < (0.95 if person else 0.25) for person in people]
        both = sum(a and b for a, b in zip(people[:200], model, strict=False))
        intervals.append(
            prediction_powered(both, sum(people[:200]), sum(model[:200]), 200, sum(model[200:]), 2000)
        )
    assert 0.93 <= sum(i.low <= 0.38 <= i.high for i in intervals) / 500 <= 0.98
    assert max(i.high - i.low for i in intervals) < 2 * 1.96 * (0.38 * 0.62 / 200) ** 0.5


def test_avoiding_and_skipping_blind_tasks_are_both_flagged():
    world = World()
    for number in range(440):
        task = world.task(blind=number < 40)
        world.open(task)
        world.label(task, "Positive", skipped=number < 25)
    sound = world.report().soundness
    assert sound.share_mismatch and sound.skip_mismatch and sound.blind_skips.n == 25
    assert (sound.planned_blind_share, sound.observed_blind_share) == (pytest.approx(0.2), 15 / 415)


def test_late_suggestions_are_put_back_in_the_gap_by_assigned_arm():
    world = World()
    for blind, arrives, label in [
        (True, True, "Positive"),
        (False, True, "Positive"),
        (False, False, "Negative"),
    ] * 10:
        task = world.task(blind)
        world.open(task, arrives)
        world.label(task, label)
    assert (world.report().gap.value, world.report().assigned_gap.value) == (0, -0.5)


def test_blind_agreement_that_rises_with_reveals_is_reported():
    world = World(display="after_label")
    for number in range(200):
        task = world.task()
        world.label(task, "Negative" if number < 100 and number % 2 else "Positive")
        task.labels[0].reveals = 0 if number < 100 else 30
    assert (
        world.report().learning.change.value == 0.5
        and "learning the model's labels" in world.report().warnings[-1]
    )


def test_counts_by_label_give_away_no_answer_that_someone_has_still_to_label():
    world = World()
    world.label(world.task(True, "Neutral", overlap=2), "Negative")
    report = world.report()
    assert report.blind.n == 1 and "Neutral" not in repr(report) and report.calibration is None


def test_every_missing_estimate_says_why():
    report = World().report()
    absent = {"gap", "adjusted_gap", "assigned_gap", "turned", "learning", "ceiling", "pace", "calibration"}
    assert all(getattr(report, name) is None and report.missing[name] for name in absent)


def test_gap_alert_is_rarely_false_however_often_it_is_checked():
    rng, study, alarms = random.Random(6), World().study, 0
    for _ in range(100):
        tally, gaps = Tally(), []
        for _ in range(60):
            for kind, n, p in (("blind", 5, 0.75), ("shown", 20, 0.8)):
                hits = sum(rng.random() < p for _ in range(n))
                add(tally, study, kind, True, weight=hits)
                add(tally, study, kind, False, weight=n - hits)
            gaps.append(sure_gap(Cells(tally.items()), study.version).low)
        alarms += max(gaps) > 0.05
    assert alarms <= 5


def test_each_notice_is_given_once():
    world, told, tally = World(digest_every=100), Told(), Tally()
    for kind, agrees, n in (("blind", True, 50), ("blind", False, 50), ("shown", True, 150)):
        add(tally, world.study, kind, agrees, weight=n)
    world.set(display="after_label")
    cells = Cells(tally.items())

    def kinds(broken):
        return [
            notice.kind for notice in news(world.study, cells, build_report(world.study, cells), broken, told)
        ]

    assert kinds({"webhook": "off"}) == ["digest", "display", "gap", "doctor"]
    assert kinds({"webhook": "off"}) == kinds({}) == []
    assert kinds({"webhook": "off again"}) == ["doctor"]


def test_card_says_when_its_gap_rests_on_fewer_labels_than_its_agreements():
    world = World()
    for blind in (True, False) * 6:
        world.open(task := world.task(blind))
        world.label(task, "Positive")
    assert ";" not in headline(world.report())[2].detail
    world.set(display="after_label")
    world.label(world.task(), "Negative")
    assert headline(world.report())[2].detail.endswith("randomised labels only, 6 blind and 6 shown")
