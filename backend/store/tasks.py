"""The ledger in Redis: one record per task, changed only by compare-and-set, with a tally kept in step."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from backend.store.studies import Studies, key
from blind_policy.errors import UserError
from blind_policy.ledger import Task
from blind_policy.study import Study
from blind_policy.tally import LAYOUT, Cell, Cells, Tally, count_task

Create = Callable[[Study, str], Task]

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
local study = redis.call('HMGET', KEYS[1], 'format', 'revision', 'writes',
                         'records', 'blind', 'tasks', 'labels', 'predictions')
local tasks = {}
for i, field in ipairs(ARGV) do tasks[i] = redis.call('HGET', KEYS[2], field) end
return {study, redis.call('HLEN', KEYS[2]), tasks}
"""
# The study's revision is compared too: an exposure decided under the old mode must not be written.
_WRITE = """
local revision, basis, totals, cells, records = unpack(cmsgpack.unpack(ARGV[1]))
if redis.call('HGET', KEYS[1], 'revision') ~= revision then return 0 end
for _, record in ipairs(records) do
  if (redis.call('HGET', KEYS[2], record[1]) or '') ~= ARGV[record[2]] then return 0 end
end
for _, record in ipairs(records) do redis.call('HSET', KEYS[2], record[1], ARGV[record[2] + 1]) end
for name, step in pairs(totals) do redis.call('HINCRBY', KEYS[1], name, step) end
if redis.call('HGET', KEYS[3], '') ~= basis then
  redis.call('DEL', KEYS[3])
  redis.call('HSET', KEYS[3], '', basis)
end
for cell, step in pairs(cells) do
  if redis.call('HINCRBY', KEYS[3], cell, step) == 0 then redis.call('HDEL', KEYS[3], cell) end
end
return redis.call('HINCRBY', KEYS[1], 'writes', 1)
"""
_TALLY = """
return {redis.call('HMGET', KEYS[1], 'format', 'revision', 'records'), redis.call('HGETALL', KEYS[3])}
"""


class View(NamedTuple):
    """A study and some of its tasks at one instant."""

    study: Study
    totals: Totals
    tasks: dict[str, Task]


class Reading(NamedTuple):
    """A view with what a write has to find unchanged."""

    view: View
    revision: bytes
    stored: dict[str, bytes | None]


class Tasks:
    def __init__(self, redis: Any, studies: Studies) -> None:
        self._redis = redis
        self._studies = studies
        self._read_script = redis.register_script(_READ)
        self._write_script = redis.register_script(_WRITE)
        self._tally_script = redis.register_script(_TALLY)
        self._writes: dict[str, int] = {}

    def read(self, uid: str, keys: Sequence[str] = ()) -> View:
        view = self.begin(uid, keys[:_CHUNK]).view
        for start in range(_CHUNK, len(keys), _CHUNK):
            later = self.begin(uid, keys[start : start + _CHUNK]).view
            view.tasks.update(later.tasks)
            view = later._replace(tasks=view.tasks)
        return view

    def begin(self, uid: str, keys: Sequence[str]) -> Reading:
        """A read that `update` can go on from."""
        seen_before = self._writes.get(uid, 0)
        (stored_format, revision, writes, *counts), records, stored = self._read_script(_keys(uid), keys)
        study, latest = self._studies.at(uid, stored_format, revision)
        if latest != revision:
            return self.begin(uid, keys)
        totals = Totals(*(int(count or 0) for count in counts))
        if records != totals.records:
            raise UserError(
                f"Redis has lost task records of project {study.project}, so every suggestion is withheld; "
                "restore Redis, and set its maxmemory-policy to noeviction."
            )
        if int(writes) < seen_before:
            self._studies.note_rollback(uid)
            self._writes[uid] = 0
            return self.begin(uid, keys)
        self._writes[uid] = max(int(writes), self._writes.get(uid, 0))
        tasks = {name: _decode(blob) for name, blob in zip(keys, stored, strict=True) if blob}
        return Reading(View(study, totals, tasks), revision, dict(zip(keys, stored, strict=True)))

    def scan(self, uid: str) -> Iterator[Task]:
        self.read(uid)
        # HSCAN may give a field twice.
        given: set[bytes] = set()
        for field, stored in self._redis.hscan_iter(key(uid, "tasks"), count=2000):
            if field not in given:
                given.add(field)
                yield _decode(stored)

    def update[T](
        self,
        uid: str,
        keys: Iterable[str],
        change: Callable[[Study, Task], T],
        create: Create | None = None,
        begun: Reading | None = None,
    ) -> dict[str, T]:
        """Lets `change` edit each task in place, and gives what it returned once that is safely stored.

        `change` runs again if another process got in first. Without `create`, unknown keys are passed over.
        """
        keys = list(dict.fromkeys(keys))
        results: dict[str, T] = {}
        for start in range(0, len(keys), _CHUNK):
            chunk = keys[start : start + _CHUNK]
            reading = begun if begun and list(begun.stored) == chunk else self.begin(uid, chunk)
            while (done := self._attempt(uid, reading, change, create)) is None:
                reading = self.begin(uid, chunk)
            results.update(done)
        if keys:
            self._studies.confirm(uid, self._writes[uid])
        return results

    def _attempt[T](
        self, uid: str, reading: Reading, change: Callable[[Study, Task], T], create: Create | None
    ) -> dict[str, T] | None:
        study, basis = reading.view.study, _basis(reading.view.study)
        results: dict[str, T] = {}
        records: list[tuple[str, int]] = []
        blobs: list[bytes] = []
        totals, cells = Counter[str](), Tally()
        for name, old in reading.stored.items():
            task = _decode(old) if old else create(study, name) if create else None
            if task is None:
                continue
            results[name] = change(study, task)
            task.counted = basis
            if (new := _encode(task)) == old:
                continue
            records.append((name, len(blobs) + 2))
            blobs += (old or b"", new)
            before = _decode(old) if old else None
            # A listing of the whole project changes nothing else in most records.
            if before and replace(before, listed_at=task.listed_at) == task:
                continue
            totals.update(_totals(task))
            cells.update(count_task(study, task))
            if before:
                totals.subtract(_totals(before))
                if before.counted == basis:
                    cells.subtract(count_task(study, before))
        if not records:
            return results
        moved = {name: str(step) for name, step in totals.items() if step}
        steps = {msgspec.json.encode(cell).decode(): str(step) for cell, step in cells.items() if step}
        plan = _encode([reading.revision.decode(), basis, moved, steps, records])
        if not (writes := self._write_script(_keys(uid), [plan, *blobs])):
            return None
        self._writes[uid] = max(writes, self._writes[uid])
        return results

    def count(self, uid: str, cell: Cell) -> int:
        return int(self._redis.hget(key(uid, "tally"), msgspec.json.encode(cell)) or 0)

    def tally(self, uid: str) -> tuple[Study, Cells]:
        """The counts of every task. They are rebuilt first if the rule has changed, or if any are missing."""
        rebuilt = None
        while True:
            (stored_format, revision, records), flat = self._tally_script(_keys(uid))
            study, latest = self._studies.at(uid, stored_format, revision)
            if latest != revision:
                continue
            counts = dict(zip(flat[::2], flat[1::2], strict=True))
            if counts.pop(b"", b"").decode() != _basis(study):
                counts = {}
            if int(counts.get(b'["","records"]', 0)) == int(records or 0):
                cells = msgspec.json.decode(b"[" + b",".join(counts) + b"]")
                return study, Cells(zip(cells, map(int, counts.values()), strict=True))
            if rebuilt == _basis(study):
                # Every record claims to be counted, so the tally itself was lost.
                self._studies.update(uid, lambda study: replace(study, recounts=study.recounts + 1))
            rebuilt = _basis(self._studies.get(uid))
            self.update(
                uid, [task.key for task in self.scan(uid) if task.counted != rebuilt], lambda *_: None
            )


def _keys(uid: str) -> list[str]:
    return [key(uid, "study"), key(uid, "tasks"), key(uid, "tally")]


def _basis(study: Study) -> str:
    return f"{LAYOUT}.{study.recounts}"


def _totals(task: Task) -> dict[str, int]:
    return {
        "records": 1,
        "blind": int(task.blind_from is not None and not task.deleted),
        "tasks": int(not task.deleted),
        "labels": sum(not label.deleted for label in task.labels),
        "predictions": sum(not prediction.deleted for prediction in task.predictions),
    }
