"""Whether handing every task over would lose too much of some class."""

from collections.abc import Mapping
from typing import NamedTuple

from blind_policy.estimates import Share, wilson

_SMALLEST_CLASS = 5
Found = Mapping[str, tuple[int, int]]
"""For each class: of the sampled tasks that people gave it, (those that the model found, all)."""


class Danger(NamedTuple):
    """Several `classes` are small ones, judged together. It is `sure` if more labels would hardly help."""

    classes: tuple[str, ...]
    hits: int
    n: int
    sure: bool


def danger_to(found: Found, minimum: float, handed: float = 1) -> Danger | None:
    """The worst. `handed` is the share of the tasks that the model would label; people get the rest right."""
    small = tuple(name for name, (_, n) in found.items() if n < _SMALLEST_CLASS)
    dangers = []
    for classes in filter(None, (*((name,) for name in found if name not in small), small)):
        hits, n = (sum(found[name][side] for name in classes) for side in (0, 1))
        estimate = wilson(Share(hits / n, n), 2.1)
        if 1 - handed * (1 - estimate.value) < minimum:
            dangers.append(Danger(classes, hits, n, 1 - handed * (1 - estimate.high) < minimum))
    return min(dangers, key=lambda danger: (not danger.sure, danger.hits / danger.n), default=None)
