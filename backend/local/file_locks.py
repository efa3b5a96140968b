"""File locks that last until every process that inherited them has closed them, or died.

`filelock` has no shared lock that outlives a fork, and none that can be handed to another program.
"""

import fcntl
from pathlib import Path
from typing import IO


def open_lock(path: Path) -> IO[bytes]:
    """Closing the file lets go of the lock."""
    return path.open("ab")


def share(file: IO[bytes]) -> None:
    """Waits for an owner to let go."""
    fcntl.flock(file, fcntl.LOCK_SH)


def own(file: IO[bytes]) -> None:
    fcntl.flock(file, fcntl.LOCK_EX)


def try_to_own(file: IO[bytes]) -> bool:
    return _try(file, fcntl.LOCK_EX)


def is_owned(path: Path) -> bool:
    return not _is_free(path, fcntl.LOCK_SH)


def is_shared(path: Path) -> bool:
    return not _is_free(path, fcntl.LOCK_EX) and not is_owned(path)


def _is_free(path: Path, how: int) -> bool:
    with open_lock(path) as file:
        free = _try(file, how)
        # Closing would not be enough if another thread had forked meanwhile.
        fcntl.flock(file, fcntl.LOCK_UN)
        return free


def _try(file: IO[bytes], how: int) -> bool:
    try:
        fcntl.flock(file, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
