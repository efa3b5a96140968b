"""A thread pool in which a waiting annotator goes ahead of batches, and equal work is done once."""

import itertools
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from enum import IntEnum
from queue import PriorityQueue


class Urgency(IntEnum):
    ANNOTATOR = 0
    LABELLED = 1
    AHEAD = 2
    BATCH = 3


class Pool:
    """Work gives the reason why it failed, or nothing."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._threads = 0
        self._queue: PriorityQueue[tuple[Urgency, int, Hashable]] = PriorityQueue()
        self._order = itertools.count()
        self._lock = threading.Lock()
        self._work: dict[Hashable, tuple[Callable[[], str], Future[str], Urgency]] = {}

    def __contains__(self, name: Hashable) -> bool:
        return name in self._work

    def __len__(self) -> int:
        return len(self._work)

    def submit(self, name: Hashable, work: Callable[[], str], urgency: Urgency) -> Future[str]:
        with self._lock:
            _, future, queued_as = self._work.get(name) or (work, Future(), None)
            if queued_as is None or urgency < queued_as:
                self._work[name] = (work, future, urgency)
                self._queue.put((urgency, next(self._order), name))
            if self._threads < min(self._size, len(self._work)):
                self._threads += 1
                threading.Thread(target=self._run, name="answers", daemon=True).start()
            return future

    def _run(self) -> None:
        while True:
            *_, name = self._queue.get()
            with self._lock:
                # Work that became more urgent is in the queue twice.
                if name not in self._work or self._work[name][1].running():
                    continue
                work, future, _ = self._work[name]
                future.set_running_or_notify_cancel()
            error, outcome = None, ""
            try:
                outcome = work()
            except Exception as raised:
                error = raised
            with self._lock:
                del self._work[name]
            if error:
                future.set_exception(error)
            else:
                future.set_result(outcome)
