import random
from collections import Counter

import pytest
from msgspec.structs import astuple
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from blind_policy.estimates import clustered_share, difference, wilson
from tests.method.world import World


def share(hits, n):
    return clustered_share({(1, 1): hits, (1, 0): n - hits})


def fill(world, blind, hits, n, chance=0.2):
    for number in range(n):
        task = world.task(blind, chance=chance)
        world.open(task)
        world.label(task, "Positive" if number < hits else "Negative")


@pytest.mark.parametrize(("hits", "n"), [(30, 40), (0, 5), (5, 5), (1, 1), (144, 160)])
def test_intervals_match_statsmodels(hits, n):
    assert astuple(wilson(share(hits, n)))[1:] == pytest.approx(proportion_confint(hits, n, method="wilson"))
    expected = confint_proportions_2indep(hits, n, 12, 20, method="newcomb")
    assert astuple(difference([(share(hits, n), share(12, 20))]))[1:] == pytest.approx(expected)


@pytest.mark.parametrize("labels_per_task", [1, 3, 5])
def test_gap_interval_covers_the_truth_however_many_labels_a_task_has(labels_per_task):
    rng = random.Random(labels_per_task)

    def arm(mean, tasks):
        ease = [rng.betavariate(mean, 1 - mean) for _ in range(tasks)]
        hits = (sum(rng.random() < p for _ in range(labels_per_task)) for p in ease)
        return clustered_share(Counter((labels_per_task, count) for count in hits))

    intervals = [difference([(arm(0.85, 120), arm(0.75, 40))]) for _ in range(1000)]
    assert 0.93 <= sum(gap.low <= 0.1 <= gap.high for gap in intervals) / 1000 <= 0.98


def test_gap_needs_five_comparisons_a_side():
    world = World()
    fill(world, False, 9, 10)
    fill(world, True, 2, 4)
    assert world.report().gap is None
    fill(world, True, 1, 1)
    assert world.report().gap.value == pytest.approx(0.9 - 0.6)


def test_raising_the_rate_when_tasks_get_harder_fakes_no_gap():
    world = World()
    fill(world, False, 90, 100, chance=0.1)
    fill(world, True, 9, 10, chance=0.1)
    fill(world, False, 5, 10, chance=0.9)
    fill(world, True, 50, 100, chance=0.9)
    report = world.report()
    assert report.shown.agreement - report.blind.agreement > 0.3
    assert report.gap.value == pytest.approx(0)


def test_gap_leaves_out_labels_that_no_draw_assigned():
    world = World()
    fill(world, False, 5, 5)
    fill(world, True, 5, 5)
    fill(world, False, 0, 9, chance=0)
    fill(world, True, 0, 9, chance=1)
    world.set(display="after_label")
    fill(world, True, 0, 9)
    gap = world.report().gap
    assert (gap.value, gap.blind_n, gap.shown_n, gap.randomised) == (0, 5, 5, True)


def test_gap_between_modes_is_marked_as_not_randomised():
    world = World(display="before_label")
    fill(world, False, 5, 5)
    world.set(display="after_label")
    fill(world, False, 4, 5)
    assert (world.report().gap.value, world.report().gap.randomised) == (pytest.approx(0.2), False)
