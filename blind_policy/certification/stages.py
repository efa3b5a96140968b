"""Tests a round's cuts one after another."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from blind_policy.certification.draws import MOST_LABELS
from blind_policy.certification.evidence import passes, prefixes_of, weigh
from blind_policy.certification.members import Members
from blind_policy.certification.states import allows, take
from blind_policy.estimates import Share, wilson
from blind_policy.study import Evidence, Round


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
        return self.outcomes.count(True), len(self.outcomes) - self.outcomes.count(None)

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
    if allows(round_, "reopen") and round_.passed:
        # Labels outside the queue shrink what is left to hand over, and the test may always go on.
        last = stage(len(round_.passed) - 1)
        if not last.holds() and not last.hopeless():
            round_ = take(round_, "reopen", passed=round_.passed[:-1])
    while allows(round_, "close"):
        current = stage(len(round_.passed))
        if holds := current.holds():
            round_ = replace(round_, passed=(*round_.passed, current.evidence()))
        elif not current.hopeless():
            break
        if not holds or len(round_.passed) == len(round_.cuts):
            round_ = take(round_, "close")
    return round_


def certificate_of(round_: Round, stage: Callable[[int], Stage]) -> Evidence | None:
    """The widest passed cut that still holds for the tasks that are left."""
    widest_first = map(stage, reversed(range(len(round_.passed))))
    return next((passed.evidence() for passed in widest_first if passed.holds()), None)
