"""Work that is due later, in sorted sets. A job that is taken but never finished comes due again."""

import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import compress
from typing import Any, Literal, NamedTuple, get_args

from backend.store.connection import UNAVAILABLE
from backend.tuning import Tuning
from blind_policy.study import SECOND

JobType = Literal[
    "reveal",
    "answer",
    "prelabel",
    "explain",
    "reconcile",
    "prepare",
    "round",
    "operation",
    "doctor",
    "probe",
    "notify",
    "deliver",
]

_PULSE = "bp:{jobs}:pulse"
_DUE = """
local due = {}
for i, name in ipairs(KEYS) do
  due[i] = #redis.call('ZRANGEBYSCORE', name, '-inf', ARGV[1], 'LIMIT', 0, 1)
end
return due
"""
# A job that runs stays in the first key, due when its lease ends. The second names its lease, and the third
# says for when it has been asked for again.
_SCHEDULE = """
for i = 2, #ARGV do
  local runs = redis.call('HEXISTS', KEYS[2], ARGV[i]) == 1 and redis.call('ZSCORE', KEYS[1], ARGV[i])
  redis.call('ZADD', runs and KEYS[3] or KEYS[1], 'LT', ARGV[1], ARGV[i])
end
"""
_TAKE = """
local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, ARGV[3])
for _, job in ipairs(due) do
  redis.call('ZADD', KEYS[1], ARGV[2], job)
  redis.call('HSET', KEYS[2], job, ARGV[4])
  redis.call('ZREM', KEYS[3], job)
end
return due
"""
_RENEW = """
for i = 2, #ARGV, 2 do
  if redis.call('HGET', KEYS[2], ARGV[i]) == ARGV[i + 1] then
    redis.call('ZADD', KEYS[1], 'XX', ARGV[1], ARGV[i])
  end
end
"""
_FINISH = """
if redis.call('HGET', KEYS[2], ARGV[1]) ~= ARGV[2] then return end
local asked = redis.call('ZSCORE', KEYS[3], ARGV[1])
redis.call('ZREM', KEYS[1], ARGV[1])
redis.call('HDEL', KEYS[2], ARGV[1])
redis.call('ZREM', KEYS[3], ARGV[1])
if asked then redis.call('ZADD', KEYS[1], asked, ARGV[1]) end
if ARGV[3] then redis.call('ZADD', KEYS[1], 'LT', ARGV[3], ARGV[1]) end
"""
_CANCEL = """
for _, job in ipairs(ARGV) do
  redis.call('ZREM', KEYS[1], job)
  redis.call('HDEL', KEYS[2], job)
  redis.call('ZREM', KEYS[3], job)
end
"""


class Job(NamedTuple):
    """`task` is empty in a job for a whole study."""

    kind: JobType
    uid: str
    task: str
    lease: str

    @property
    def name(self) -> str:
        return f"{self.uid}/{self.task}"


class Jobs:
    def __init__(self, redis: Any, clock: Callable[[], int], tuning: Tuning) -> None:
        self._redis, self._tuning = redis, tuning
        self._seconds: Callable[[], float] = lambda: clock() / SECOND
        self._due = redis.register_script(_DUE)
        self._schedule = redis.register_script(_SCHEDULE)
        self._take = redis.register_script(_TAKE)
        self._renew = redis.register_script(_RENEW)
        self._finish = redis.register_script(_FINISH)
        self._cancel = redis.register_script(_CANCEL)
        self._running: dict[tuple[JobType, str], Job] = {}
        self._changing = threading.Lock()
        self._renewing = threading.Lock()

    def schedule(self, kind: JobType, uid: str, tasks: Iterable[str] = ("",), delay: float = 0) -> None:
        """Never puts off a job that is due sooner, so a stream of requests is a debounce.

        A job that is running now runs once more, after it has finished.
        """
        if names := [f"{uid}/{task}" for task in tasks]:
            self._schedule(_keys(kind), [self._seconds() + delay, *names])

    def due(self) -> list[JobType]:
        """The kinds that have work now."""
        kinds = get_args(JobType)
        return [*compress(kinds, self._due([*map(_key, kinds)], [self._seconds()]))]

    def take(self, kind: JobType, count: int) -> list[Job]:
        """Their leases are renewed until the jobs finish, fail or are cancelled, or this process dies."""
        now, lease = self._seconds(), secrets.token_hex(8)
        names: Any = self._take(_keys(kind), [now, now + self._tuning.lease, count, lease])
        parts = (name.decode().partition("/") for name in names)
        jobs = [Job(kind, uid, task, lease) for uid, _, task in parts]
        with self._changing:
            self._running.update({(kind, job.name): job for job in jobs})
        if self._renewing.acquire(blocking=False):
            threading.Thread(target=self._renew_leases, name="leases", daemon=True).start()
        return jobs

    def finish(self, job: Job, again_in: float | None = None) -> None:
        self._let_go([job])
        again = [] if again_in is None else [self._seconds() + again_in]
        self._finish(_keys(job.kind), [job.name, job.lease, *again])

    @contextmanager
    def retried_on_failure(self, jobs: Sequence[Job]) -> Iterator[None]:
        """If the block raises, those of `jobs` that have not finished come due again after a pause."""
        try:
            yield
        except BaseException:
            self._let_go(jobs)
            # Without Redis their leases run out, which comes to the same.
            with suppress(*UNAVAILABLE):
                for job in jobs:
                    self.finish(job, self._tuning.job_retry)
            raise

    def waiting(self, kind: JobType, uid: str) -> list[str]:
        """The study's tasks that have a job of this kind."""
        found = self._redis.zscan_iter(_key(kind), match=f"{uid}/*", count=1000)
        return [name.decode().partition("/")[2] for name, _ in found]

    def pending(self, kind: JobType, uid: str, tasks: Sequence[str]) -> list[str]:
        """Those of `tasks` whose job has not finished."""
        scores = self._redis.zmscore(_key(kind), [f"{uid}/{task}" for task in tasks]) if tasks else []
        return [task for task, score in zip(tasks, scores, strict=True) if score is not None]

    def cancel(self, kind: JobType, uid: str, tasks: Sequence[str]) -> None:
        if names := [f"{uid}/{task}" for task in tasks]:
            with self._changing:
                for name in names:
                    self._running.pop((kind, name), None)
            self._cancel(_keys(kind), names)

    def pulse(self) -> None:
        self._redis.set(_PULSE, 1, ex=10)

    def worker_runs(self) -> bool:
        return bool(self._redis.exists(_PULSE))

    def _let_go(self, jobs: Sequence[Job]) -> None:
        with self._changing:
            for job in jobs:
                if self._running.get((job.kind, job.name)) == job:
                    del self._running[job.kind, job.name]

    def _renew_leases(self) -> None:
        while True:
            time.sleep(self._tuning.lease / 4)
            leases: defaultdict[JobType, list[str]] = defaultdict(list)
            for job in self._running.copy().values():
                leases[job.kind] += job.name, job.lease
            with suppress(*UNAVAILABLE):
                for kind, pairs in leases.items():
                    self._renew(_keys(kind), [self._seconds() + self._tuning.lease, *pairs])


def _key(kind: JobType) -> str:
    return f"bp:{{jobs}}:{kind}"


def _keys(kind: JobType) -> list[str]:
    return [_key(kind), f"{_key(kind)}:leases", f"{_key(kind)}:again"]
