"""Opens a single Redis, a cluster, or the master that Sentinel names."""

import time
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from redis import Redis, RedisCluster, RedisError, Sentinel
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import RedisClusterException
from redis.retry import Retry

from backend.store.failures import Unconfirmed, cause_of
from blind_policy.errors import UserError

UNAVAILABLE = (RedisError, RedisClusterException)
"""A cluster that is down raises an error of another family."""

# redis-py's defaults would hold a request long past Label Studio's own timeouts.
_OPTIONS: dict[str, Any] = {
    "socket_connect_timeout": 0.5,
    "socket_timeout": 2,
    "retry": Retry(NoBackoff(), 0),
}
# These change the shape of what is sent or returned. Without `protocol`, the client speaks RESP3 if it can.
_RESHAPING = ("decode_responses", "encoding", "encoding_errors", "legacy_responses", "protocol")
REPLICA_MILLISECONDS = 1000


def open_redis(url: str) -> Any:
    scheme, _, rest = url.partition("://")
    scheme, _, layout = scheme.partition("+")
    rest = _without_reshaping(rest)
    try:
        if layout == "sentinel":
            return _tried(_through_sentinel(scheme, rest))
        if layout == "cluster":
            return RedisCluster.from_url(f"{scheme}://{rest}", max_connections=1000, **_OPTIONS)
        if layout:
            raise ValueError
        return _tried(Redis.from_url(f"{scheme}://{rest}", max_connections=10_000, **_OPTIONS))
    except UNAVAILABLE as error:
        raise UserError("{}; {}.".format(*cause_of(error))) from None
    except TypeError:
        # The option is not named, since it could be the end of a password that holds a question mark.
        raise UserError(
            "REDIS_URL has an unknown option after its `?`; those for TLS need rediss://."
        ) from None
    except ValueError:
        raise UserError(
            "REDIS_URL must look like redis://host:6379/0, redis+cluster://host:6379 or "
            "redis+sentinel://host:26379,host:26379/NAME."
        ) from None


def _without_reshaping(address: str) -> str:
    """`protocol=2` stays, since its replies have the usual shape and some proxies need it."""
    address, _, query = address.partition("?")
    kept = [one for one in query.split("&") if one == "protocol=2" or one.partition("=")[0] not in _RESHAPING]
    return f"{address}?{'&'.join(kept)}"


def _tried(redis: Any) -> Any:
    """The client would look at its options only when it first connects."""
    pool = redis.connection_pool
    pool.connection_class(**pool.connection_kwargs)
    return redis


def _through_sentinel(scheme: str, rest: str) -> Any:
    parts = urlsplit(f"//{rest}")
    login, at, hosts = parts.netloc.rpartition("@")
    name, _, database = parts.path.strip("/").partition("/")
    query = dict(parse_qsl(parts.query))
    password = query.pop("sentinel_password", None)
    options = parse_url(f"{scheme}://{login}{at}master/{database}?{urlencode(query)}")  # type: ignore[no-untyped-call]
    tls = {k: v for k, v in options.items() if k.startswith("ssl")} | {"ssl": scheme == "rediss"}
    master = {k: v for k, v in options.items() if k not in ("host", "connection_class")}
    if not name:
        raise ValueError
    addresses = [
        (host.hostname or "", host.port or 26379) for host in (urlsplit(f"//{h}") for h in hosts.split(","))
    ]
    sentinel: Any = Sentinel(addresses, sentinel_kwargs={**_OPTIONS, **tls, "password": password})
    return sentinel.master_for(name, **{**_OPTIONS, **master, **tls, "max_connections": 10_000})


def primaries(redis: Any, key: str | None = None) -> list[Any]:
    """The servers that take writes, or the one that takes those of `key`."""
    if not isinstance(redis, RedisCluster):
        return [redis]
    cluster: Any = redis
    nodes = [cluster.get_node_from_key(key)] if key else cluster.get_primaries()
    return [cluster.get_redis_connection(node) for node in nodes]


def replica_count(info: dict[str, Any]) -> int:
    return int(info.get("connected_slaves", 0))


class Replicas:
    """Replication is asynchronous, so a failover could forget an exposure whose answer had already left."""

    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._known: dict[str, tuple[float, bool]] = {}

    def confirm(self, key: str, writes: int) -> None:
        """Returns once a replica, if there is any, has the first `writes` writes of the hash `key`."""
        until, present = self._known.get(key, (0, False))
        if time.monotonic() > until:
            present = replica_count(primaries(self._redis, key)[0].info("replication")) > 0
            self._known[key] = time.monotonic() + 1, present
        if not present:
            return
        # WAIT covers only its own connection's writes, so it follows one more, which replicates last.
        script = "return redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HINCRBY', KEYS[1], 'writes', 1)"
        together = primaries(self._redis, key)[0].pipeline(transaction=False)
        count, copies = together.eval(script, 1, key).wait(1, REPLICA_MILLISECONDS).execute()
        if not copies or (count or 0) <= writes:
            raise Unconfirmed("no replica confirmed the write")
