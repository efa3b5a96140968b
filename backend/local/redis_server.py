"""The append-only Redis that `serve` runs when REDIS_URL is not set: one for each data folder."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

lazy from filelock import FileLock

from backend.clock import comes_true
from backend.environment import Environment
from backend.local.file_locks import is_owned, is_shared, open_lock, share
from backend.local.redis_folder import RedisFolder, pings, start_redis
from blind_policy.errors import UserError
lazy from backend.local.programs import redis_program

__all__ = ["own_redis", "redis_url", "start_redis"]

log = logging.getLogger(__name__)

_START_SECONDS = 300
_STOP_SECONDS = 30
_RESTART_SECONDS = 5
_KEEPERS = 3

_until_exit = ExitStack()


def redis_url(environment: Environment, start: bool = False) -> str:
    """With `start`, a Redis of our own is kept running for as long as this process or its forks live."""
    if given := environment.get("REDIS_URL"):
        return given
    folder = RedisFolder(environment.home / "redis")
    if start:
        return _until_exit.enter_context(own_redis(folder.path))
    if not (folder.url and (is_shared(folder.users_lock) or folder.is_open())):
        raise UserError("No Redis is running; start `blind-policy serve` first, or set REDIS_URL.")
    if not comes_true(lambda: pings(folder.url), _RESTART_SECONDS):
        raise _silent(folder)
    return folder.url


@contextmanager
def own_redis(path: Path) -> Iterator[str]:
    """Redis keeps its address meanwhile. Afterwards it has stopped, unless another process still uses it."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = RedisFolder(path)
    # Installed here, because the keeper has no terminal on which to show progress or a failure.
    redis_program()
    with ExitStack() as using:
        # A fork shares the lock, so gunicorn's workers, which leave through here too, do not stop Redis.
        using.callback(_await_stop, folder)
        users = using.enter_context(open_lock(folder.users_lock))
        with FileLock(path / "start.lock"):
            alone = not is_shared(folder.users_lock)
            share(users)
            if alone and not is_owned(folder.keeper_lock) and not folder.is_open():
                folder.choose_address()
        _await_start(folder)
        using.callback((left := threading.Event()).set)
        threading.Thread(target=_watch_keeper, args=[folder, left], name="keeper", daemon=True).start()
        yield folder.url


def _await_start(folder: RedisFolder) -> None:
    keepers, began, said = 0, time.monotonic(), False
    while True:
        if not is_owned(folder.keeper_lock):
            # A keeper ends when its Redis cannot start.
            if keepers == _KEEPERS:
                raise UserError(f"Redis cannot start; see {folder.log}.")
            _start_keeper(folder)
            keepers += 1
        if pings(folder.url):
            return
        if time.monotonic() > began + _START_SECONDS:
            raise _silent(folder)
        if time.monotonic() > began + _RESTART_SECONDS and not said:
            log.warning("Waiting for the Redis of %s to answer.", folder.path)
            said = True
        time.sleep(0.05)


def _watch_keeper(folder: RedisFolder, left: threading.Event) -> None:
    while not left.wait(1):
        with suppress(OSError):
            if not is_owned(folder.keeper_lock):
                _start_keeper(folder)


def _await_stop(folder: RedisFolder) -> None:
    def settled() -> bool:
        return is_shared(folder.users_lock) or not is_owned(folder.keeper_lock)

    with suppress(OSError):
        # A keeper that was killed has left its Redis running.
        if comes_true(settled, _STOP_SECONDS) and not is_shared(folder.users_lock) and folder.is_open():
            _start_keeper(folder)
            comes_true(settled, _STOP_SECONDS)


def _start_keeper(folder: RedisFolder) -> None:
    with folder.log.open("ab") as output:
        subprocess.run(
            [sys.executable, "-m", "backend.local.keeper", folder.path],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            # A checkout need not be installed.
            cwd=Path(__file__).parents[2],
            start_new_session=True,
        )


def _silent(folder: RedisFolder) -> UserError:
    return UserError(f"The Redis of {folder.path} does not answer; see {folder.log}.")
