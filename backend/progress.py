"""Tells whoever started a long piece of work how far it has come."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, int, int], None]
"""Told what is being done, how much of it is done, and of how much."""

# One worker runs several operations at once, on the same services, and each has a watcher of its own.
_watcher: ContextVar[Watcher] = ContextVar("watcher", default=lambda *_: None)


def progress(what: str, done: int, total: int) -> None:
    _watcher.get()(what, done, total)


def as_part_of(what: str, before: int, total: int) -> AbstractContextManager[None]:
    """Reports the work inside as a stretch of a larger one, of which so much was done `before`."""
    outer = _watcher.get()
    return watched_by(lambda _, done, __: outer(what, before + done, total))


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
