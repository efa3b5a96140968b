"""How a whole round stands, and when it is over."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from blind_policy.certification.draws import MOST_LABELS
from blind_policy.certification.members import Members
from blind_policy.certification.states import allows, take
from blind_policy.certification.whole.evidence import passes, prefixes_of, weigh
from blind_policy.certification.whole.recall import Danger
from blind_policy.estimates import Share, wilson
from blind_policy.study import Evidence, Round


class Stage(NamedTuple):
    """It is `exhausted` when its order has no task left to label. Only format 1 has a `cut` other than 0."""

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

    def labels_expected(self, spoilt: int, gaps: int = 0) -> int | None:
        """More labels to pass if agreement stays as it looks, with `spoilt` slots left unfilled.

        The `gaps` are slots that people have not reached yet, although they have labelled later ones.
        """
        agree, n = self.labelled
        population, covered, seen = self.sizes
        bar = self.round.threshold, self.round.alpha
        # Before there are labels, assume that half of the allowed disagreement is used.
        rate = (n - agree + 10 * (1 - self.round.threshold)) / (n + 20)
        # Only a start of the order counts, so with many gaps it is quicker to leave the later labels aside.
        used = next((place for place, outcome in enumerate(self.outcomes) if outcome is None), 0)
        starts = [(n + spoilt, n - agree + spoilt, gaps), (used, self.outcomes[:used].count(False), 0)]
        for more in range(5, min(MOST_LABELS - n, covered - 1) + 1, 5):
            misses = round(more * rate)
            prefixes = [(length + more, bad + misses) for length, bad, least in starts if more >= least]
            if passes(prefixes, population, covered - more, seen + misses, *bar):
                return more
        return None


def advance(round_: Round, stage: Callable[[int], Stage], danger: Danger | None = None) -> Round:
    """A round passes only while no class is in `danger`."""
    current = stage(0)
    if round_.passed and round_.cuts == (None,) and not (current.holds() or current.hopeless()):
        # Labels outside the order shrink what is left to hand over, and the test may always go on.
        round_ = take(round_, "reopen", passed=(), lapsed=True)
    if allows(round_, "close") and current.holds() and not danger:
        return take(round_, "close", passed=(current.evidence(),))
    return take(round_, "close") if current.hopeless() or (danger and danger.sure) else round_


def certificate_of(round_: Round, stage: Callable[[int], Stage]) -> Evidence | None:
    """The widest passed cut that still holds for the tasks that are left."""
    widest_first = map(stage, reversed(range(len(round_.passed))))
    return next((passed.evidence() for passed in widest_first if passed.holds()), None)
