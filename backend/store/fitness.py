"""Whether a Redis is new enough, lets us do all that we need, and keeps what it is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from redis import AuthenticationError, RedisError, ResponseError
from redis.exceptions import MovedError

from backend.store.connection import REPLICA_MILLISECONDS, UNAVAILABLE, primaries, replica_count
from backend.store.failures import Unconfirmed, absence, cause_of, denial, denied_command, unknown_command
from blind_policy.errors import UserError

OLDEST = 6, 2
CHECKS = frozendict(
    redis_version="Redis is {}.{} or later".format(*OLDEST),
    redis_permissions="Redis lets us run every command that we need",
    redis_writes="Redis takes writes, and a replica, if there is any, confirms them",
    redis_persistence="Redis keeps an append-only file",
    redis_sync="Redis syncs each write to disk",
    redis_eviction="Redis evicts nothing",
)
# Every command that the store sends, or calls in a script. Redis checks permission first, so each is tried on
# the string K, for which most are of the wrong type and do nothing.
_TRIALS = (
    "SET K 0 PX 9000, GET K, INCRBY K 0, EXISTS K, TTL K, EXPIRE K 9, PEXPIRE K 9000, RENAME K K, "
    "HGET K f, HMGET K f, HGETALL K, HVALS K, HLEN K, HEXISTS K f, HSCAN K 0, HSET K f 0, HSETNX K f 0, "
    "HINCRBY K f 0, HDEL K f, ZADD K 0 m, ZREM K m, ZSCORE K m, ZMSCORE K m, ZSCAN K 0, ZRANGEBYSCORE K 0 0, "
    "ZREVRANGE K 0 0, ZREMRANGEBYRANK K 0 0, XADD K * f 0, XDEL K 0-0, XLEN K, XRANGE K - +, XACK K g 0-0, "
    "XGROUP CREATE K g 0, XREADGROUP GROUP g c STREAMS K >, XAUTOCLAIM K g c 0 0-0, XPENDING K g, "
    "EVAL return 1 K, EVALSHA 0 1 K, SCRIPT LOAD return, DEL K, UNLINK K"
)
COMMANDS = _TRIALS.split(", ")


class Fault(NamedTuple):
    """One that is `fatal` makes every study fail, and will not pass by itself."""

    check: str
    problem: str
    fix: str
    fatal: bool = False

    def __str__(self) -> str:
        return f"{self.problem}; {self.fix}."


class Fitness(NamedTuple):
    """A check that could not be made is in neither list."""

    faults: list[Fault]
    passed: list[str]


def examine(redis: Any) -> Fitness:
    try:
        # In a cluster, each primary is tried on a key that it holds.
        keys = {primaries(redis, key)[0]: key for key in (f"bp:{{check{n}}}" for n in range(256))}
        outcomes = [list(_of_server(server, key)) for server, key in keys.items()]
    except UNAVAILABLE as error:
        check = "redis_permissions" if isinstance(error, AuthenticationError) else "redis_writes"
        return Fitness([Fault(check, *cause_of(error), isinstance(error, AuthenticationError))], [])
    faults = dict.fromkeys(one for own in outcomes for one in own if isinstance(one, Fault))
    return Fitness(list(faults), [check for check in CHECKS if all(check in own for own in outcomes)])


def require_usable(redis: Any) -> list[Fault]:
    """Gives the faults that are not fatal."""
    faults = examine(redis).faults
    for fault in faults:
        if fault.fatal:
            raise UserError(str(fault))
    return faults


@contextmanager
def naming_the_cause(redis: Any) -> Iterator[None]:
    try:
        yield
    except UNAVAILABLE as error:
        # The command that was refused may be one of many, or be missing only because Redis is old.
        if isinstance(error, ResponseError):
            require_usable(redis)
        raise UserError("{}; {}.".format(*cause_of(error))) from None


def is_new_enough(version: str) -> bool:
    return tuple(map(int, version.split(".")[:2])) >= OLDEST


def _of_server(server: Any, key: str) -> Iterator[Fault | str]:
    """Gives a fault for each check that fails, and the name of each that passes."""
    # Only INFO tells a Redis that has no replica from one whose replica is silent, so no write goes without.
    (info,) = server.pipeline(transaction=False).info().execute(raise_on_error=False)
    if isinstance(info, dict):
        if not is_new_enough(version := str(info["redis_version"])):
            fix = "upgrade it to {}.{} or later, or unset REDIS_URL for a Redis of our own".format(*OLDEST)
            yield Fault("redis_version", f"Redis {version} is too old", fix, fatal=True)
            return
        yield "redis_version"
    replicated = isinstance(info, dict) and replica_count(info) > 0
    trial = server.pipeline(transaction=False)
    for command in COMMANDS:
        trial.execute_command(*(key if word == "K" else word for word in command.split()))
    if replicated:
        trial.wait(1, REPLICA_MILLISECONDS)
    replies = trial.execute(raise_on_error=False)
    if refusal := _refusal([info, *replies]):
        yield Fault("redis_permissions", *refusal, fatal=True)
        return
    if isinstance(info, RedisError):
        raise info
    yield "redis_permissions"
    failure = Unconfirmed() if replicated and replies[-1] == 0 else replies[0]
    yield Fault("redis_writes", *cause_of(failure)) if isinstance(failure, RedisError) else "redis_writes"
    yield from _of_settings(server, info)


def _refusal(replies: list[Any]) -> tuple[str, str] | None:
    if denied := [*filter(None, map(denied_command, replies))]:
        return denial(denied)
    if unknown := [*filter(None, map(unknown_command, replies))]:
        return absence(unknown)
    for reply in replies:
        if isinstance(reply, MovedError) or getattr(reply, "status_code", None) == "NOPERM":
            return cause_of(reply)
    return None


def _of_settings(server: Any, info: dict[str, Any]) -> Iterator[Fault | str]:
    if info.get("maxmemory_policy", "noeviction") == "noeviction":
        yield "redis_eviction"
    else:
        problem = "Redis may evict keys when it is full, which would lose studies"
        yield Fault("redis_eviction", problem, "set `maxmemory-policy noeviction` in Redis")
    if not info.get("aof_enabled"):
        problem = "Redis keeps no append-only file, so a crash would lose pins and first labels"
        yield Fault("redis_persistence", problem, "set `appendonly yes` and `appendfsync always` in Redis")
        return
    yield "redis_persistence"
    try:
        settings = server.config_get("*appendfsync*")
    except ResponseError:
        # Hosted servers withhold CONFIG, and nothing else shows these settings.
        return
    for name, safe in (("appendfsync", "always"), ("no-appendfsync-on-rewrite", "no")):
        if name not in settings:
            return
        if settings[name] != safe:
            problem = f"Redis has `{name} {settings[name]}`, so a power cut would lose the latest exposures"
            yield Fault("redis_sync", problem, f"set `{name} {safe}` in Redis")
            return
    yield "redis_sync"
