"""The ledger in Redis: one record per task, changed only by compare-and-set, with a tally kept in step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import batched, compress
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from backend.store.edit import Edit, decode_task
from backend.store.migrations import name_content_by_its_answer
from backend.store.studies import Studies, key
from backend.write_guard import before_write
from blind_policy.cells import Cell, Cells, from_row
from blind_policy.errors import UserError
from blind_policy.ledger import Task
from blind_policy.study import Study
from blind_policy.tally import LAYOUT

Create = Callable[[Study, str], Task]
Sight = Callable[[Study, Task], Sequence[str]]
"""Merges what was seen of a task, which may change its content. Gives its names under earlier views."""

_CHUNK = 250


class Totals(NamedTuple):
    """Kept up to date with every write, so that comparing with Label Studio needs no scan."""

    records: int = 0
    blind: int = 0
    tasks: int = 0
    labels: int = 0
    predictions: int = 0
    contents: int = 0


_READ = """
local study = redis.call('HMGET', KEYS[1], 'format', 'revision', 'writes',
                         'records', 'blind', 'tasks', 'labels', 'predictions', 'contents')
local tasks = {}
for i, field in ipairs(ARGV) do tasks[i] = redis.call('HGET', KEYS[2], field) end
return {study, redis.call('HLEN', KEYS[2]), redis.call('HLEN', KEYS[4]), tasks}
"""
_READ_TWINS = """
local found = {}
for i, content in ipairs(ARGV) do
  local entry, tasks = redis.call('HGET', KEYS[4], content), {}
  for field in string.gmatch(entry or '', '%S+') do tasks[#tasks + 1] = redis.call('HGET', KEYS[2], field) end
  found[i] = {entry, tasks}
end
return found
"""
# The study's revision is compared too: an exposure decided under the old mode must not be written.
_WRITE = """
local revision, basis, totals, cells, swaps = unpack(cmsgpack.unpack(ARGV[1]))
if redis.call('HGET', KEYS[1], 'revision') ~= revision then return 0 end
for i, swap in ipairs(swaps) do
  if (redis.call('HGET', KEYS[swap[1]], swap[2]) or '') ~= ARGV[2 * i] then return 0 end
end
for i, swap in ipairs(swaps) do
  if ARGV[2 * i + 1] ~= '' then redis.call('HSET', KEYS[swap[1]], swap[2], ARGV[2 * i + 1]) end
end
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


class Loaded(NamedTuple):
    """A study and some of its tasks at one instant."""

    study: Study
    totals: Totals
    tasks: dict[str, Task]


class Begun(NamedTuple):
    """What was loaded, with what a write has to find unchanged."""

    loaded: Loaded
    revision: bytes
    stored: dict[str, bytes | None]


class Updated[T](dict[str, T]):
    """What a change gave for each task. `changed` are the records that it altered, twins among them."""

    def __init__(self) -> None:
        self.changed: dict[str, tuple[Study, Task]] = {}


class Tasks:
    def __init__(self, redis: Any, studies: Studies) -> None:
        self._redis = redis
        self._studies = studies
        self._read_script = redis.register_script(_READ)
        self._twins_script = redis.register_script(_READ_TWINS)
        self._write_script = redis.register_script(_WRITE)
        self._tally_script = redis.register_script(_TALLY)
        self._writes: dict[str, int] = {}

    def read(self, uid: str, keys: Sequence[str] = ()) -> Loaded:
        loaded = self.begin(uid, keys[:_CHUNK]).loaded
        for start in range(_CHUNK, len(keys), _CHUNK):
            later = self.begin(uid, keys[start : start + _CHUNK]).loaded
            loaded.tasks.update(later.tasks)
            loaded = later._replace(tasks=loaded.tasks)
        return loaded

    def begin(self, uid: str, keys: Sequence[str]) -> Begun:
        """A read that `update` can go on from."""
        seen_before = self._writes.get(uid, 0)
        (stored_format, revision, writes, *counts), *lengths, stored = self._read_script(_keys(uid), keys)
        study, latest = self._studies.at(uid, stored_format, revision)
        if latest != revision:
            return self.begin(uid, keys)
        totals = Totals(*(int(count or 0) for count in counts))
        if lengths != [totals.records, totals.contents]:
            raise UserError(
                f"Redis has lost task records of project {study.project}, so every suggestion is withheld; "
                "restore Redis, and set its maxmemory-policy to noeviction."
            )
        if int(writes) < seen_before:
            self._studies.note_rollback(uid)
            self._writes[uid] = 0
            return self.begin(uid, keys)
        self._writes[uid] = max(int(writes), self._writes.get(uid, 0))
        tasks = {name: decode_task(blob) for name, blob in zip(keys, stored, strict=True) if blob}
        return Begun(Loaded(study, totals, tasks), revision, dict(zip(keys, stored, strict=True)))

    def scan(self, uid: str) -> Iterator[Task]:
        self.read(uid)
        # HSCAN may give a field twice.
        given: set[bytes] = set()
        for field, stored in self._redis.hscan_iter(key(uid, "tasks"), count=2000):
            if field not in given:
                given.add(field)
                yield decode_task(stored)

    def update[T](
        self,
        uid: str,
        keys: Iterable[str],
        change: Callable[[Study, Task], T],
        create: Create | None = None,
        begun: Begun | None = None,
        sight: Sight | None = None,
    ) -> Updated[T]:
        """Lets `change` edit each task in place, and gives what it returned once that is safely stored.

        `change` runs again if another process got in first. Without `create`, unknown keys are passed over.
        `sight` runs first, so that `change` finds each task up to date with its twins.
        """
        keys = list(dict.fromkeys(keys))
        results = Updated[T]()
        for start in range(0, len(keys), _CHUNK):
            chunk = keys[start : start + _CHUNK]
            read = begun if begun and list(begun.stored) == chunk else self.begin(uid, chunk)
            while not self._attempt(uid, read, change, create, sight, results):
                read = self.begin(uid, chunk)
        if keys:
            self._studies.confirm(uid, self._writes[uid])
        return results

    def _attempt[T](
        self,
        uid: str,
        read: Begun,
        change: Callable[[Study, Task], T],
        create: Create | None,
        sight: Sight | None,
        results: Updated[T],
    ) -> bool:
        study, basis = read.loaded.study, _basis(read.loaded.study)
        edit = Edit(study, read.stored, read.loaded.tasks, partial(self._twins_script, _keys(uid)))
        if create:
            edit.tasks |= {name: create(study, name) for name, old in read.stored.items() if not old}
        tasks = {name: edit.tasks[name] for name in read.stored if name in edit.tasks}
        if sight:
            edit.link({name: sight(study, task) for name, task in tasks.items()})
            edit.share()
        done = {name: change(study, task) for name, task in tasks.items()}
        for task in tasks.values():
            task.counted = basis
        edit.share()
        totals, cells = edit.steps(basis)
        # The numbers are the places of the two hashes among the script's keys.
        swaps = [(place, *swap) for place, part in zip((2, 4), edit.swaps(), strict=True) for swap in part]
        if any(new for *_, new in swaps):
            moved = {name: str(step) for name, step in totals.items() if step}
            steps = {
                msgspec.json.encode(cell.as_row()).decode(): str(step) for cell, step in cells.items() if step
            }
            plan = [read.revision.decode(), basis, moved, steps, [swap[:2] for swap in swaps]]
            values = (value for swap in swaps for value in swap[2:])
            before_write()
            if not (writes := self._write_script(_keys(uid), [msgspec.msgpack.encode(plan), *values])):
                return False
            self._writes[uid] = max(writes, self._writes[uid])
            results.changed |= {task.key: (study, task) for task in edit.changed()}
        results.update(done)
        return True

    def known_contents(self, uid: str, contents: Sequence[str]) -> set[str]:
        """Those that some task has shown."""
        found: set[str] = set()
        for chunk in batched(contents, 5000, strict=False):
            found.update(compress(chunk, self._redis.hmget(key(uid, "contents"), chunk)))
        return found

    def count(self, uid: str, cell: Cell) -> int:
        return int(self._redis.hget(key(uid, "tally"), msgspec.json.encode(cell.as_row())) or 0)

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
            if int(counts.get(b'["","total","records"]', 0)) == int(records or 0):
                cells = map(from_row, msgspec.json.decode(b"[" + b",".join(counts) + b"]"))
                return study, Cells(zip(cells, map(int, counts.values()), strict=True))
            if rebuilt == _basis(study):
                # Every record claims to be counted, so the tally itself was lost.
                self._studies.update(uid, lambda study: replace(study, recounts=study.recounts + 1))
            rebuilt = _basis(self._studies.get(uid))
            uncounted = (task for task in self.scan(uid) if task.counted != rebuilt)
            # Twins go together, so that each group is counted once. Format 1's get their content here.
            keys = sorted((name_content_by_its_answer(study, task).content, task.key) for task in uncounted)
            self.update(uid, (name for _, name in keys), lambda *_: None, sight=_upgrade)


def _upgrade(study: Study, task: Task) -> Sequence[str]:
    name_content_by_its_answer(study, task)
    return ()


@cache
def _keys(uid: str) -> tuple[str, ...]:
    return key(uid, "study"), key(uid, "tasks"), key(uid, "tally"), key(uid, "contents")


def _basis(study: Study) -> str:
    return f"{LAYOUT}.{study.recounts}"
