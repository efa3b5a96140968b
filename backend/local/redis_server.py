"""The append-only Redis that `serve` runs when REDIS_URL is not set."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from redis import RedisError
lazy from filelock import FileLock

from backend.environment import Environment
from backend.local.processes import LOOPBACK, Process, free_port
from backend.store.connection import open_redis
from blind_policy.errors import UserError
lazy from backend.local.programs import conda_program


def redis_url(environment: Environment, start: bool = False) -> str:
    """With `start`, a Redis of our own is started if need be, and left running for other processes."""
    if given := environment.get("REDIS_URL"):
        return given
    folder = environment.home / "redis"
    url = _find_or_start(folder)[0] if start else _running(folder)
    if url is None:
        raise UserError("No Redis is running; start `blind-policy serve` first, or set REDIS_URL.")
    return url


@contextmanager
def own_redis(folder: Path) -> Iterator[str]:
    """Stops Redis afterwards, unless it was already running."""
    url, process = _find_or_start(folder)
    try:
        yield url
    finally:
        if process:
            process.stop()


def start_redis(folder: Path, port: int, password: str, more: str = "") -> tuple[str, Process]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The password goes in a file because any user can read a command line.
    # An exposure has to be on disk before the answer leaves, hence a sync on every write.
    config = folder / "redis.conf"
    config.write_text(
        f'bind {LOOPBACK}\nport {port}\nrequirepass {password}\nsave ""\n'
        "appendonly yes\nappendfsync always\nmaxmemory-policy noeviction\n" + more
    )
    url = f"redis://:{password}@{LOOPBACK}:{port}/0"
    process = Process("Redis", [conda_program("redis-server"), config], folder / "redis.log", cwd=folder)
    return url, process.wait_until(lambda: _pings(url))


def _find_or_start(folder: Path) -> tuple[str, Process | None]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(folder / "start.lock"):
        if url := _running(folder):
            return url, None
        url, process = start_redis(folder, free_port(), secrets.token_hex(16))
        (folder / "url").write_text(url)
        return url, process


def _running(folder: Path) -> str | None:
    url = (folder / "url").read_text() if (folder / "url").exists() else None
    return url if url and _pings(url) else None


def _pings(url: str) -> bool:
    try:
        with open_redis(url) as redis:
            return bool(redis.ping())
    except RedisError:
        return False
