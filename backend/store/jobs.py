"""Work that is due later, in sorted sets. A job that is taken but never finished comes due again."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, get_args

Kind = Literal[
    "reveal",
    "answer",
    "prelabel",
    "reconcile",
    "prepare",
    "round",
    "operation",
    "doctor",
    "probe",
    "notify",
    "deliver",
]

_LEASE = 15.0
_PULSE = "bp:{jobs}:pulse"
_DUE = """
local due = {}
for i, name in ipairs(KEYS) do
  due[i] = #redis.call('ZRANGEBYSCORE', name, '-inf', ARGV[1], 'LIMIT', 0, 1)
end
return due
"""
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
    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._due = redis.register_script(_DUE)
        self._take = redis.register_script(_TAKE)
        self._finish = redis.register_script(_FINISH)

    def schedule(self, kind: Kind, uid: str, tasks: Iterable[str] = ("",), delay: float = 0) -> None:
        """Never puts off a job that is due sooner, so a stream of requests is a debounce."""
        if due := {f"{uid}/{task}": time.time() + delay for task in tasks}:
            self._redis.zadd(_key(kind), due, lt=True)

    def due(self) -> list[Kind]:
        """The kinds that have work now."""
        kinds = get_args(Kind)
        return [
            kind
            for kind, due in zip(kinds, self._due([*map(_key, kinds)], [time.time()]), strict=True)
            if due
        ]

    def take(self, kind: Kind, count: int) -> list[Job]:
        now = time.time()
        names: Any = self._take([_key(kind)], [now, now + _LEASE, count])
        parts = (name.decode().partition("/") for name in names)
        return [Job(kind, uid, task, now + _LEASE) for uid, _, task in parts]

    def finish(self, job: Job, again_in: float | None = None) -> None:
        again = [] if again_in is None else [time.time() + again_in]
        self._finish([_key(job.kind)], [f"{job.uid}/{job.task}", job.lease, *again])

    def waiting(self, kind: Kind, uid: str) -> list[str]:
        """The study's tasks that have a job of this kind."""
        found = self._redis.zscan_iter(_key(kind), match=f"{uid}/*", count=1000)
        return [name.decode().partition("/")[2] for name, _ in found]

    def pending(self, kind: Kind, uid: str, tasks: Sequence[str]) -> list[str]:
        """Those of `tasks` whose job has not finished."""
        scores = self._redis.zmscore(_key(kind), [f"{uid}/{task}" for task in tasks]) if tasks else []
        return [task for task, score in zip(tasks, scores, strict=True) if score is not None]

    def cancel(self, kind: Kind, uid: str, tasks: Sequence[str]) -> None:
        if tasks:
            self._redis.zrem(_key(kind), *(f"{uid}/{task}" for task in tasks))

    def pulse(self) -> None:
        self._redis.set(_PULSE, 1, ex=10)

    def worker_runs(self) -> bool:
        return bool(self._redis.exists(_PULSE))


def _key(kind: Kind) -> str:
    return f"bp:{{jobs}}:{kind}"
