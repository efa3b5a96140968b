"""Looks at a partial round whose queue is running out: certifies it, or chooses the next tasks to label."""

from collections.abc import Sequence
from itertools import zip_longest
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace
lazy import numpy as np

from blind_policy.certification.audit import MINIMUM
from blind_policy.certification.partial.betting import Test, drawn_keys
from blind_policy.certification.partial.forecast import Forecast, bet_for, clearing_until, lowest_agreement
from blind_policy.certification.partial.hazards import Hazard, judged_classes
from blind_policy.certification.partial.ranking import Rows
from blind_policy.certification.partial.sheet import Sheet
from blind_policy.certification.states import take
from blind_policy.study import Draw, Outlook, Round

_SMALLEST_WAVE, _LARGEST_WAVE, _WAVES = 10, 1000, 40
_SMALLEST_PILOT = 40
# Draws begin before the clearing is done: they show how much of it is really needed.
_OVERLAP = 0.7


class Review(NamedTuple):
    """`wave` holds the keys to label next. `bands` are the new bands of the tasks that leave the pool."""

    round: Round
    wave: list[str]
    bands: dict[str, int]


class _Goal(NamedTuple):
    """One condition of the handoff, how it is expected to be met, and the order in which to clear for it."""

    hazard: Hazard
    plan: Forecast
    order: Rows

    @property
    def bet(self) -> float:
        return round(bet_for(self.hazard.errors / len(self.order), self.plan.slack / len(self.order)), 4)


def review(round_: Round, sheet: Sheet, last: Sequence[str], salt: str) -> Review:
    """Moves the tasks that leave the pool to their band in `sheet`.

    `last` is the wave before. Nobody may be able to foresee `salt`.
    """
    before = sheet.band.copy()
    sheet.band[(sheet.band == 0) & sheet.spent] = len(round_.draws) + 1
    round_, wave = _decide(round_, sheet, last, salt)
    sheet.band[wave] = len(round_.draws) + 1
    bands = {sheet.keys[row]: int(sheet.band[row]) for row in np.flatnonzero(sheet.band != before)}
    return Review(round_, [*sheet.keys[wave]], bands)


def _decide(round_: Round, sheet: Sheet, last: Sequence[str], salt: str) -> tuple[Round, list[int]]:
    pool = np.flatnonzero(sheet.band == 0)
    if len(pool) <= MINIMUM:
        # The audit would take them all.
        return take(round_, "close"), []
    goals, outlook = _goals(round_, sheet)
    round_, evidence = replace(round_, outlook=outlook), sheet.evidence(round_, len(pool))
    clear, draws = (max(part) for part in zip(*(goal.plan[:2] for goal in goals), strict=True))
    if evidence.certified and clear < 1:
        return take(round_, "close", passed=(evidence,)), []
    if clear < 1 and not draws and sheet.awaited.any():
        # The labels that are on their way should be enough.
        return round_, []

    largest = min(max(evidence.population // _WAVES, 2 * _SMALLEST_WAVE), _LARGEST_WAVE)
    # Errors come first, since clearing those serves every class.
    goal = goals[0] if goals[0].plan.clear > _OVERLAP * draws else max(goals, key=lambda one: one.plan.clear)
    clearing = goal.plan.clear >= max(1, _OVERLAP * draws)
    size = min(max(ceil((goal.plan.clear if clearing else draws) / 2), _SMALLEST_WAVE), largest)
    if not round_.draws:
        size = max(_SMALLEST_PILOT, largest // 5)
    elif clearing and (tuple(last) == round_.draws[-1].keys or goal.hazard.clearing_pays(last)):
        return round_, goal.order[:size].tolist()
    keys = drawn_keys(salt, sheet.keys[pool], size)
    draw = Draw(salt, len(pool), tuple(goal.bet for goal in goals[: 1 + len(round_.protect)]), keys)
    return replace(round_, draws=(*round_.draws, draw)), [sheet.rows[key] for key in keys]


def _goals(round_: Round, sheet: Sheet) -> tuple[list[_Goal], Outlook]:
    """For the errors, for each protected class, and then for the other classes."""
    errors, tests, classes = Hazard(round_, sheet), sheet.tests(round_), judged_classes(round_, sheet)
    order, tiers = errors.ranked(errors.chances)
    tolerated = 1 - lowest_agreement(round_.threshold, round_.max_error)
    least = clearing_until(tiers, tolerated * len(order) - errors.errors, tolerated)
    goals, recall = [_Goal(errors, errors.forecast(tests[0], tiers, least), order)], {}
    for (name, members), test in zip_longest(classes.items(), tests[1:]):
        goal, recall[name] = _class_goal(round_, sheet, errors, members, test)
        goals.append(goal)
    labels = min(len(order), ceil(max(goal.plan.labels for goal in goals)))
    expected = labels + int(sheet.awaited.sum()), len(order) - labels
    return goals, Outlook(len(order), 1 - errors.errors / len(order), recall, classes.get("", ()), *expected)


def _class_goal(
    round_: Round, sheet: Sheet, errors: Hazard, classes: tuple[str, ...], test: Test | None
) -> tuple[_Goal, float]:
    """Gives the estimated recall too. Each task that ends correctly labelled allows `ratio` misses."""
    misses, ratio = Hazard(round_, sheet, classes), (1 - round_.minimum_recall) / round_.minimum_recall
    right, unlabelled = misses.said * (1 - errors.chances), ~sheet.labelled & (sheet.band >= 0)
    kept = (
        sheet.known(classes) + right[unlabelled].sum() + misses.chances[unlabelled & (sheet.band > 0)].sum()
    )
    recall = float(kept / (kept + misses.errors)) if kept + misses.errors else 1.0
    if test is None:
        order, tiers = misses.ranked((1 + ratio) * misses.chances)
        return _Goal(
            misses, Forecast(clearing_until(tiers, ratio * kept - misses.errors), 0, 0), order
        ), recall
    # A test counts only people's labels, so it also pays to label the tasks that the model gave the class.
    order, tiers = misses.ranked((1 + ratio) * misses.chances + ratio * right)
    return _Goal(misses, misses.forecast(test, tiers), order), recall
