"""Locks that outlive their process by seconds only, however long the work under them takes."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from redis.exceptions import LockNotOwnedError
from redis.lock import Lock

from backend.store.connection import UNAVAILABLE
from backend.write_guard import guarded_by
from blind_policy.errors import UserError


class ClaimLost(UserError):
    def __init__(self) -> None:
        super().__init__(
            "Stopped before writing, because contact with Redis was lost and another process may have taken "
            "this work over; try again."
        )


class _Claim:
    def __init__(self, lock: Lock, lifetime: float) -> None:
        self.lock, self._lifetime = lock, lifetime
        self._lost = False
        self._confirmed = _clocks()

    def acquire(self) -> None:
        while not self.lock.acquire(blocking=False):
            time.sleep(0.05)
            self._confirmed = _clocks()

    def renew(self) -> bool:
        asked = _clocks()
        try:
            self.lock.reacquire()
        except LockNotOwnedError:
            # For good, even if the lock is free: another process may have come and gone.
            self._lost = True
            return False
        except UNAVAILABLE:
            return False
        self._confirmed = asked
        return True

    def require(self) -> None:
        """Half of the lifetime must be left for the write that follows. Asks Redis only when in doubt."""
        age = max(now - then for now, then in zip(_clocks(), self._confirmed, strict=True))
        if self._lost or (age > self._lifetime / 2 and not self.renew()):
            raise ClaimLost


class Claims:
    def __init__(self, redis: Any, lifetime: float) -> None:
        self._redis, self._lifetime = redis, lifetime
        self._held: set[_Claim] = set()
        self._renewing = threading.Lock()

    @contextmanager
    def hold(self, name: str, guards_writes: bool = True) -> Iterator[None]:
        """Waits for the claim. If it is lost, this thread's next write raises ClaimLost.

        A claim that only saves doing work twice need not guard writes.
        """
        lock = self._redis.lock(f"bp:claim:{name}", timeout=self._lifetime, thread_local=False)
        (claim := _Claim(lock, self._lifetime)).acquire()
        self._held.add(claim)
        if self._renewing.acquire(blocking=False):
            threading.Thread(target=self._renew, name="claims", daemon=True).start()
        try:
            with guarded_by(claim.require) if guards_writes else nullcontext():
                yield
        finally:
            self._held.discard(claim)
            with suppress(*UNAVAILABLE):
                claim.lock.release()

    def is_held(self, name: str) -> bool:
        return bool(self._redis.exists(f"bp:claim:{name}"))

    def _renew(self) -> None:
        while True:
            time.sleep(self._lifetime / 3)
            for claim in self._held.copy():
                claim.renew()


def _clocks() -> tuple[float, float]:
    """The first stands still while the machine sleeps, and the second can be set back."""
    return time.monotonic(), time.time()
