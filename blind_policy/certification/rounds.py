"""The rules of a certification round: its population, cuts, order, and when it is over."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from heapq import nsmallest
from itertools import accumulate
from typing import Literal, NamedTuple

from msgspec.structs import replace

from blind_policy.assignment import draw
from blind_policy.certification.evidence import passes, prefixes_of, weigh
from blind_policy.classification import Outcome, classify
from blind_policy.estimates import Share, wilson
from blind_policy.exposure import is_labelled, lacks_labels
from blind_policy.ledger import Task
from blind_policy.study import Evidence, Round, RoundState, Study

MOST_LABELS = 1000
"""A cut that has not passed on so many labels has failed."""
SMALLEST_POPULATION = 20
SMALLEST_CUT = 200
_CUT_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.8, 0.9)
_WHOLE_MARGIN = 0.03

MemberState = Literal["open", "agree", "disagree", "lost"]
Members = Mapping[tuple[int, str], int]
"""How many of a round's tasks are in each (band, state). A task's band is the first cut that it is above."""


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


def voided(study: Study) -> Study:
    """With its round marked stale if it is. Changing back does not revive it."""
    last = study.rounds[-1] if study.rounds else None
    if last and last.state in ("opening", "collecting", "closed") and is_stale(study, last):
        return study.with_round(replace(last, state="stale"))
    return study


def joins_population(task: Task) -> bool:
    """Its exposures include those of its twins, deleted ones too."""
    touched = task.exposures or task.predictions or task.labels or task.covered
    return not (task.deleted or task.preselected or touched)


def population_of(tasks: Iterable[Task]) -> list[Task]:
    """A task whose twin stays with people could never be handed over, and would only cost the round power."""
    joining, staying = [], set()
    for task in tasks:
        if joins_population(task):
            joining.append(task)
        elif task.twins and lacks_labels(task):
            staying.add(task.content)
    return [task for task in joining if task.content not in staying]


def whole_is_likely(agree: int, n: int, threshold: float) -> bool:
    """From blind labels given before the round. Just above the threshold, a whole round would rarely end."""
    return n == 0 or agree / n >= threshold + min(_WHOLE_MARGIN, (1 - threshold) / 3)


def looks_ready(bands: Sequence[tuple[int, int]], threshold: float, minimum: int) -> bool:
    """Whether some most confident part agrees often enough. `bands` are (agreeing, labels), highest first."""
    totals = accumulate(bands, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    return any(n >= max(minimum, 1) and agree / n >= threshold for agree, n in totals)


def choose_cuts(confidences: Iterable[float | None]) -> tuple[float | None, ...]:
    """From the model's confidence alone, so they are fixed before any label of the round."""
    given = list(confidences)
    ranked = sorted((confidence for confidence in given if confidence is not None), reverse=True)
    cuts: list[float | None] = []
    size = 0
    for share in _CUT_SHARES:
        end = max(int(share * len(given)), SMALLEST_CUT)
        if size < end <= len(ranked):
            cut = ranked[end - 1]
            size = end + sum(confidence == cut for confidence in ranked[end:])
            cuts += [cut] if size < len(given) else []
    return (*cuts, None)


def band_of(cuts: Sequence[float | None], confidence: float | None) -> int:
    return next(
        n for n, cut in enumerate(cuts) if cut is None or (confidence is not None and confidence >= cut)
    )


def drawn_orders(study: Study, round_: Round, bands: Mapping[str, int]) -> list[list[str]]:
    """The head of each cut's order.

    One shuffle serves them all, so a label counts for every cut it is above.
    """
    shuffled = sorted(bands, key=lambda key: draw(study, key, round_.salt))
    return [
        [key for key in shuffled if bands[key] <= cut][: 2 * MOST_LABELS] for cut in range(len(round_.cuts))
    ]


def audit_order(study: Study, round_: Round, keys: Iterable[str], size: int) -> list[str]:
    return nsmallest(size, keys, key=lambda key: draw(study, f"{key}/audit", round_.salt))


def first_blind(round_: Round, outcomes: Iterable[Outcome]) -> bool | None:
    blind = (o.agrees for o in outcomes if o.kind in ("blind", "drawn") and o.version == round_.version)
    return next(blind, None)


def audited(study: Study, round_: Round, task: Task) -> bool | None:
    """Compared with the answer that was certified, whatever model or rule has come since.

    A label that may have seen the answer counts only if it disagrees. Otherwise, restoring a backup would
    take back the disagreements that revoked a certificate.
    """
    answer, form = task.answers.get(round_.version), study.versions[round_.version].form
    if answer is None:
        return None
    for label, outcome in zip(task.labels, classify(study, task), strict=True):
        if outcome.kind == "drawn":
            return form.agree(outcome.result, answer.result, round_.rule)
        doubted = label.given if label.drawn and outcome.reason == "uncertain_after_rollback" else None
        if doubted and not form.agree(doubted.result, answer.result, round_.rule):
            return False
    return None


def revoked(round_: Round) -> Round:
    return replace(round_, state="revoked", revoked=True)


def awaits_label(task: Task) -> bool:
    """Whether a person could still give the task its first blind label."""
    spoilt = task.exposures or task.predictions or task.preselected or task.outdated
    return not (task.deleted or spoilt or is_labelled(task))


def member_state(round_: Round, task: Task, outcomes: Sequence[Outcome]) -> MemberState:
    """An "open" task could be handed over. A "lost" one cannot, and says nothing about the model either."""
    if task.covered == round_.number:
        return "open"
    agrees = first_blind(round_, outcomes)
    if agrees is not None:
        return "agree" if agrees else "disagree"
    failure = task.failures.get(round_.version)
    unanswerable = task.outdated or (failure and failure.paid)
    # Its machine label would show the answer to whoever labels a twin that the round cannot hand over.
    tied = task.twins and round_.number not in task.twins.rounds
    return "lost" if task.deleted or is_labelled(task) or unanswerable or tied else "open"


class Stage(NamedTuple):
    """One cut of a round as it stands. It is `exhausted` when its order has no task left to label."""

    round: Round
    cut: int
    outcomes: Sequence[bool | None]
    members: Members
    exhausted: bool = False

    def count_in(self, *states: str) -> int:
        return sum(n for (band, state), n in self.members.items() if band <= self.cut and state in states)

    @property
    def sizes(self) -> tuple[int, int, int]:
        """(population, covered, seen)."""
        everyone = self.count_in("open", "agree", "disagree", "lost")
        return everyone, self.count_in("open"), self.count_in("disagree")

    @property
    def labelled(self) -> tuple[int, int]:
        """(agreeing labels, labels) in the drawn order."""
        return sum(outcome is True for outcome in self.outcomes), sum(o is not None for o in self.outcomes)

    def evidence(self, covered: int | None = None) -> Evidence:
        """For `covered` tasks, or for all that are open."""
        population, still_open, seen = self.sizes
        sizes = population, still_open if covered is None else covered, seen
        return weigh(prefixes_of(self.outcomes), *sizes, self.round.threshold, self.round.alpha, self.cut)

    def holds(self) -> bool:
        return passes(prefixes_of(self.outcomes), *self.sizes, self.round.threshold, self.round.alpha)

    def hopeless(self) -> bool:
        """Giving up can only cost power, never validity."""
        agree, n = self.labelled
        if self.exhausted or n >= MOST_LABELS:
            return True
        return n >= 30 and wilson(Share(agree / n, n), 2.6).high < self.round.threshold

    def labels_expected(self, spoilt: int) -> int | None:
        """More labels to pass if agreement stays as it looks, with `spoilt` slots left unfilled."""
        agree, n = self.labelled
        population, covered, seen = self.sizes
        # Before there are labels, assume that half of the allowed disagreement is used.
        rate = (n - agree + 10 * (1 - self.round.threshold)) / (n + 20)
        for more in range(5, min(MOST_LABELS - n, covered - 1) + 1, 5):
            misses = round(more * rate)
            prefix = (n + more + spoilt, n - agree + misses + spoilt)
            if passes(
                [prefix], population, covered - more, seen + misses, self.round.threshold, self.round.alpha
            ):
                return more
        return None


def advance(round_: Round, stage: Callable[[int], Stage]) -> Round:
    """Passes cuts from the most confident down, and closes at the first that fails or after the last."""
    if round_.state == "closed" and round_.passed:
        # Labels outside the queue shrink what is left to hand over, and the test may always go on.
        last = stage(len(round_.passed) - 1)
        if not last.holds() and not last.hopeless():
            round_ = replace(round_, passed=round_.passed[:-1], state="collecting")
    while round_.state == "collecting":
        current = stage(len(round_.passed))
        if current.holds():
            state: RoundState = "closed" if current.cut + 1 == len(round_.cuts) else "collecting"
            round_ = replace(round_, passed=(*round_.passed, current.evidence()), state=state)
        elif current.hopeless():
            round_ = replace(round_, state="closed")
        else:
            break
    return round_


def certificate_of(round_: Round, stage: Callable[[int], Stage]) -> Evidence | None:
    """The widest passed cut that still holds for the tasks that are left."""
    widest_first = map(stage, reversed(range(len(round_.passed))))
    return next((passed.evidence() for passed in widest_first if passed.holds()), None)
