"""The two promises, under random histories."""

import random

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from blind_policy.exposure import expose_export, expose_suggestion, may_disclose, presume_exposed
from blind_policy.ledger import Label, Prediction, Revision, Sighting, Task, merge
from tests.method.world import World, result


@pytest.mark.parametrize(
    ("display", "blind", "suggested"),
    [
        ("blind_sample", False, True), ("blind_sample", True, False),
        ("after_label", False, False), ("after_label", True, False),
        ("before_label", False, True), ("before_label", True, True),
    ],
)  # fmt: skip
def test_each_mode_suggests_what_it_promises(display, blind, suggested):
    world = World(display=display)
    task = world.task(blind)
    assert bool(world.open(task)) == bool(task.exposures) == suggested


def test_answer_is_disclosed_only_when_enough_different_people_have_labelled():
    world = World(display="after_label")
    task = world.task(overlap=2)
    world.label(task, "Negative", person=1)
    world.label(task, person=2, skipped=True)
    world.label(task, "Neutral", person=1)
    assert not may_disclose(task) and not world.reveal(task)
    world.label(task, "Positive", person=3)
    assert world.reveal(task)
    assert world.classes(task) == ["blind", "skipped", "repeat_label", "blind"]


def test_label_given_in_blind_sample_is_not_revealed_after_a_switch():
    world = World()
    task = world.task(blind=True)
    world.label(task, "Negative")
    assert not world.reveal(task)
    world.set(display="after_label")
    assert not world.reveal(task)


@pytest.mark.parametrize("seed", range(60))
def test_no_history_leaks_an_answer_or_counts_an_exposed_label_as_blind(seed):
    rng, world = random.Random(seed), World()
    tasks = [world.task(rng.random() < 0.5, overlap=rng.randint(1, 3)) for _ in range(25)]
    exposed, tainted, people, classes = set(), set(), {task.id: set() for task in tasks}, {}
    for _ in range(120):
        task, step = rng.choice(tasks), rng.random()
        display = world.study.settings.display
        if step < 0.08:
            world.set(display=rng.choice(["blind_sample", "after_label", "before_label"]))
        elif step < 0.11:
            world.predict(task, "someone else")
            exposed.add(task.id)
        elif step < 0.13:
            presume_exposed(world.study, task)
            exposed.add(task.id)
        elif step < 0.35:
            if world.open(task, arrives=rng.random() < 0.8):
                assert display == "before_label" or (display == "blind_sample" and task.blind_from is None)
                exposed.add(task.id)
        elif step < 0.8:
            person = rng.randint(1, 4)
            label = world.label(task, rng.choice(["Positive", "Negative"]), person=person)
            people[task.id].add(person)
            classes[label.key] = world.classes(task)[-1]
            if task.id in exposed:
                tainted.add(label.key)
        elif not task.shows_note and world.reveal(task):
            assert display == "after_label" and len(people[task.id]) >= task.overlap
            exposed.add(task.id)

    final = {x.key: kind for task in tasks for x, kind in zip(task.labels, world.classes(task), strict=True)}
    assert tainted and not any(final[key] == "blind" for key in tainted)
    assert final == classes, "something later reclassified a label"


@pytest.mark.parametrize("seed", range(20))
def test_sightings_give_one_record_in_any_order_and_any_number_of_times(seed):
    def label(first, update):
        return Label(7, 10, 1, "person", first, update)

    created = Revision(10, result("Negative"), parent_prediction=3)
    sightings = [
        Sighting(1, 1, 0, labels=[label(created, None)]),
        Sighting(1, 1, 0, labels=[label(Revision(10, result("Negative")), None)]),
        Sighting(1, 1, 0, labels=[label(None, Revision(20, result("Neutral")))]),
        Sighting(1, 1, 0, labels=[label(None, Revision(30, result("Positive")))]),
        Sighting(1, 1, 0, predictions=[Prediction(3, 5, "v")]),
    ]

    def record(order):
        task = Task(1, 1, 1)
        for seen in order:
            merge(World().study, task, msgpack.decode(msgpack.encode(seen), type=Sighting))
        return task

    assert record(random.Random(seed).sample(sightings * 2, 10)) == record(sightings)
    assert record(sightings).labels == [label(created, Revision(30, result("Positive")))]


def test_late_webhook_does_not_bring_an_older_overlap_back():
    world = World(display="after_label")
    task = world.task()
    world.label(task, "Negative")
    late = Sighting(task.id, task.created_at, world.tick(), overlap=1)
    world.see(task, overlap=2)
    merge(world.study, task, late)
    assert task.overlap == 2 and not may_disclose(task)


@pytest.mark.parametrize(("skipped_first", "counts_as"), [(True, "skipped"), (False, "blind")])
def test_disclosure_neither_revives_a_label_that_became_a_skip_nor_lets_one_go(skipped_first, counts_as):
    world = World()
    task = world.task(blind=True)
    label = world.label(task, "Positive")
    world.label(task, "Negative", person=2)
    if not skipped_first:
        expose_export(world.study, task)
    world.see(task, labels=[replace(label, first=None, update=Revision(world.tick(), (), skipped=True))])
    expose_export(world.study, task)
    expose_suggestion(world.set(display="before_label") or world.study, task)
    assert world.classes(task) == [counts_as, "blind"]
