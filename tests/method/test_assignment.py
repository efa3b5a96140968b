import random

import pytest
from scipy.stats import binomtest, kstest

from blind_policy.assignment import draw, later_cut, opening_cut, pin, widen
from blind_policy.settings import Settings
from tests.method.world import World


def draws(count, salt="salt"):
    study = World(salt).study
    return [draw(study, f"{number}:5") for number in range(count)]


def test_draws_are_uniform_and_depend_on_the_salt_and_the_creation_time():
    assert kstest(draws(5000), "uniform").pvalue > 0.01
    assert not set(draws(100)) & set(draws(100, "other"))
    assert draw(World().study, "1:5") != draw(World().study, "1:6")


@pytest.mark.parametrize(
    ("tasks", "rate", "minimum", "blind"),
    [
        (200, 0.2, 20, 40),
        (201, 0.2, 20, 41),
        (50, 0.2, 20, 20),
        (7, 0.2, 20, 7),
        (100, 0.07, 0, 7),
        (9, 1, 0, 9),
        (0, 0.2, 20, 0),
    ],
)
def test_opening_blind_set_has_exactly_the_planned_size(tasks, rate, minimum, blind):
    values = draws(tasks)
    cut = opening_cut(values, Settings(blind_rate=rate, minimum_blind_sample=minimum))
    assert sum(value < cut.below for value in values) == blind


def test_later_tasks_are_blind_at_the_rate():
    values = draws(10_000)
    cut = later_cut(values, Settings(), blind_elsewhere=20)
    assert cut == (0.2, 0.2)
    assert binomtest(sum(value < cut.below for value in values), 10_000, 0.2).pvalue > 0.01


@pytest.mark.parametrize("seed", range(20))
def test_project_that_starts_empty_reaches_the_floor_in_any_batches(seed):
    rng, values, blind, seen = random.Random(seed), draws(60, str(seed)), 0, 0
    while seen < len(values):
        batch = values[seen : seen + rng.randint(1, 30)]
        cut = later_cut(batch, Settings(blind_rate=0.01), blind)
        blind += sum(value < cut.below for value in batch)
        seen += len(batch)
        assert blind >= min(20, seen)


@pytest.mark.parametrize("seed", range(10))
def test_changing_the_rate_never_unpins_and_never_pins_an_exposed_task(seed):
    rng, world = random.Random(seed), World(str(seed))
    tasks = [world.task(chance=0) for _ in range(200)]
    for task in tasks:
        pin(world.study, task, later_cut((), world.study.settings, 20))
    for rate in (0.5, 0.1, 0.9):
        exposed = {task.id for task in rng.sample(tasks, 30) if world.open(task)}
        before = {task.id for task in tasks if task.blind_from is not None}
        world.set(blind_rate=rate)
        for task in tasks:
            widen(world.study, task, later_cut((), world.study.settings, 20))
        after = {task.id for task in tasks if task.blind_from is not None}
        assert after == before if rate == 0.1 else after > before
        assert not after & exposed
