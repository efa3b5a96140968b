"""Twins under random histories, changed through the same steps as in the store."""

import random
from collections import defaultdict

import pytest

from blind_policy.assignment import Cut, pin
from blind_policy.classification import classify
from blind_policy.exposure import expose_export, lacks_labels, presume_exposed
from blind_policy.ledger import mark_gone
from blind_policy.twins import adopt_arm, link, share
from blind_policy.views import view_of
from tests.method.world import World
from tests.support import CONFIG


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ({"text": "caf\u00e9 noir", "source": "mail", "llm_note": "x"}, True),
        ({"text": " cafe\u0301\n noir"}, True),
        ({"$undefined$": "caf\u00e9 noir"}, True),
        ({"text": "Caf\u00e9 noir"}, False),
    ],
)
def test_only_what_people_see_makes_twins(other, same):
    view = view_of(CONFIG.replace("<Text", '<!-- $source --><Markdown value="$llm_note"/><Text'))
    assert (view.key({"text": "caf\u00e9 noir", "source": "shop"}) == view.key(other)) == same


def test_tasks_that_show_nothing_are_not_twins():
    assert view_of(CONFIG).key({"other": "field"}) == ""


@pytest.mark.parametrize("seed", range(60))
def test_twins_share_their_arm_and_no_label_is_blind_once_an_answer_is_out(seed):
    rng, world = random.Random(seed), World(salt=str(seed))
    groups, out, given = defaultdict(list), set(), {}

    def arrive(content):
        task = world.task(chance=0, overlap=rng.choice([1, 2]))
        task.content = content
        pin(world.study, task, Cut(0.5, 0.5))
        adopt_arm([task], groups[content])
        groups[content].append(task)
        link(world.study, groups[content])

    for person in range(80):
        content, action = rng.choice("abcde"), rng.random()
        live = [task for task in groups[content] if not task.deleted]
        if not live or action < 0.15:
            arrive(content)
            continue
        task, display = rng.choice(live), world.study.settings.display
        withheld = display == "after_label" or (display == "blind_sample" and task.blind_from is not None)
        waiting = any(map(lacks_labels, live))
        if action < 0.3:
            if world.open(task):
                assert not withheld
                out.add(content)
        elif action < 0.75:
            label = world.label(task, rng.choice(["Positive", "Negative"]), person=person)
            given[label.key] = withheld and content not in out
        elif action < 0.85:
            if (world.reveal(task) or expose_export(world.study, task)) and content not in out:
                assert not waiting
                out.add(content)
        elif action < 0.92:
            mark_gone(task, world.tick())
        else:
            world.set(display=rng.choice(["blind_sample", "after_label", "before_label"]))
        share(world.study, groups[content])

    assert all(len({task.blind_from for task in group}) == 1 for group in groups.values())
    for task in world.tasks:
        for label, outcome in zip(task.labels, classify(world.study, task), strict=True):
            assert outcome.reason == "deleted" or (outcome.kind == "blind") == given[label.key]


@pytest.mark.parametrize("restored", [False, True])
def test_label_that_went_with_its_task_does_not_come_back_when_a_twin_is_exposed(restored):
    world = World()
    gone, twin = world.task(blind=True), world.task()
    world.label(gone, "Positive")
    if restored:
        presume_exposed(world.study, gone)
    mark_gone(gone, world.tick())
    assert world.classes(gone) == ["deleted"] and world.open(twin)
    share(world.study, [gone, twin])
    assert world.classes(gone) == ["deleted"]


def test_shown_label_stays_with_its_own_suggestion_if_that_was_never_listed():
    world = World()
    task = world.task(overlap=2)
    world.open(task)
    world.set(prompt="edited")
    task.answers[world.study.version] = next(iter(task.answers.values()))
    world.open(task, arrives=False)
    world.label(task, "Positive", parent_prediction=77)
    assert [(o.kind, o.version) for o in classify(world.study, task)] == [("shown", world.study.version)]
