"""Says why a call to Redis failed.

Redis's own message can quote a command's arguments, and with them a withheld answer or a password. So nothing
is taken from it but the name of a command.
"""

import re

import redis
from redis.exceptions import ClusterError, MovedError, RedisClusterException
from redis.sentinel import MasterNotFoundError

_NOT_ALLOWED = re.compile(r"no permissions to run the '([\w|-]+)' command")
_UNKNOWN = re.compile(r"unknown command [`']([\w-]+)[`']")


class Unconfirmed(redis.RedisError):
    """Redis has replicas, and none of them said in time that it has a write."""


_BY_TYPE = (
    (Unconfirmed, "Redis has replicas, but none confirms its writes", "restart the replicas, or detach them"),
    (redis.AuthenticationError, "Redis rejects the login", "correct the user and password in REDIS_URL"),
    (redis.BusyLoadingError, "Redis is still loading its data", "wait until it has"),
    (redis.ReadOnlyError, "Redis is a read-only replica", "give REDIS_URL the primary's address"),
    (redis.OutOfMemoryError, "Redis is out of memory", "raise its maxmemory"),
    (MasterNotFoundError, "No Sentinel names a primary", "check the hosts, name and passwords in REDIS_URL"),
)
_BY_WORDS = (
    ("MISCONF", "Redis cannot write to its disk", "see its log"),
    ("NOREPLICAS", "Redis has fewer replicas than min-replicas-to-write", "bring the replicas back"),
    ("DB index is out of range", "Redis has no such database", "correct the number that ends REDIS_URL"),
    ("cluster support disabled", "Redis is not a cluster", "take +cluster out of REDIS_URL"),
    ("VERIFY_FAILED", "Redis's certificate is not trusted", "add ?ssl_ca_certs=FILE to REDIS_URL"),
    ("protected mode", "Redis is in protected mode", "give it a password"),
    ("max number of clients", "Redis takes no more clients", "raise its maxclients"),
    ("permissions to access", "Redis's user may not use our keys", "add `~bp:*` to its ACL rules"),
    ("executing the script", "Redis's user lacks a permission", "run `blind-policy doctor`, which names it"),
)


def cause_of(error: BaseException) -> tuple[str, str]:
    """The cause and its fix, each as part of a sentence."""
    # A cluster's client wraps what its nodes said, and words every refusal as "not a cluster".
    wrapped = error.__cause__ or error.__context__
    if isinstance(error, RedisClusterException) and isinstance(
        wrapped, redis.RedisError | RedisClusterException
    ):
        return cause_of(wrapped)
    if command := denied_command(error):
        return denial([command])
    if command := unknown_command(error):
        return absence([command])
    for kind, cause, fix in _BY_TYPE:
        if isinstance(error, kind):
            return cause, fix
    for mark, cause, fix in _BY_WORDS:
        if mark in str(error):
            return cause, fix
    if isinstance(error, MovedError):
        return "Redis is a cluster", "start REDIS_URL with redis+cluster://"
    if isinstance(error, redis.ResponseError) and not isinstance(error, ClusterError):
        return f"Redis refused a command ({error.status_code or 'ERR'})", "see its log"
    return "Redis is unreachable", "check that it runs, and the address in REDIS_URL"


def why_withheld(error: BaseException) -> str:
    return f"{cause_of(error)[0]}, so every suggestion is withheld."


def denied_command(reply: object) -> str | None:
    return _command(_NOT_ALLOWED, reply)


def unknown_command(reply: object) -> str | None:
    return _command(_UNKNOWN, reply)


def _command(pattern: re.Pattern[str], reply: object) -> str | None:
    found = isinstance(reply, redis.ResponseError) and pattern.search(str(reply))
    return found[1].upper() if found else None


def denial(commands: list[str]) -> tuple[str, str]:
    rules = " ".join(f"+{command.lower()}" for command in commands)
    return f"Redis's user may not run {', '.join(commands)}", f"add `{rules}` to its ACL rules"


def absence(commands: list[str]) -> tuple[str, str]:
    return f"Redis does not have {', '.join(commands)}", "use a Redis in which no such command is renamed"
