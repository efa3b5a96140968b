"""The process that keeps a folder's Redis running for as long as any server uses it, and no longer."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from redis import RedisError

from backend.clock import comes_true
from backend.local.file_locks import is_owned, open_lock, own, try_to_own
from backend.local.processes import Process
from backend.local.redis_folder import RedisFolder, start_redis
from backend.store.connection import open_redis
from blind_policy.errors import UserError

_TICK = 0.1


def main(folder: RedisFolder) -> None:
    with open_lock(folder.users_lock) as users, open_lock(folder.keeper_lock) as keeper:
        # Whoever looks for a keeper has the lock for an instant.
        if not comes_true(lambda: try_to_own(keeper), 0.5):
            return
        # gunicorn takes every child that ends for one of its workers, so the keeper is nobody's child.
        if os.fork():
            os._exit(0)
        _keep(folder, users)


def _keep(folder: RedisFolder, users: IO[bytes]) -> None:
    process = None
    try:
        # Owning this lock means that the last user has gone, and makes the next wait until Redis has.
        while not try_to_own(users):
            if not folder.is_open():
                if process:
                    process.stop()
                process = _start(folder)
            time.sleep(_TICK)
    finally:
        if process:
            process.stop()
    if folder.is_open():
        _stop_adopted(folder)


def _start(folder: RedisFolder) -> Process:
    address = urlsplit(folder.url)
    # Redis inherits the lock, so the folder stays taken even if the keeper is killed.
    with open_lock(folder.redis_lock) as lock:
        own(lock)
        return start_redis(folder.path, address.port or 0, address.password or "", "", [lock.fileno()])[1]


def _stop_adopted(folder: RedisFolder) -> None:
    """For a Redis that another process started: a keeper that was killed, or a server of release 0.1."""
    with suppress(RedisError), open_redis(folder.url) as redis:
        # A server of release 0.1 takes no lock, and shows only as a client.
        if is_owned(folder.redis_lock) or redis.info("clients")["connected_clients"] == 1:
            redis.shutdown()
            comes_true(lambda: not folder.is_open(), 10)


if __name__ == "__main__":
    try:
        main(RedisFolder(Path(sys.argv[1])))
    except UserError as error:
        sys.exit(str(error))
