"""Lets work that has lost its claim be stopped at its next write, to Redis or to Label Studio."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Threads share the store and the client, and each holds claims of its own.
_checks: ContextVar[tuple[Callable[[], None], ...]] = ContextVar("checks", default=())


def before_write() -> None:
    """Raises if the calling thread may no longer write."""
    for check in _checks.get():
        check()


@contextmanager
def guarded_by(check: Callable[[], None]) -> Iterator[None]:
    token = _checks.set((*_checks.get(), check))
    try:
        yield
    finally:
        _checks.reset(token)
