"""How many calls a model server gets at once: half as many after a 429, then slowly more."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Throttle:
    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = float(most)
        self._running = 0
        self._cuts = 0
        self._changed = threading.Condition()

    @contextmanager
    def slot(self) -> Iterator[Callable[[], None]]:
        """Gives the function to call on a 429. Calls that were under way together halve the limit once."""
        with self._changed:
            self._changed.wait_for(lambda: self._running < int(self._limit))
            self._running += 1
            cuts = self._cuts

        def slow_down() -> None:
            with self._changed:
                if cuts == self._cuts:
                    self._limit, self._cuts = max(1.0, min(self._limit, self._running) / 2), cuts + 1

        try:
            yield slow_down
        finally:
            with self._changed:
                self._running -= 1
                if cuts == self._cuts:
                    self._limit = min(self._most, self._limit + 1 / self._limit)
                self._changed.notify(2)
