"""One file per kind of control: how it is read from a config, asked, checked, compared and put in words.

To add a kind, write its file and name it in `AnyControl`.
"""

from typing import get_args

from blind_policy.controls.base import Control
from blind_policy.controls.boxes import Boxes
from blind_policy.controls.choices import Choices
from blind_policy.controls.number import Number
from blind_policy.controls.other import Other
from blind_policy.controls.pairwise import Pairwise
from blind_policy.controls.rating import Rating
from blind_policy.controls.spans import Spans
from blind_policy.controls.taxonomy import Taxonomy
from blind_policy.controls.text_area import TextArea

AnyControl = Choices | Taxonomy | Rating | Number | Spans | Boxes | TextArea | Pairwise | Other

KINDS: dict[str, type[Control]] = {kind.TYPE: kind for kind in get_args(AnyControl) if kind is not Other}
"""By the tag's name in lower case, which is also the `type` of its results."""
