"""Work that is due later, in sorted sets. A job that is taken but never finished comes due again."""

import time
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from redis import Redis

Kind = Literal["reveal", "answer", "reconcile", "prepare"]

_LEASE = 15.0
_TAKE = """
local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, ARGV[3])
for _, job in ipairs(due) do redis.call('ZADD', KEYS[1], ARGV[2], job) end
return due
"""
# A job that was asked for again while it ran has another score by now, and stays.
_FINISH = """
if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1])) ~= tonumber(ARGV[2]) then return end
if ARGV[3] then redis.call('ZADD', KEYS[1], ARGV[3], ARGV[1]) else redis.call('ZREM', KEYS[1], ARGV[1]) end
"""


class Job(NamedTuple):
    """`task` is empty in a job for a whole study."""

    kind: Kind
    uid: str
    task: str
    lease: float


class Jobs:
    def __init__(self, redis: "Redis") -> None:
        self._redis: Any = redis
        self._take = redis.register_script(_TAKE)
        self._finish = redis.register_script(_FINISH)

    def schedule(self, kind: Kind, uid: str, tasks: Iterable[str] = ("",), delay: float = 0) -> None:
        """Never puts off a job that is due sooner, so a stream of requests is a debounce."""
        if due := {f"{uid}/{task}": time.time() + delay for task in tasks}:
            self._redis.zadd(f"bp:jobs:{kind}", due, lt=True)

    def take(self, kind: Kind, count: int) -> list[Job]:
        now = time.time()
        names: Any = self._take([f"bp:jobs:{kind}"], [now, now + _LEASE, count])
        parts = (name.decode().partition("/") for name in names)
        return [Job(kind, uid, task, now + _LEASE) for uid, _, task in parts]

    def finish(self, job: Job, again_in: float | None = None) -> None:
        again = [] if again_in is None else [time.time() + again_in]
        self._finish([f"bp:jobs:{job.kind}"], [f"{job.uid}/{job.task}", job.lease, *again])

    def waiting(self, kind: Kind, uid: str) -> list[str]:
        """The study's tasks that have a job of this kind."""
        found = self._redis.zscan_iter(f"bp:jobs:{kind}", match=f"{uid}/*", count=1000)
        return [name.decode().partition("/")[2] for name, _ in found]
