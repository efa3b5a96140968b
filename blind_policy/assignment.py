"""Which tasks are blind: one draw for a task and its twins, and a cut below which a draw is blind."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from fractions import Fraction
from hashlib import blake2b
from heapq import nsmallest
from typing import NamedTuple

from blind_policy.ledger import Sighting, Task
from blind_policy.settings import Settings
from blind_policy.study import Study


class Cut(NamedTuple):
    """Draws under `below` are blind, which gave each task the chance `chance`."""

    below: float
    chance: float


def draw(study: Study, task_key: str, salt: str = "") -> float:
    """Uniform on [0, 1), and not to be foreseen without the salt: the study's own, unless one is given."""
    return keyed_draw(salt or study.salt, f"{study.uid}/{task_key}")


def keyed_draw(salt: str, name: str) -> float:
    digest = blake2b(name.encode(), key=salt.encode(), digest_size=8).digest()
    return (int.from_bytes(digest) >> 11) / 2**53


def opening_cut(draws: Collection[float], settings: Settings) -> Cut:
    """For the tasks present at `connect`: exactly the planned number."""
    # In floating point 0.07 * 100 is a little over 7, and would round up to 8.
    planned = math.ceil(Fraction(str(settings.blind_rate)) * len(draws))
    return _lowest(draws, max(planned, settings.minimum_blind_sample))


def later_cut(draws: Collection[float], settings: Settings, blind_elsewhere: int) -> Cut:
    """For later tasks: the rate, or more while the study is short of its minimum."""
    floor = _lowest(draws, settings.minimum_blind_sample - blind_elsewhere)
    return Cut(max(settings.blind_rate, floor.below), max(settings.blind_rate, floor.chance))


def _lowest(draws: Collection[float], count: int) -> Cut:
    count = min(count, len(draws))
    if count <= 0:
        return Cut(0.0, 0.0)
    return Cut(math.nextafter(nsmallest(count, draws)[-1], 1), count / len(draws))


def enters_draw(seen: Sighting) -> bool:
    """A label given during the study does not bar a task: its webhook may just have come first."""
    earlier_labels = any(label.before_study or label.made_by != "person" for label in seen.labels)
    return not (seen.used or seen.has_note or seen.predictions or earlier_labels)


def drawing(sightings: Iterable[Sighting]) -> dict[str, Sighting]:
    """By key, the first task of each content, unless it or a twin cannot enter the draw."""
    groups: defaultdict[str, list[Sighting]] = defaultdict(list)
    for seen in sightings:
        groups[seen.content or seen.key].append(seen)
    return {group[0].key: group[0] for group in groups.values() if all(map(enters_draw, group))}


def can_become_blind(task: Task) -> bool:
    labelled = task.labels or (task.twins and task.twins.labelled)
    return bool(task.blind_chance) and not (task.exposures or task.predictions or labelled or task.deleted)


def pin(study: Study, task: Task, cut: Cut, period: int = 0) -> None:
    """Applies `cut` if it is wider than any the task has met. Nothing ever unpins a blind task."""
    if cut.chance <= task.blind_chance:
        return
    task.blind_chance = cut.chance
    if task.blind_from is None and draw(study, task.lot) < cut.below:
        task.blind_from = period


def widen(study: Study, task: Task, cut: Cut) -> None:
    """A raised rate or minimum reaches only tasks that took part in the draw and are still untouched."""
    if can_become_blind(task):
        pin(study, task, cut, len(study.periods) - 1)


def wants_second_label(study: Study, task: Task) -> bool:
    """Decided before the first label, so that it cannot depend on what that label says."""
    if task.blind_from is None or task.overlap > 1 or not can_become_blind(task):
        return False
    return draw(study, f"{task.key}/second") < study.settings.second_label_rate
