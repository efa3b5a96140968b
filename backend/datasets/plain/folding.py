"""Spans, boxes and text seldom repeat, but a report asks only which of a task's results agree on them.

With those answers in place of the values, most tasks of an export share one of a few patterns.
"""

from collections.abc import Mapping
from itertools import combinations_with_replacement

import msgspec
from msgspec import Raw

from backend.datasets.plain.tasks import PlainItem
from blind_policy.controls.base import Control, Rule
from blind_policy.controls.boxes import Boxes
from blind_policy.controls.spans import Spans

_RULE = Rule()
# Their order does not matter. In other kinds, a region that cannot be read disagrees even with its copy.
_COPIES_AGREE = (Spans, Boxes)
_decode = msgspec.json.Decoder().decode


def folded(results: list[list[PlainItem]], free: Mapping[str, Control]) -> list[object]:
    """All that a report can tell of one task's results. `free` are the controls that do not classify."""
    told: list[object] = []
    for name, control in free.items():
        given, rest = [], []
        told.append(name)
        for result in results:
            values, origins, others = [], [], []
            for item in result:
                if item.from_name != name:
                    others.append(item)
                    continue
                values.append(item.value)
                if item.origin not in origins:
                    origins.append(item.origin)
            given.append(values)
            rest.append(others)
            told.append(origins)
        told.append(_agreement(control, given))
        results = rest
    told.append(results)
    return told


def _agreement(control: Control, given: list[list[Raw]]) -> list[bool] | bool:
    """For each pair, or True if all of them agree."""
    if type(control) in _COPIES_AGREE and len({frozenset(map(bytes, values)) for values in given}) == 1:
        return True
    read = [control.read([v for v in map(_decode, values) if isinstance(v, dict)]) for values in given]
    same = [control.same(first, second, _RULE) for first, second in combinations_with_replacement(read, 2)]
    return all(same) or same
