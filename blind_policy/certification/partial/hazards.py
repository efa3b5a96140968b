"""What may be wrong with the pool: the model's errors, and each class that it misses."""

from collections.abc import Sequence
from math import log

lazy import numpy as np
lazy from scipy.special import gammaln

from blind_policy.certification.partial.betting import Test, errors_ahead, wealth
from blind_policy.certification.partial.forecast import Forecast, Tier, forecast
from blind_policy.certification.partial.ranking import Floats, Rows
from blind_policy.certification.partial.sheet import Sheet
from blind_policy.study import Round

_TIERS = 80
_SMALLEST_CLASS, _SMALLEST_SHARE = 15, 0.01
# How far off the ranking's sum may be, on a log scale, for errors and for the rarer misses of a class.
_SPREAD, _CLASS_SPREAD = 0.35, 1.0
_WORTH_CLEARING = 1.25


class Hazard:
    """The model's errors or, given `classes`, the tasks of those classes that it misses.

    `errors` are expected in the pool; for classes that no test protects, the estimate is cautious.
    """

    def __init__(self, round_: Round, sheet: Sheet, classes: Sequence[str] = ()) -> None:
        self._round, self._sheet = round_, sheet
        self.happened = sheet.errors(classes)
        said = sheet.marks(sheet.said, classes)
        # The model cannot miss the one class that it gave.
        possible = ~said if len(classes) == 1 else np.ones_like(said)
        rows = np.flatnonzero(sheet.labelled & possible)
        chances = sheet.ranking.chances(rows, self.happened[rows], bool(classes)) * possible
        hits, labels = (np.bincount(sheet.twins, x)[sheet.twins] for x in (self.happened, sheet.labelled))
        self.chances = (chances + 3 * hits) / (1 + 3 * labels)

        pool = np.flatnonzero(sheet.band == 0)
        likely, doubt = self._errors_left(self.chances[pool].sum(), _CLASS_SPREAD if classes else _SPREAD)
        # From a few cases the ranking learns words that mean nothing, and takes the pool for free of a class.
        untested = classes and classes[0] not in round_.protect
        self.errors = likely + doubt if untested else likely
        self.chances[pool] = np.minimum(self.chances[pool] * self.errors / (self.chances[pool].sum() or 1), 1)
        self.errors = float(self.chances[pool].sum())
        self.pool, self.said = pool, said

    def ranked(self, gains: Floats) -> tuple[Rows, list[Tier]]:
        """The pool, with the tasks first whose label gains most."""
        order = self.pool[np.argsort(-gains[self.pool], kind="stable")]
        starts = np.unique(np.arange(_TIERS) * len(order) // _TIERS)
        columns = (
            np.add.reduceat(x[order], starts).tolist() for x in (np.ones_like(gains), self.chances, gains)
        )
        return order, [*map(Tier, *columns, strict=True)]

    def clearing_pays(self, cleared: Sequence[str]) -> bool:
        """If the riskiest tasks were no worse than the pool is thought to be, a draw is the better buy."""
        rows = [self._sheet.rows[key] for key in cleared]
        at_random = self._sheet.labelled[rows].sum() * self.errors / len(self.pool)
        return bool(self.happened[rows].sum() >= _WORTH_CLEARING * at_random)

    def forecast(self, test: Test, tiers: Sequence[Tier], least: float = 0) -> Forecast:
        """As if the tasks that people are about to label had been labelled."""
        sheet = self._sheet
        pending = {sheet.keys[row]: float(self.chances[row]) for row in np.flatnonzero(sheet.awaited)}
        found = sheet.by_band(self.happened + self.chances * sheet.awaited)
        now = wealth(self._round, test._replace(found=found), pending)
        if now.best * self._round.alpha >= 1 or len(self.pool) <= test.allowed:
            return Forecast(least, 0, 0)
        return forecast(tiers, test.allowed, -log(self._round.alpha) - now.last, now.slope, least)

    def _errors_left(self, predicted: float, spread: float) -> tuple[float, float]:
        """Mean and standard deviation. The ranking's sum is the prior, which the draws correct."""
        sheet, steps = self._sheet, np.linspace(-4, 4, 65)
        counts, weights = predicted * np.exp(spread * steps), -3 * np.log1p(steps**2 / 5)
        found = sheet.by_band(np.where(sheet.labelled, self.happened, self.chances * (sheet.band > 0)))
        for draw, ahead in zip(self._round.draws, errors_ahead(self._round, found), strict=True):
            rows = [sheet.rows[key] for key in draw.keys]
            hits, labels = self.happened[rows].sum(), sheet.labelled[rows].sum()
            bad = np.clip(counts + ahead, hits, draw.pool - (labels - hits))
            weights += gammaln(bad + 1) - gammaln(bad - hits + 1)
            weights += gammaln(draw.pool - bad + 1) - gammaln(draw.pool - bad - (labels - hits) + 1)
        weights = np.exp(weights - weights.max())
        likely = float(np.average(counts, weights=weights))
        return likely, float(np.sqrt(np.average((counts - likely) ** 2, weights=weights)))


def judged_classes(round_: Round, sheet: Sheet) -> dict[str, tuple[str, ...]]:
    """The protected classes, then each that people have given. Those that are too small go together as ""."""
    least = max(_SMALLEST_CLASS, _SMALLEST_SHARE * len(sheet.cases))
    alone = (n for n, rows in sheet.given.items() if max(len(rows), len(sheet.said.get(n, ()))) >= least)
    groups: dict[str, tuple[str, ...]] = {name: (name,) for name in (*round_.protect, *sorted(alone))}
    small = tuple(sorted(sheet.given.keys() - groups.keys()))
    groups |= {"": small} if len(small) > 1 else {name: (name,) for name in small}
    return groups if round_.minimum_recall else {}
