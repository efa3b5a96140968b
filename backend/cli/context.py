"""What commands share: their services, a question, a progress line, and a file that is written whole."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, TYPE_CHECKING

from blind_policy.errors import UserError

if TYPE_CHECKING:
    from backend.services import Services


@contextmanager
def open_services() -> Iterator["Services"]:
    # Imported late, because reading a file needs none of this.
    from backend.environment import Environment
    from backend.local.redis_server import redis_url
    from backend.services import Services
    from backend.store import UNAVAILABLE

    environment = Environment()
    try:
        yield Services(environment, redis_url(environment))
    except UNAVAILABLE as error:
        raise UserError(f"Cannot use Redis ({str(error).rstrip('.')}); check REDIS_URL.") from None


def confirm(plan: object, assumed: bool) -> None:
    """Prints what is about to happen, and asks only a person at a terminal."""
    print(plan, flush=True)
    if sys.stdin.isatty() and not assumed:
        print("Go on? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise UserError("Nothing was done.")


class ProgressLine:
    """Rewritten in place on a terminal. A log gets a line every few seconds, and none for quick work."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._every = 0.1 if self._terminal else 5.0
        self._shown_at = time.monotonic() - self._terminal

    def __call__(self, what: str, done: int, total: int) -> None:
        if time.monotonic() >= self._shown_at + self._every or (self._terminal and done == total):
            self._shown_at = time.monotonic()
            end = "\r" if self._terminal and done < total else "\n"
            print(f"{what}: {done:,} of {total:,}", end=end, file=sys.stderr, flush=True)


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """An earlier file stays until the new one is whole. Only its owner can read it."""
    try:
        if str(path) == "-" or (path.exists() and not path.is_file()):
            with os.fdopen(os.dup(1), "wb") if str(path) == "-" else path.open("wb") as stream:
                yield stream
            return
        with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
            try:
                yield file.file
                file.close()
                Path(file.name).replace(path)
            finally:
                Path(file.name).unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
