"""Finds the twins in a Label Studio export. It has no label config, so they are the tasks with equal data."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator

from backend.datasets.plain.counts import Pattern
from blind_policy.content import Data, as_text, own_data

_MOST_PARTS = 8


def is_blank(data: Data) -> bool:
    """Data that was left out or blanked for publishing makes no twins."""
    return not any(as_text(value).strip() for value in own_data(data).values())


class TwinFinder:
    """A first pass over the file lists a hash of each task's data. A second gathers the repeated ones."""

    def __init__(self) -> None:
        self.hashes = array("q")
        self.repeated: dict[int, int] = {}
        self.found = 0
        self._gathering: defaultdict[int, list[Pattern]] = defaultdict(list)
        self._whole: list[list[Pattern]] = []

    def end_pass(self, at_once: int) -> bool:
        """Whether the pass met repeats that it did not know to gather."""
        known, self.repeated = self.repeated, {}
        # In parts, since one set of a million hashes would double the memory that a report takes.
        parts = min(len(self.hashes) // at_once + 1, _MOST_PARTS)
        for part in range(parts):
            hashes = self.hashes if parts == 1 else [h for h in self.hashes if h % parts == part]
            if len(set(hashes)) < len(hashes):
                self.repeated |= {digest: n for digest, n in Counter(hashes).items() if n > 1}
        return self.repeated != known

    def start_over(self) -> None:
        self.hashes, self.found = array("q"), 0
        self._gathering.clear()

    def gather(self, digest: int, pattern: Pattern) -> None:
        self.found += 1
        group = self._gathering[digest]
        group.append(pattern)
        if len(group) == self.repeated[digest]:
            self._whole.append(self._gathering.pop(digest))

    def whole_groups(self) -> Iterator[list[Pattern]]:
        """Each is given once."""
        while self._whole:
            yield self._whole.pop()
