"""Simulated whole rounds, run on the product's own rules and checked after every label."""

from collections import Counter
from functools import partial
from typing import NamedTuple

from blind_policy.certification.audit import examine
from blind_policy.certification.members import Slot
from blind_policy.certification.rounds import opened, shuffled
from blind_policy.certification.standing import Standing
from blind_policy.certification.states import allows
from tests.method.world import World

THRESHOLD = 0.9


class Result(NamedTuple):
    """`agreement` is the truth on the covered tasks."""

    certified: bool
    labels: int
    covered: int = 0
    agreement: float = 1.0

    @property
    def false(self):
        return self.certified and self.agreement < THRESHOLD


def corpus(rng, agreement, size):
    agreeing = round(agreement * size)
    truths = [True] * agreeing + [False] * (size - agreeing)
    rng.shuffle(truths)
    return truths


def run_round(rng, truths, most=1000, skips=0.0, cleared=0, earlier=0):
    """People skip `skips` of the would-be disagreements, and clear `cleared` easy tasks per label."""
    study = World(minimum_recall=0).study
    for _ in range(earlier):
        study = opened(study, 0)
        study = study.with_round(shuffled(study, "given up", [])[0])
    study = opened(study, 0)
    round_, orders = shuffled(study, str(rng.random()), map(str, range(len(truths))))
    slots = {key: Slot(key) for key in orders.cuts[0]}
    easy = (task for task, agrees in enumerate(truths) if agrees and str(task) not in slots)
    members, gone = Counter({(0, "open"): len(truths)}), set()

    def leave(task, state):
        gone.add(task)
        members.update({(0, "open"): -1, (0, state): 1})

    def standing_of(round_):
        return Standing(study, round_, orders, members, partial(map, slots.__getitem__))

    labels, standing = 0, standing_of(round_)
    while labels < most and allows(standing.round, "close") and (fresh := standing.head(0).fresh):
        task = int(key := fresh[0])
        if not truths[task] and rng.random() < skips:
            slots[key] = Slot(key, met=True)
        else:
            slots[key] = Slot(key, truths[task], open=False, met=True)
            leave(task, "agree" if truths[task] else "disagree")
        for _, other in zip(range(cleared), easy, strict=False):
            leave(other, "lost")
        labels += 1
        if (moved := (standing := standing_of(standing.round)).moved()) != standing.round:
            standing = standing_of(moved)
    if (evidence := standing.certificate()) is None:
        return Result(False, labels)
    covered = [agrees for n, agrees in enumerate(truths) if n not in gone]
    assert len(covered) == evidence.covered
    return Result(True, labels, len(covered), sum(covered) / len(covered))


def _easy_first(rng, size):
    truths = corpus(rng, 0.99, size // 5) + corpus(rng, 0.845, size - size // 5)
    return run_round(rng, truths), [truths]


def _skipping(rng, size):
    truths = corpus(rng, 0.87, size)
    return run_round(rng, truths, skips=0.5), [[x for x in truths if x or rng.random() < 0.5]]


def _three_labels(rng, size):
    truths = corpus(rng, 0.89, size)
    return run_round(rng, truths), [[x for x in truths[:400] for _ in range(3)]]


def _cleared_before(rng, size):
    return run_round(rng, corpus(rng, 0.891, size)), [corpus(rng, 0.945, size)]


def _cleared_during(rng, size):
    truths = corpus(rng, 0.93, size)
    return run_round(rng, truths, cleared=size // 400), [truths]


def _five_versions(rng, size):
    versions = [corpus(rng, 0.8995, size) for _ in range(5)]
    results = (run_round(rng, truths, earlier=n) for n, truths in enumerate(versions))
    return next((result for result in results if result.certified), Result(False, 0)), versions


def plain(agreement):
    def scenario(rng, size):
        truths = corpus(rng, agreement, size)
        return run_round(rng, truths), [truths]

    return scenario


TRAPS = {
    "true 0.85": plain(0.85),
    "true 0.89": plain(0.89),
    "true 0.899": plain(0.899),
    "easy tasks first, 0.874": _easy_first,
    "half of the disagreements skipped, 0.87": _skipping,
    "three labels per task, 0.89": _three_labels,
    "easy tasks cleared before the round, 0.891": _cleared_before,
    "easy tasks cleared during the round, from 0.93": _cleared_during,
    "five model versions, 0.8995": _five_versions,
}
"""Each gives our result, and the labels in the order in which a rule without a draw would meet them."""


def point_estimate(labels):
    """The label at which agreement so far first reaches the threshold, from 20 labels on."""
    agreeing = 0
    for n, agrees in enumerate(labels[:1000], 1):
        agreeing += agrees
        if n >= 20 and agreeing >= THRESHOLD * n:
            return n
    return None


def audit_labels(rng, agreement, size):
    """How many labels the audit takes to revoke, or None."""
    outcomes = [rng.random() < agreement for _ in range(size)]
    if not examine(outcomes, THRESHOLD).revokes:
        return None
    low, high = 0, size
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if examine(outcomes[:middle], THRESHOLD).revokes else (middle, high)
    return high
