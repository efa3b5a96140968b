"""How well the model finds each class, by the unassisted labels of tasks that were sampled at random."""

from collections import Counter

from msgspec import Struct

from blind_policy.cells import Cells, ClassCell
from blind_policy.estimates import Interval, Share, wilson


class ClassFigures(Struct):
    """People gave the class to `n` tasks. `precision` is None if the model gave it to none."""

    n: int
    recall: Interval
    precision: Interval | None


def classes_of(cells: Cells, version: str) -> dict[str, ClassFigures]:
    counts = Counter({(cell.name, cell.person, cell.model): n for cell, n in cells.of(ClassCell, version)})
    found = {}
    for name in sorted({name for name, person, _ in counts if person}):
        both, missed, wrong = counts[name, True, True], counts[name, True, False], counts[name, False, True]
        worth = cells.worth(version, "class", name, both + missed + wrong)
        recall = wilson(Share(both / (both + missed), (both + missed) * worth))
        precision = wilson(Share(both / (both + wrong), (both + wrong) * worth)) if both + wrong else None
        found[name] = ClassFigures(both + missed, recall, precision)
    return found
