"""The order in which a round's tasks are labelled."""

from collections.abc import Iterable, Mapping
from heapq import nsmallest

from msgspec import Struct

from blind_policy.assignment import draw
from blind_policy.study import Round, Study

MOST_LABELS = 1000
"""A whole round that has not passed on so many labels has failed."""


class Orders(Struct):
    """Task keys: a whole round's order for each cut, an `audit`'s, and what a partial round has `queued`.

    Its last review added the `last` wave, left so many tasks `waiting`, and saw so many `settled`.
    """

    cuts: list[list[str]] = []
    audit: list[str] = []
    queued: list[str] = []
    last: list[str] = []
    waiting: int = 0
    settled: int = 0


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
