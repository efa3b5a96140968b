"""Each study's own hash: its state, its link to Label Studio, and how far it has been checked."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from redis import Redis

from blind_policy.errors import UserError
from blind_policy.study import Study

FORMAT = 1
_PROJECTS = "bp:projects"

_REPLACE = """
if redis.call('HGET', KEYS[1], 'revision') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'state', ARGV[2])
return redis.call('HINCRBY', KEYS[1], 'revision', 1)
"""
_CREATE = """
if redis.call('EXISTS', KEYS[1]) == 1 then return 0 end
redis.call('DEL', KEYS[2])
return redis.call('HSET', KEYS[1], 'format', ARGV[1], 'state', ARGV[2], 'revision', 1)
"""


class NoStudy(UserError):
    def __init__(self, project: int | str) -> None:
        number = str(project).partition(".")[0]
        super().__init__(
            f"This Redis holds no study of project {number}, so every suggestion is withheld. "
            f"Run `blind-policy connect {number}`, or restore Redis if the project was connected before."
        )


class Link(Struct):
    """What `connect` made in Label Studio, and the project settings as they were before it."""

    secret: str
    url: str = ""
    tab: int | None = None
    default_tab: int | None = None
    previous: dict[str, Any] = {}


class Progress(Struct):
    """How far a study has been checked against Label Studio.

    `since` is by Label Studio's clock. `drift` is the difference in totals that the last full export left
    unexplained, and `settled` the number of periods whose consequences have been carried out.
    """

    since: int = 0
    checked_at: int = 0
    drift: tuple[int, ...] = (0, 0, 0)
    settled: int = 0


def key(uid: str, part: str) -> str:
    # The braces keep one study's keys in one cluster slot, so that a script can use them together.
    return f"bp:{{{uid}}}:{part}"


def decode_study(uid: str, stored_format: bytes | None, state: bytes | None) -> Study:
    if state is None or stored_format is None:
        raise NoStudy(uid)
    if int(stored_format) > FORMAT:
        raise UserError(
            f"This study is stored in format {int(stored_format)}, and this release reads up to {FORMAT}; "
            "upgrade blind-policy."
        )
    return _decode(state)


@lru_cache(maxsize=256)
def _decode(state: bytes) -> Study:
    return msgspec.json.decode(state, type=Study)


class Studies:
    def __init__(self, redis: "Redis") -> None:
        self._redis: Any = redis
        self._replace = redis.register_script(_REPLACE)
        self._create = redis.register_script(_CREATE)

    def get(self, uid: str) -> Study:
        return decode_study(uid, *self._redis.hmget(key(uid, "study"), "format", "state"))

    def exists(self, uid: str) -> bool:
        return bool(self._redis.exists(key(uid, "study")))

    def uid_of(self, project: int) -> str:
        uid = self._redis.hget(_PROJECTS, str(project))
        if uid is None:
            raise NoStudy(project)
        return str(uid.decode())

    def uids(self) -> list[str]:
        return sorted(uid.decode() for uid in self._redis.hvals(_PROJECTS))

    def create(self, study: Study) -> None:
        """Leaves a study that already exists as it is, and above all its salt."""
        self._create([key(study.uid, "study"), key(study.uid, "tasks")], [FORMAT, msgspec.json.encode(study)])

    def publish(self, study: Study) -> None:
        self._redis.hset(_PROJECTS, str(study.project), study.uid)

    def discard(self, uid: str) -> None:
        self._redis.delete(key(uid, "study"), key(uid, "tasks"))

    def update(self, uid: str, change: Callable[[Study], Study]) -> tuple[Study, Study]:
        """Gives the study before and after. `change` runs again if another process got in first."""
        while True:
            stored_format, state, revision = self._redis.hmget(
                key(uid, "study"), "format", "state", "revision"
            )
            before = decode_study(uid, stored_format, state)
            after = change(before)
            if after == before or self._replace([key(uid, "study")], [revision, msgspec.json.encode(after)]):
                return before, after

    def link(self, uid: str) -> Link | None:
        stored = self._redis.hget(key(uid, "study"), "link")
        return msgspec.json.decode(stored, type=Link) if stored else None

    def save_link(self, uid: str, link: Link | None) -> None:
        self._save(uid, "link", msgspec.json.encode(link) if link else b"")

    def progress(self, uid: str) -> Progress:
        return msgspec.json.decode(self._redis.hget(key(uid, "study"), "progress") or b"{}", type=Progress)

    def save_progress(self, uid: str, progress: Progress) -> None:
        self._save(uid, "progress", msgspec.json.encode(progress))

    def _save(self, uid: str, field: str, value: bytes) -> None:
        # A plain HSET after a flush would leave a stump that looks like a study.
        script = "return redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])"
        self._redis.eval(script, 1, key(uid, "study"), field, value)
