"""Simulated studies for the figures of a whole corpus, and for mending."""

import random
from collections import Counter
from itertools import islice

from msgspec.structs import replace

from blind_policy.certification import rounds
from blind_policy.certification.partial.review import review
from blind_policy.certification.partial.sheet import sheet_of
from blind_policy.finishing.mending import mending_of, suspects
from blind_policy.finishing.sampling import frame_of
from blind_policy.finishing.shares import estimate_corpus
from blind_policy.words import hash_words
from tests.method.world import World
from tests.support import CONFIG
from tests.support.partial_rounds import corpus


def answered(world, row, **fields):
    task = world.task(answer=row.model, **fields)
    task.answers[world.study.version].confidence, task.words = row.confidence, hash_words(row.text)
    return task


class Corpus:
    """Every task is answered. Each run draws anew, after people have labelled the first `reached`."""

    def __init__(self, rows, groups=None):
        names = sorted({name for row in rows for name in (row.human, row.model)})
        options = "".join(f'<Choice value="{name}"/>' for name in names)
        self.world = World(config=CONFIG.partition("<Choice ")[0] + options + "</Choices></View>")
        self.rows = {answered(self.world, row, blind=True).key: row for row in rows}
        self.groups = dict(zip(self.rows, groups, strict=True)) if groups else {}

    def estimate(self, seed, size, reached=0, with_model=True):
        world = self.world
        world.study = replace(world.study, salt=str(seed))
        sample = frame_of(world.study, world.tasks, size, ()).waiting
        labelled = {task.key: task for task in (*world.tasks[:reached], *sample)}
        for key, task in labelled.items():
            world.label(task, self.rows[key].human)
        tasks = (
            world.tasks if with_model else [t if t.labels else replace(t, answers={}) for t in world.tasks]
        )
        frame = frame_of(world.study, tasks, size, ())
        found = estimate_corpus(world.study, frame, 0.05, "group", self.groups)
        for task in labelled.values():
            task.labels = []
        return found

    def truth(self, group=None):
        own = [row.human for key, row in self.rows.items() if group in (None, self.groups.get(key))]
        return {name: count / len(own) for name, count in Counter(own).items()}


def coverage(rows, groups, runs, size, reached):
    """Of the whole corpus and of the groups, and the labels that a plain sample of the same width takes."""
    study, covered, ratios = Corpus(rows, groups), {False: [], True: []}, []
    for seed in range(runs):
        found = study.estimate(seed, size, reached)
        for group, own in {None: found, **found.groups}.items():
            for name, share in study.truth(group).items():
                covered[bool(group)].append(own.shares[name].low <= share <= own.shares[name].high)
        if seed < 100:
            plain = study.estimate(seed, size, reached, with_model=False).shares
            ratios += [
                ((x.high - x.low) / (plain[n].high - plain[n].low)) ** 2 for n, x in found.shares.items()
            ]
    return *(sum(own) / len(own) for own in covered.values()), sum(ratios) / len(ratios)


def headline_during_partial_round(seed, size=400, waves=8):
    """People label each wave and, beside it, the corpus in import order, which has its errors first.

    Gives the report and the model's true agreement.
    """
    world, rows = World(minimum_recall=0), sorted(corpus(seed, size), key=lambda row: row.human == row.model)
    tasks = {(task := answered(world, row)).key: (task, row) for row in rows}
    world.study = rounds.opened(world.study, world.tick(), partial=True, attempt=1)
    for task in world.tasks:
        rounds.join(world.study.rounds[0], world.study, task)
    round_, wave, in_order = rounds.shuffled(world.study, "salt", tasks)[0], [], iter(tasks)
    for number in range(waves):
        round_, wave, bands = review(
            round_, sheet_of(world.study, round_, world.tasks), wave, f"{seed} {number}"
        )
        world.study = world.study.with_round(round_)
        for key, band in bands.items():
            tasks[key][0].rounds[1] = band
        for task, row in (tasks[key] for key in (*wave, *islice(in_order, len(wave) // 3))):
            if not task.labels:
                world.label(task, row.human)
    return world.report(), sum(row.human == row.model for row in rows) / size


def mended_and_by_chance(seed, count=100, size=1500):
    """The turned labels among the `count` that are sent, among as many at random, and what was expected.

    Of three simulated annotators, one never follows a suggestion that they disagree with, and two often do.
    """
    rng, world, turned = random.Random(seed), World(), set()
    for row in corpus(seed, size):
        task, person = answered(world, row, blind=rng.random() < 0.2), rng.randrange(3)
        follows = world.open(task) and row.human != row.model and rng.random() < (0, 0.5, 0.8)[person]
        world.label(task, row.model if follows else row.human, person=person + 1)
        turned.update([task.key] * bool(follows))
    found = suspects(world.study, world.tasks)
    plan = mending_of(world.study, world.report().versions, found, 0)
    # The baseline, too, takes only labels that agree with their suggestion.
    by_chance = count * len(turned) / len(found)
    return sum(one.task.key in turned for one in found[:count]), by_chance, plan, len(turned)
