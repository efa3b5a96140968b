"""Made-up corpora, and the ways in which simulated annotators and data could mislead a partial round."""

import random
from functools import partial
from typing import NamedTuple

from blind_policy.certification.audit import audit_size
from blind_policy.certification.partial.replay import run_round
from blind_policy.certification.partial.sheet import Case, Sheet
from blind_policy.certification.routes import best_round, prospect_of
from blind_policy.settings import Settings
from blind_policy.words import hash_words
from tests.method.world import World
from tests.support import rounds

CLASSES = ("Positive", "Negative")
RARE = "Neutral"


class Row(NamedTuple):
    text: str
    human: str
    model: str
    confidence: float | None


def corpus(seed, size, accuracy=0.75, rare=0.0, signal=0.6):
    """A calibrated model that nearly always misses the `rare` class.

    A text of that class has three places for a word that gives it away, each filled with the chance `signal`.
    """
    rng, rows = random.Random(seed), []
    for number in range(size):
        confidence = 1 - min(0.9, 3.2 * (1 - accuracy)) * rng.random() ** 2.2
        human, other = rng.sample(CLASSES, 2)
        model = human if rng.random() < confidence else other
        words = [f"w{int(rng.paretovariate(0.6)) % 3000}" for _ in range(12)]
        if rng.random() < rare:
            human, model = RARE, RARE if rng.random() < 0.08 else model
            words += [f"hint{rng.randrange(12)}" for _ in range(3) if rng.random() < signal]
        rows.append(Row(f"{' '.join(words)} n{seed}x{number}", human, model, round(confidence, 3)))
    return rows


def run(rows, rng, people=None, **settings):
    """`people` is given the truths, the sheet and a wave's rows."""
    cases = [
        Case(str(n), frozenset([row.model]), row.confidence, hash_words(row.text), row.text)
        for n, row in enumerate(rows)
    ]
    truths = [frozenset([row.human]) for row in rows]
    people = people and partial(people, truths)
    return run_round(Settings().changed(settings), Sheet(cases), truths, rng, people)


def label(truths, sheet, rows):
    for row in rows:
        sheet.label(row, truths[row] == sheet.cases[row].classes, truths[row])


def _wrong_on(rng, size, errors, confidence=lambda rng, wrong: rng.random()):
    wrong = set(rng.sample(range(size), errors))
    return [Row("", CLASSES[n in wrong], CLASSES[0], confidence(rng, n in wrong)) for n in range(size)]


def _plain(share, confidence=lambda rng, wrong: rng.random()):
    return lambda rng, size: run(
        _wrong_on(rng, size, round(share * size) + 1, confidence), rng, minimum_recall=0
    )


def _skipping(rng, size):
    def people(truths, sheet, rows):
        sheet.spent[rows] = True
        label(truths, sheet, [r for r in rows if truths[r] == sheet.cases[r].classes or rng.random() < 0.5])

    return run(_wrong_on(rng, size, size // 12), rng, people, minimum_recall=0)


def _easy_cleared(rng, size):
    def people(truths, sheet, rows):
        easy = [r for r in range(size) if not sheet.band[r] and truths[r] == sheet.cases[r].classes]
        label(truths, sheet, [*rows, *[r for r in easy if not sheet.labelled[r]][: size // 50]])

    return run(_wrong_on(rng, size, size // 14), rng, people, minimum_recall=0)


def _twins(rng, size):
    texts = _wrong_on(rng, size // 4, size // 44)
    return run([row._replace(text=f"text {n}") for n, row in enumerate(texts)] * 4, rng, minimum_recall=0)


def _protected(rng, size):
    cases = size // 5
    missed = set(range(int(cases * 0.22)))
    rows = [Row("", RARE, CLASSES[0] if n in missed else RARE, rng.random()) for n in range(cases)]
    rows += [Row("", CLASSES[0], CLASSES[0], rng.random()) for _ in range(size - cases)]
    return run(rows, rng, protect=RARE, max_error=0.1)


TRAPS = {
    "errors just over the bound": _plain(0.05),
    "a useless ranking": _plain(0.09),
    "an inverted ranking": _plain(0.15, lambda rng, wrong: rng.gauss(wrong * 1.5, 1)),
    "half of the disagreements skipped": _skipping,
    "easy tasks cleared meanwhile": _easy_cleared,
    "each text four times": _twins,
    "a protected class just under its recall": _protected,
}


def planned_and_needed(seed):
    """For a study of some size and model with 100 blind labels: by `plan`, and on the route it chose."""
    rng, world = random.Random(seed), World()
    size, accuracy = rng.choice([1000, 2000, 5000]), rng.uniform(0.65, 0.97)
    rows = corpus(seed, 100 + size, accuracy)
    for row in rows[:100]:
        task = world.task(blind=True, answer=row.model)
        task.answers[world.study.version].confidence = row.confidence
        world.label(task, row.human)
    prospect = prospect_of(world.study, world.cells())._replace(population=size, unlabelled=size)
    route = best_round(world.study, prospect)
    if route.name == "partial_round":
        covered = run(rows[100:], rng).handed
    else:
        covered = rounds.run_round(rng, [row.human == row.model for row in rows[100:]]).covered
    return route.labels, size - covered + audit_size(covered, world.study.settings.audit_rate)
