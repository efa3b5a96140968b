"""When a round may open, what it freezes, and what voids it."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from blind_policy.certification.draws import SMALLEST_CUT, Orders, band_of, drawn_orders
from blind_policy.certification.members import joins_population
from blind_policy.certification.states import allows, take
from blind_policy.errors import UserError
from blind_policy.ledger import Task
from blind_policy.study import ModelVersion, Round, Study

_SMALLEST_POPULATION = 20
_WHOLE_MARGIN = 0.03


class Prospect(NamedTuple):
    """The (agreeing labels, labels) so far: blind ones, drawn ones, and both by confidence, highest first."""

    blind: tuple[int, int]
    drawn: tuple[int, int]
    bands: Sequence[tuple[int, int]]

    def is_ready(self, study: Study) -> bool:
        """Whether a round is worth opening, for the whole corpus or for the model's confident part."""
        bar, minimum = study.settings.end_human_annotation_agreement, study.settings.minimum_blind_sample
        parts = self.blind, *accumulate(self.bands, lambda a, b: (a[0] + b[0], a[1] + b[1]))
        return any(n >= max(minimum, 1) and agree / n >= bar for agree, n in parts)

    def favours_partial(self, study: Study, population: int) -> bool:
        """Just above the threshold, a whole round would rarely end."""
        agree, n = self.blind[0] + self.drawn[0], self.blind[1] + self.drawn[1]
        bar = study.settings.end_human_annotation_agreement
        whole_is_likely = n == 0 or agree / n >= bar + min(_WHOLE_MARGIN, (1 - bar) / 3)
        return not whole_is_likely and bool(self.bands) and population >= 2 * SMALLEST_CUT


def check_population(size: int) -> None:
    if size < _SMALLEST_POPULATION:
        raise UserError(
            f"Only {size:,} tasks are unlabelled and never exposed, and a round needs "
            f"{_SMALLEST_POPULATION}; label the rest by hand."
        )


def new_round(study: Study, now: int) -> Round:
    """Rounds share one error rate: 80% of it for the first, and half of what is left for each later one."""
    settings, number = study.settings, len(study.rounds) + 1
    alpha = (1 - settings.confidence) * (0.8 if number == 1 else 0.2 / 2 ** (number - 1))
    frozen = (settings.rule, settings.end_human_annotation_agreement, settings.confidence)
    return Round(number, now, len(study.periods) - 1, study.version, *frozen, alpha)


def is_stale(study: Study, round_: Round) -> bool:
    """A lower threshold changes nothing for an open round, and a higher one is not what it tests."""
    settings = study.settings
    return (
        any(period.version != round_.version for period in study.periods[round_.period :])
        or settings.rule != round_.rule
        or settings.end_human_annotation_agreement > round_.threshold
        or settings.confidence > round_.confidence
    )


def opened(study: Study, now: int, cuts: tuple[float | None, ...]) -> Study:
    """With a new round in place of any that is open. An opening that was interrupted goes on instead."""
    if allows(last := study.last_round, "draw"):
        return study
    study = study.with_round(take(last, "abandon")) if last else study
    return study.with_round(replace(new_round(study, now), cuts=cuts))


def confidence_of(task: Task, version: str) -> float | None:
    return task.answers[version].confidence if version in task.answers else None


def join(round_: Round, _: Study, task: Task) -> None:
    if joins_population(task):
        task.rounds.setdefault(round_.number, band_of(round_.cuts, confidence_of(task, round_.version)))


def shuffled(study: Study, salt: str, bands: Iterable[tuple[str, int]]) -> tuple[Round, Orders]:
    """`salt` must be drawn after the members are fixed, so that their order cannot have shaped them."""
    round_ = take(study.rounds[-1], "draw", salt=salt)
    return round_, Orders(drawn_orders(study, round_, dict(bands)))


def after_change(study: Study, now: int, version: ModelVersion | None, connected: bool) -> Study:
    """Starts the period that a change calls for, and voids a round that is stale. Nothing revives it."""
    visibility, last = study.settings.verify_visibility, study.last_round
    verify = visibility if allows(last, "revoke") else ""
    # Neither a further round nor a revocation may bring suggestions back on what a handoff left.
    if visibility == "blind" and any(r.state in ("handed_off", "revoked") for r in study.rounds):
        verify = "blind"
    study = study.advanced(now, version, connected, verify)
    return study.with_round(take(last, "void")) if last and is_stale(study, last) else study
