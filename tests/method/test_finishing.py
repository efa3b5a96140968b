"""The headline, the corpus's shares, each task's one label, and mending."""

import random
from statistics import fmean

import pytest
from msgspec.structs import replace

from backend.datasets.provenance import standing_labels
from blind_policy.errors import UserError
from blind_policy.exposure import expose_export, is_withheld
from blind_policy.finishing.mending import suspects
from blind_policy.finishing.resolution import resolve
from blind_policy.finishing.sampling import check_sample, frame_of
from blind_policy.finishing.shares import estimate_corpus
from blind_policy.ledger import Revision
from tests.method.world import World, result
from tests.support import finishing
from tests.support.partial_rounds import corpus


def test_headline_weighs_blind_labels_by_their_chance_and_names_its_tasks():
    world = World()
    for chance, choice, blind, shown in ((0.1, "Positive", 10, 90), (0.5, "Negative", 50, 50)):
        for n in range(blind + shown):
            world.open(task := world.task(blind=n < blind, chance=chance))
            world.label(task, choice)
    world.task()
    report = world.report()
    assert (report.blind.agreement, report.headline.value) == (pytest.approx(1 / 6), pytest.approx(0.5))
    assert report.headline.describes == "the 200 of 201 tasks that people have reached"


def test_headline_is_unbiased_when_people_label_in_import_order_during_a_partial_round():
    runs = [finishing.headline_during_partial_round(seed) for seed in range(60)]
    assert abs(fmean(report.headline.value - truth for report, truth in runs)) < 0.012
    assert fmean(report.drawn.agreement - truth for report, truth in runs) < -0.15
    assert fmean(report.headline.low <= truth <= report.headline.high for report, truth in runs) >= 0.9
    assert {report.headline.describes for report, _ in runs} == {"all 400 tasks"}


def test_shares_of_a_corpus_sorted_by_class_cover_the_truth_with_fewer_labels():
    rows = sorted(corpus(0, 900, 0.85), key=lambda row: row.human)
    groups = [
        random.Random(n).choice("ab" if row.human == "Positive" else "abb") for n, row in enumerate(rows)
    ]
    whole, by_group, labels = finishing.coverage(rows, groups, 100, 150, reached=120)
    assert whole >= 0.93 and by_group >= 0.93 and labels <= 0.75


def estimated(world, size=0):
    return estimate_corpus(world.study, frame_of(world.study, world.tasks, size, ()), 0.05)


def test_there_is_no_number_until_the_sample_is_in_and_its_labels_are_reused():
    world = World()
    tasks = [world.task(blind=True) for _ in range(300)]
    for task in tasks[:100]:
        world.label(task, "Positive")
    assert estimated(world).shares is None and "no sample has been drawn" in estimated(world).reason
    waiting = estimated(world, 90)
    assert waiting.shares is None and 45 < len(waiting.queue) < 75 and min(waiting.queue) > 100
    for number in waiting.queue:
        world.label(tasks[number - 1], "Negative")
    found = estimated(world, 90)
    assert found.shares["Positive"].low < 1 / 3 < found.shares["Positive"].high and found.more_labels > 100


def test_sample_cannot_reach_into_tasks_that_were_shown():
    world = World()
    tasks = [world.task() for _ in range(200)]
    for task in tasks[:100]:
        world.open(task)
    with pytest.raises(UserError, match="have been exposed"):
        check_sample(frame_of(world.study, tasks, 100, ()))


def final(world, task, truths=()):
    found = resolve(world.study, world.form, [*standing_labels(world.study, task, {})], truths)
    return found.origin, found.label and world.form.words(found.label.last.result)


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ([], ("none", None)),
        (["Negative"], ("person_unassisted", "Negative")),
        (["Negative", "Negative"], ("several_people", "Negative")),
        (["Negative", "Positive"], ("unresolved", None)),
        (["Negative", "Positive", "Negative"], ("several_people", "Negative")),
        (["Negative", "Negative", "Positive", "Neutral"], ("unresolved", None)),
    ],
)
def test_majority_wins_and_a_tie_is_never_broken(choices, expected):
    world = World()
    task = world.task(blind=True, overlap=4)
    for person, choice in enumerate(choices, 1):
        world.label(task, choice, person=person)
    world.label(task, person=9, skipped=True)
    assert final(world, task) == expected


def test_ground_truth_a_correction_and_a_ruling_win_and_a_ruling_is_not_blind():
    world = World()
    marked, corrected, ruled = tasks = [world.task(blind=True, overlap=3) for _ in range(3)]
    choices = ["Negative", "Positive", "Positive"]
    labels = [[world.label(task, x, person=n) for n, x in enumerate(choices, 1)] for task in tasks]
    assert final(world, marked, {labels[0][0].id}) == ("adjudicated", "Negative")
    assert final(world, marked, {labels[0][0].id, labels[0][1].id}) == ("unresolved", None)
    update = Revision(world.tick(), result("Neutral"), by=7)
    world.see(corrected, labels=[replace(labels[1][0], first=None, update=update)])
    ruled.errand = "settle"
    world.label(ruled, "Neutral", person=7)
    assert final(world, corrected) == final(world, ruled) == ("adjudicated", "Neutral")
    assert world.classes(ruled) == ["blind"] * 3 + ["adjudicated"]


def test_label_that_was_changed_after_a_note_is_no_longer_unassisted():
    world = World(display="after_label")
    label = world.label(task := world.task(), "Negative")
    world.reveal(task)
    assert final(world, task) == ("person_unassisted", "Negative")
    world.update(task, label, "Positive")
    assert final(world, task) == ("person_with_suggestion", "Positive")


def test_mending_finds_twice_as_many_turned_labels_as_chance_and_its_count_is_covered():
    runs = [finishing.mended_and_by_chance(seed) for seed in range(8)]
    assert sum(run[0] for run in runs) >= 2 * sum(run[1] for run in runs)
    assert sum(plan.turned.low <= turned <= plan.turned.high for *_, plan, turned in runs) >= 7
    assert fmean(run[2].steps[0].mended / run[0] for run in runs) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(
    ("person", "removed", "counts_as", "expected"),
    [
        (2, True, "second", ("person_unassisted", "Negative")),
        (2, False, "seen_before", ("unresolved", None)),
        (3, True, "seen_before", ("unresolved", None)),
    ],
)
def test_second_label_counts_only_from_someone_who_saw_nothing(person, removed, counts_as, expected):
    world = World()
    world.open(task := world.task())
    world.label(task, "Positive", origin="prediction")
    assert [one.task for one in suspects(world.study, [task])] == [task]
    task.errand, task.seen_by, task.predictions[0].deleted = "mend", [1, 3], removed
    assert is_withheld(world.study, task) and not expose_export(world.study, task)
    world.label(task, "Negative", person=person)
    assert (world.classes(task), final(world, task)) == (["shown", counts_as], expected)
    report = world.report()
    assert (report.second.n, report.blind.n, report.headline) == (counts_as == "second", 0, None)
