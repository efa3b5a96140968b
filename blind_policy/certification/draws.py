"""The cuts of a round, and the random order in which its tasks are labelled."""

from collections.abc import Iterable, Mapping, Sequence
from heapq import nsmallest

from msgspec import Struct

from blind_policy.assignment import draw
from blind_policy.study import Round, Study

MOST_LABELS = 1000
"""A cut that has not passed on so many labels has failed."""
SMALLEST_CUT = 200
_CUT_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.8, 0.9)


class Orders(Struct):
    """The task keys that a round drew: for each cut, and for its audit."""

    cuts: list[list[str]] = []
    audit: list[str] = []

    def drawn(self) -> set[str]:
        return {key for order in (*self.cuts, self.audit) for key in order}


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
