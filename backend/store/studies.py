"""Each study's state, in a hash of its own."""

import logging
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from backend.store.connection import Replicas
from backend.store.migrations import FORMAT, check_format, upgrade_study
from backend.write_guard import before_write
from blind_policy.errors import UserError
from blind_policy.study import Study

log = logging.getLogger(__name__)

_PROJECTS = "bp:projects"
_PARTS = ("study", "tasks", "tally", "disagreements", "contents", "trials")

_REPLACE = """
if redis.call('HGET', KEYS[1], 'revision') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'state', ARGV[2], 'revision', ARGV[3], 'format', ARGV[4])
return redis.call('HINCRBY', KEYS[1], 'writes', 1)
"""
# `writes` starts at the time, so that it is higher than any count that a process saw of an earlier life.
_CREATE = """
if redis.call('EXISTS', KEYS[1]) == 1 then return 0 end
redis.call('DEL', unpack(KEYS))
redis.call('HSET', KEYS[1], 'format', ARGV[1], 'state', ARGV[2], 'revision', ARGV[3], 'writes', ARGV[4])
"""
_ADOPT = """
for i = 1, #KEYS / 2 do
  redis.call('DEL', KEYS[i])
  local copy = KEYS[i + #KEYS / 2]
  if redis.call('EXISTS', copy) == 1 then redis.call('RENAME', copy, KEYS[i]) end
end
"""


class NoStudy(UserError):
    def __init__(self, project: int | str) -> None:
        number = str(project).partition(".")[0]
        super().__init__(
            f"This Redis holds no study of project {number}, so every suggestion is withheld. "
            f"Run `blind-policy connect {number}`, or restore Redis if the project was connected before."
        )


class Revised(NamedTuple):
    study: Study
    revision: bytes


def key(uid: str, part: str) -> str:
    """`uid/name` is a separate copy of the study."""
    # The braces keep one study's keys in one cluster slot, so that a script can use them together.
    uid, slash, copy = uid.partition("/")
    return f"bp:{{{uid}}}:{copy}{slash}{part}"


def decode_study(uid: str, stored_format: bytes | None, state: bytes | None) -> Study:
    if state is None or stored_format is None:
        raise NoStudy(uid)
    check_format(int(stored_format))
    return upgrade_study(msgspec.json.decode(state, type=Study), int(stored_format))


def _new_revision() -> int:
    """Random, because after a rollback a count would give one number to two states."""
    return secrets.randbits(62)


class Studies:
    def __init__(self, redis: Any, clock: Callable[[], int]) -> None:
        self._redis, self._now = redis, clock
        self._replicas = Replicas(redis)
        self._replace = redis.register_script(_REPLACE)
        self._create = redis.register_script(_CREATE)
        self._known: dict[str, Revised] = {}

    def get(self, uid: str) -> Study:
        return self._current(uid).study

    def _current(self, uid: str) -> Revised:
        return self.at(uid, *self._redis.hmget(key(uid, "study"), "format", "revision"))

    def at(self, uid: str, stored_format: bytes | None, revision: bytes | None) -> Revised:
        """The study at `revision`, or at a later one if it has moved on.

        It holds every prompt and label config that was ever used, so it is fetched only when it has changed.
        """
        check_format(int(stored_format or 0))
        known = self._known.get(uid)
        if known is None or known.revision != revision:
            self._known.pop(uid, None)
            *stored, latest = self._redis.hmget(key(uid, "study"), "format", "state", "revision")
            known = Revised(decode_study(uid, *stored), latest)
            if int(stored[0]) < FORMAT:
                # Stored at once, so that a process of the earlier release stops using the study.
                self._write(uid, latest, known.study)
                return self._current(uid)
            self._known[uid] = known
        return known

    def exists(self, uid: str) -> bool:
        return bool(self._redis.exists(key(uid, "study")))

    def uid_of(self, project: int) -> str:
        uid = self._redis.hget(_PROJECTS, str(project))
        if uid is None:
            raise NoStudy(project)
        return str(uid.decode())

    def uids(self) -> list[str]:
        return sorted(uid.decode() for uid in self._redis.hvals(_PROJECTS))

    def create(self, study: Study, name: str = "") -> None:
        """Leaves a study that already exists as it is, and above all its salt."""
        self._create(
            _keys(name or study.uid), [FORMAT, msgspec.json.encode(study), _new_revision(), self._now()]
        )

    def adopt(self, name: str, study: Study) -> None:
        """Puts a study that was built under another name in its place, in one step."""
        self._redis.eval(_ADOPT, 2 * len(_PARTS), *_keys(study.uid), *_keys(name))
        self.publish(study)

    def publish(self, study: Study) -> None:
        self._redis.hset(_PROJECTS, str(study.project), study.uid)

    def discard(self, uid: str) -> None:
        before_write()
        self._redis.unlink(*_keys(uid))
        if self._redis.hget(_PROJECTS, project := uid.partition(".")[0]) == uid.encode():
            self._redis.hdel(_PROJECTS, project)

    def update(self, uid: str, change: Callable[[Study], Study]) -> tuple[Study, Study]:
        """Gives the study before and after. `change` runs again if another process got in first."""
        while True:
            before, revision = self._current(uid)
            after = change(before)
            if after == before:
                return before, after
            if self._write(uid, revision, after):
                self.confirm(uid)
                return before, after

    def _write(self, uid: str, revision: bytes, study: Study) -> bool:
        values = [revision, msgspec.json.encode(study), _new_revision(), FORMAT]
        before_write()
        return bool(self._replace([key(uid, "study")], values))

    def writes(self, uid: str) -> int:
        return int(self._redis.hget(key(uid, "study"), "writes") or 0)

    def confirm(self, uid: str, writes: int = 0) -> None:
        self._replicas.confirm(key(uid, "study"), writes)

    def note_rollback(self, uid: str) -> None:
        """Redis has gone back to some time after its last mark, and what was exposed since is not known."""
        start = msgspec.json.decode(self._redis.hget(key(uid, "study"), "progress") or b"{}").get("mark", 0)
        log.error("Redis has lost writes of study %s; labels given in the meantime are excluded.", uid)
        self.update(uid, lambda study: study.rolled_back(start))
        self._redis.hset(key(uid, "study"), "writes", self._now())


def _keys(uid: str) -> list[str]:
    return [key(uid, part) for part in _PARTS]
