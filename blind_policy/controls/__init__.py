"""One file per kind of control: how it is read from a config, asked, checked, compared and put in words.

To add a kind, write its file and name it in `AnyControl`, or in `AnyRegions` if it marks regions.
"""

from typing import get_args

from blind_policy.controls.base import Control
from blind_policy.controls.on_regions import AnyRegions
from blind_policy.controls.other import Other
from blind_policy.controls.pairwise import Pairwise
from blind_policy.controls.per_region import PerRegion, Question
from blind_policy.controls.ranker import Ranker
from blind_policy.controls.relations import Relations

AnyControl = Question | Pairwise | Ranker | AnyRegions | PerRegion | Relations | Other


def kinds_of(tag: str) -> list[type[Control]]:
    """By the tag's name in lower case, which is also the `type` of its results."""
    of_a_tag = (kind for kind in get_args(AnyControl) if kind not in (PerRegion, Relations, Other))
    return [kind for kind in of_a_tag if tag in (kind.TYPE, *kind.ALSO)]
