"""A folder of Redis data: its address, its locks, and whether a Redis has it open."""

import os
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import redis

from backend.local.file_locks import is_owned
from backend.local.processes import LOOPBACK, Process, free_port
from backend.store.connection import open_redis
lazy from backend.local.programs import redis_program


class RedisFolder:
    """Servers share `users_lock`. The keeper owns `keeper_lock`, and Redis itself `redis_lock`."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.log = self.path / "redis.log"
        self.users_lock = self.path / "users.lock"
        self.keeper_lock = self.path / "keeper.lock"
        self.redis_lock = self.path / "redis.lock"
        self._url = self.path / "url"

    @property
    def url(self) -> str:
        return self._url.read_text().strip() if self._url.exists() else ""

    def choose_address(self) -> None:
        """The last one, unless another program has taken its port."""
        last, draft = urlsplit(self.url), self._url.with_suffix(".new")
        draft.write_text(_address(free_port(last.port or 0), last.password or secrets.token_hex(16)))
        draft.replace(self._url)

    def is_open(self) -> bool:
        """True also of a Redis that is stalled, or still loading."""
        return is_owned(self.redis_lock) or self._is_open_without_lock()

    def _is_open_without_lock(self) -> bool:
        """Release 0.1 gave its Redis no lock."""
        try:
            return bool(self.url) and _ping(self.url)
        except redis.BusyLoadingError:
            return True
        except redis.TimeoutError:
            # The silence could also be that of another program, which has taken the port.
            return self._last_process_lives()
        except redis.RedisError:
            return False

    def _last_process_lives(self) -> bool:
        try:
            os.kill(int(re.findall(rb"(?m)^(\d+):M ", self.log.read_bytes())[-1]), 0)
        except OSError, IndexError:
            return False
        return True


def start_redis(
    folder: Path, port: int, password: str, more: str = "", inherited: Sequence[int] = ()
) -> tuple[str, Process]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The password goes in a file because any user can read a command line.
    # An exposure has to be on disk before the answer leaves, hence a sync on every write.
    config = folder / "redis.conf"
    config.write_text(
        f'bind {LOOPBACK}\nport {port}\nrequirepass {password}\nsave ""\n'
        "appendonly yes\nappendfsync always\nmaxmemory-policy noeviction\n" + more
    )
    url, command = _address(port, password), [redis_program(), str(config)]
    process = Process("Redis", command, folder / "redis.log", cwd=folder, inherited=inherited)
    return url, process.wait_until(lambda: pings(url))


def pings(url: str) -> bool:
    try:
        return _ping(url)
    except redis.RedisError:
        return False


def _ping(url: str) -> bool:
    with open_redis(url) as client:
        return bool(client.ping())


def _address(port: int, password: str) -> str:
    return f"redis://:{password}@{LOOPBACK}:{port}/0"
