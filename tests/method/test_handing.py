"""Who is in a round, what its handoff takes, and what its audit counts."""

import random

from msgspec.structs import replace

from blind_policy.certification.draws import drawn_orders
from blind_policy.certification.handing import coverable, twins_held_back
from blind_policy.certification.members import audited, member_state, population_of
from blind_policy.certification.rounds import new_round
from blind_policy.certification.whole.evidence import certify
from blind_policy.classification import classify
from blind_policy.exposure import expose_handoff
from blind_policy.twins import share
from tests.method.world import World


def with_round(world, members):
    round_ = replace(new_round(world.study, 0), state="collecting", salt="salt")
    world.study = world.study.with_round(round_)
    for task in members:
        task.rounds = {1: 0}
    return round_


def twins(world, *tasks):
    for task in tasks:
        task.content = f"text {tasks[0].id}"
    share(world.study, tasks)
    return tasks


def state(world, task):
    return member_state(world.study.rounds[0], task, classify(world.study, task))


def test_population_leaves_out_preselected_tasks_and_twins_of_exposed_or_skipped_ones():
    world = World()
    fresh, preselected, shown, skipped, done = (world.task() for _ in range(5))
    preselected.preselected = True
    world.open(shown)
    world.label(skipped, skipped=True)
    world.label(done, "Positive")
    *_, twin_of_done = (twins(world, task, world.task())[1] for task in (shown, skipped, done))
    assert population_of(world.tasks) == [fresh, twin_of_done]


def test_member_is_lost_when_its_twin_stays_with_people_or_its_text_is_outdated():
    world = World()
    first, second, outdated = world.task(), world.task(), world.task()
    with_round(world, world.tasks)
    outdated.outdated = True
    twins(world, first, second)
    assert [state(world, task) for task in world.tasks] == ["open", "open", "lost"]
    twins(world, first, second, world.task())
    assert [state(world, task) for task in (first, second)] == ["lost", "lost"]


def test_twins_are_covered_together_or_not_at_all():
    world = World()
    answered, unanswered, alone = world.task(), world.task(answer=None), world.task()
    unanswered.spelling = "other spacing"
    round_ = with_round(world, world.tasks)
    twins(world, answered, unanswered)
    assert coverable(world.study, round_, 0, world.tasks) == [alone]


def test_twin_of_an_audit_task_is_held_back():
    world = World()
    drawn, twin, other = world.task(), world.task(), world.task()
    with_round(world, world.tasks)
    for task in world.tasks:
        task.covered = 1
    drawn.reserved = True
    twins(world, drawn, twin)
    assert [bool(expose_handoff(world.study, t, 1)) for t in (drawn, twin, other)] == [False, False, True]
    assert twins_held_back(world.tasks, [drawn.key]) == 1


def test_audit_counts_an_uncertain_label_only_against_the_model():
    world = World()
    tasks = world.task(), world.task()
    round_ = with_round(world, tasks)
    world.study = world.study.rolled_back(world.tick())
    for task, label in zip(tasks, ("Positive", "Negative"), strict=True):
        task.reserved = True
        world.label(task, label)
        assert world.classes(task) == ["uncertain_after_rollback"]
    assert [audited(world.study, round_, task) for task in tasks] == [None, False]


def test_corpus_of_twins_just_under_the_bar_rarely_passes():
    """Twins agree or disagree together, and one text that disagrees is a twentieth of the corpus."""
    rng, study = random.Random(0), World().study
    truths = [False] * 50 + [text >= 12 for text in range(190) for _ in range(5)]
    members, passed = dict.fromkeys(map(str, range(len(truths))), 0), 0
    for _ in range(200):
        (order,) = drawn_orders(study, replace(new_round(study, 0), salt=str(rng.random())), members)
        outcomes = [truths[int(key)] for key in order]
        for n in range(20, 401, 20):
            if certify(outcomes[:n], len(truths)).certified:
                passed += sum(outcomes[n:]) < 0.9 * len(outcomes[n:])
                break
    assert passed <= 0.05 * 200
