"""An unassisted label scores every version that it can, and no other label does."""

import pytest
from msgspec.structs import replace

from backend.label_studio.label_config import read_config
from blind_policy.certification.members import joins_population
from blind_policy.exposure import expose_to_search, is_withheld
from blind_policy.ledger import Answer, Label, Revision
from blind_policy.rescoring import answers_owed
from blind_policy.reveals import reveal_due
from blind_policy.twins import link
from tests.method.world import World, result
from tests.support import CONFIG


def answer(world, task, choice):
    task.answers[world.study.version] = Answer(result(choice, origin=""), "", 0.9)


def test_new_version_is_scored_on_old_blind_labels_and_shown_labels_stay_with_the_old():
    world = World()
    blind, shown = [world.task(blind=True) for _ in range(20)], [world.task() for _ in range(10)]
    for n, task in enumerate(blind):
        world.label(task, "Positive" if n < 12 else "Negative")
    for task in shown:
        world.open(task)
        world.label(task, "Positive", origin="prediction")
    old = world.study.version
    world.set(prompt="Mind irony.")
    assert [answers_owed(world.study, task) for task in (blind[0], shown[0])] == [
        {world.study.version},
        set(),
    ]
    for n, task in enumerate(blind + shown):
        answer(world, task, "Positive" if n < 13 else "Negative")

    report = world.report()
    assert (report.blind.n, report.blind.agree, report.shown.n, report.gap) == (20, 19, 0, None)
    assert [(v.blind.agree, v.shown.n) for v in report.versions] == [(12, 10), (19, 0)]
    change = report.change
    assert (change.previous, change.changed, change.scored, change.n) == (old, ["the instructions"], 20, 20)
    assert change.difference.value == pytest.approx(0.35) and change.difference.low > 0


def test_old_blind_labels_stay_out_of_the_new_versions_randomised_gap():
    world = World()
    for _ in range(30):
        world.label(world.task(blind=True), "Negative")
    world.set(prompt="New.")
    for task in world.tasks:
        answer(world, task, "Positive")
    for blind in [True, False] * 6:
        world.open(task := world.task(blind=blind))
        world.label(task, "Positive")
    report = world.report()
    assert (report.blind.n, report.gap.blind_n, report.gap.value) == (36, 6, 0)


def test_label_that_the_first_version_never_answered_counts_once_a_later_one_has():
    world = World()
    world.label(task := world.task(blind=True, answer=None), "Positive")
    assert world.classes(task) == ["no_model_answer"]
    world.set(prompt="New.")
    answer(world, task, "Positive")
    assert (world.classes(task), world.report().blind.n, world.report().excluded) == (["blind"], 1, {})


@pytest.mark.parametrize(
    ("old", "new", "scores"),
    [
        ("<Choices", '<Header value="How does it feel?"/><Choices', True),
        ('"Neutral"/>', '"Neutral" hint="Neither"/>', True),
        ('"Neutral"/>', '"Neutral"/><Choice value="Spam"/>', False),
        ('name="label"', 'name="mood"', False),
        ("<Choices", '<Text name="title" value="$title"/><Choices', False),
    ],
)
def test_label_scores_a_new_config_only_if_the_person_had_the_same_question(old, new, scores):
    world = World()
    world.label(task := world.task(blind=True), "Positive")
    world.form = read_config(CONFIG.replace(old, new)).form
    world.set()
    assert bool(answers_owed(world.study, task)) == scores
    answer(world, task, "Positive")
    assert (world.report().blind.n, world.report().change.unassisted) == (scores, 1)


def earlier(world, task, made_by="person", person=1, origin="manual"):
    at = world.tick()
    first = Revision(at, result("Positive", origin=origin))
    world.see(task, labels=[Label(at, at, person, made_by, first, seen_at=at, before_study=True)])


def test_earlier_labels_count_only_when_declared_and_never_with_a_trace_of_a_prediction():
    world = World()
    plain, imported, accepted, beside, twin, copied, predicted_later = (world.task() for _ in range(7))
    world.predict(beside, "theirs")
    beside.content = twin.content = "same"
    for task in (plain, plain, beside, twin, predicted_later):
        earlier(world, task)
    earlier(world, imported, "import")
    earlier(world, accepted, origin="prediction")
    earlier(world, copied, "prediction")
    world.predict(predicted_later, "theirs")
    link(world.study, [beside, twin])
    assert world.report().excluded == {"outside_study": 8}

    world.set(earlier_labels="unassisted")
    report = world.report()
    assert [task for task in world.tasks if "earlier" in world.classes(task)] == [
        plain,
        imported,
        predicted_later,
    ]
    assert (report.earlier.n, report.blind.n, report.gap, report.classes["Positive"].n) == (3, 0, None, 3)
    assert report.excluded == {"outside_study": 5} and not joins_population(plain)


def test_task_that_a_search_saw_never_scores_a_later_prompt_and_nor_does_its_twin():
    world = World()
    task, other, waiting = world.task(blind=True), world.task(blind=True), world.task(blind=True, overlap=2)
    for one in world.tasks:
        world.label(one, "Negative")
    assert expose_to_search(world.study, task) and not expose_to_search(world.study, waiting)
    assert task.exposures and not (waiting.exposures or waiting.taught)
    first = world.study
    world.set(prompt="Tuned.")
    twin = world.task(answer="Negative")
    task.content = twin.content = "same"
    link(world.study, [task, twin])
    assert (
        not answers_owed(world.study, task) and is_withheld(world.study, twin) and not joins_population(twin)
    )
    for one in (task, other):
        answer(world, one, "Negative")
    assert [version.blind.n for version in world.report().versions] == [3, 1]

    world.set(display="after_label")
    world.label(twin, "Positive")
    assert reveal_due(world.study, twin) is None
    assert not world.study.learnt_from(replace(first.versions[first.version]), task.taught)
