"""The ledger in Redis: one record per task, changed only by compare-and-set."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
from redis import Redis

from backend.store.studies import decode_study, key
from blind_policy.errors import UserError
from blind_policy.ledger import Task
from blind_policy.study import Study

T = TypeVar("T")

_CHUNK = 250
_decode = msgspec.msgpack.Decoder(Task).decode
_encode = msgspec.msgpack.encode


class Totals(NamedTuple):
    """Kept up to date with every write, so that comparing with Label Studio needs no scan."""

    records: int = 0
    blind: int = 0
    tasks: int = 0
    labels: int = 0
    predictions: int = 0


_READ = """
local study = redis.call('HMGET', KEYS[1], 'format', 'state', 'revision',
                         'records', 'blind', 'tasks', 'labels', 'predictions')
local tasks = {}
for i, field in ipairs(ARGV) do tasks[i] = redis.call('HGET', KEYS[2], field) end
return {study, redis.call('HLEN', KEYS[2]), tasks}
"""
# The study's revision is compared too: an exposure decided under the old mode must not be written.
_WRITE = """
if redis.call('HGET', KEYS[1], 'revision') ~= ARGV[1] then return 0 end
for i = 7, #ARGV, 3 do
  if (redis.call('HGET', KEYS[2], ARGV[i]) or '') ~= ARGV[i + 1] then return 0 end
end
for i = 7, #ARGV, 3 do redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 2]) end
for i, total in ipairs({'records', 'blind', 'tasks', 'labels', 'predictions'}) do
  if ARGV[i + 1] ~= '0' then redis.call('HINCRBY', KEYS[1], total, ARGV[i + 1]) end
end
return 1
"""


class View(NamedTuple):
    """A study and some of its tasks at one instant."""

    study: Study
    totals: Totals
    tasks: dict[str, Task]


class Tasks:
    def __init__(self, redis: "Redis") -> None:
        self._redis: Any = redis
        self._read_script = redis.register_script(_READ)
        self._write_script = redis.register_script(_WRITE)

    def read(self, uid: str, keys: Sequence[str] = ()) -> View:
        return self._read(uid, keys)[0]

    def scan(self, uid: str) -> Iterator[Task]:
        self.read(uid)
        # HSCAN may give a field twice.
        given: set[bytes] = set()
        for field, stored in self._redis.hscan_iter(key(uid, "tasks"), count=2000):
            if field not in given:
                given.add(field)
                yield _decode(stored)

    def update(
        self,
        uid: str,
        keys: Sequence[str],
        change: Callable[[Study, Task], T],
        create: Callable[[Study, str], Task] | None = None,
    ) -> dict[str, T]:
        """Lets `change` edit each task in place, and gives what it returned once that is safely stored.

        `change` runs again if another process got in first. Without `create`, unknown keys are passed over.
        """
        keys = list(dict.fromkeys(keys))
        results: dict[str, T] = {}
        for start in range(0, len(keys), _CHUNK):
            while (done := self._attempt(uid, keys[start : start + _CHUNK], change, create)) is None:
                pass
            results.update(done)
        return results

    def _attempt(
        self,
        uid: str,
        keys: Sequence[str],
        change: Callable[[Study, Task], T],
        create: Callable[[Study, str], Task] | None,
    ) -> dict[str, T] | None:
        view, revision, stored = self._read(uid, keys)
        results: dict[str, T] = {}
        writes: list[str | bytes] = []
        moved = [0] * len(Totals._fields)
        for name, old in zip(keys, stored, strict=True):
            task = view.tasks.get(name) or (create(view.study, name) if create else None)
            if task is None:
                continue
            before = _totals(task) if old else Totals()
            results[name] = change(view.study, task)
            if (new := _encode(task)) != old:
                writes += (name, old or b"", new)
                moved = [
                    sum_ + now - then for sum_, now, then in zip(moved, _totals(task), before, strict=True)
                ]
        if writes and not self._write_script(_keys(uid), [revision, *moved, *writes]):
            return None
        return results

    def _read(self, uid: str, keys: Sequence[str]) -> tuple[View, bytes, list[bytes | None]]:
        reply: Any = self._read_script(_keys(uid), keys)
        (stored_format, state, revision, *counts), records, stored = reply
        study = decode_study(uid, stored_format, state)
        totals = Totals(*(int(count or 0) for count in counts))
        if records != totals.records:
            raise UserError(
                f"Redis has lost task records of project {study.project}, so every suggestion is withheld; "
                "restore Redis, and set its maxmemory-policy to noeviction."
            )
        tasks = {name: _decode(blob) for name, blob in zip(keys, stored, strict=True) if blob}
        return View(study, totals, tasks), revision, stored


def _keys(uid: str) -> list[str]:
    return [key(uid, "study"), key(uid, "tasks")]


def _totals(task: Task) -> Totals:
    return Totals(
        records=1,
        blind=int(task.blind_from is not None and not task.deleted),
        tasks=int(not task.deleted),
        labels=sum(not label.deleted for label in task.labels),
        predictions=sum(not prediction.deleted for prediction in task.predictions),
    )
