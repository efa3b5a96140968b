"""Locks that outlive their process by seconds only, however long the work under them takes."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis.lock import Lock

from backend.store.connection import UNAVAILABLE

_LIFETIME = 6


class Claims:
    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._held: set[Lock] = set()
        self._renewing = threading.Lock()

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        """Waits for the claim."""
        lock = self._redis.lock(f"bp:claim:{name}", timeout=_LIFETIME, sleep=0.05, thread_local=False)
        lock.acquire()
        self._held.add(lock)
        if self._renewing.acquire(blocking=False):
            threading.Thread(target=self._renew, name="claims", daemon=True).start()
        try:
            yield
        finally:
            self._held.discard(lock)
            with suppress(*UNAVAILABLE):
                lock.release()

    def is_held(self, name: str) -> bool:
        return bool(self._redis.exists(f"bp:claim:{name}"))

    def _renew(self) -> None:
        while True:
            time.sleep(_LIFETIME / 3)
            for lock in self._held.copy():
                with suppress(*UNAVAILABLE):
                    lock.reacquire()
