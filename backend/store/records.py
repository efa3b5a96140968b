"""The small records that sit beside a study in its hash, and its counters of usage."""

from typing import Any

import msgspec
from msgspec import Struct

from backend.store.studies import key
from backend.write_guard import before_write

# After a flush, a plain write would make the hash again, and the lost study would seem to exist.
_SAVE = "return redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])"
_SPEND = """
if redis.call('EXISTS', KEYS[1]) == 0 then return {0, 0, 0} end
local totals = {}
for i, name in ipairs({'calls', 'input', 'output'}) do
  totals[i] = redis.call('HINCRBY', KEYS[1], name, ARGV[i])
end
return totals
"""
_DISAGREEMENTS = 200
REPAIR = "Run `blind-policy doctor PROJECT --fix`."


class Link(Struct):
    """What `connect` made in Label Studio, and the project settings as they were before it."""

    secret: str = ""
    url: str = ""
    tab: int | None = None
    default_tab: int | None = None
    previous: dict[str, Any] = {}


class Progress(Struct):
    """How far a study has been checked against Label Studio.

    `since` is by Label Studio's clock. `drift` is the difference in totals that the last full reading left
    unexplained. `settled` periods, and this `overlap` and `second_label_rate`, have had their consequences.
    `mark` is copied to Label Studio, where a later one gives a rolled-back Redis away. `writes` is the
    study's count of writes when that mark was made. `scoring` names the version that has been queued to
    answer the labelled tasks.
    """

    since: int = 0
    checked_at: int = 0
    drift: tuple[int, ...] = (0, 0, 0)
    settled: int = 0
    overlap: int = 0
    second_label_rate: float = 0
    mark: int = 0
    writes: int = 0
    scoring: str = ""


class StaleParams(Struct):
    """Exists while Label Studio may hold, or still send, extra params that were superseded.

    `same_since` is when it was found to hold ours, if no others have arrived since.
    """

    same_since: int = 0


class Queue(Struct):
    """The `wave` of tasks that may have a marker, and the project's `sampling` from before we set it.

    `name` stands for the rounds whose tasks are reserved. `served` counts markers. `tab` is of format 1.
    """

    tab: int | None = None
    name: str = ""
    wave: list[str] = []
    sampling: str | None = None
    served: int = 0
    tidied_at: int = 0


class Activity(Struct):
    """The last operation, which has `done` so much of a `total` in its present step."""

    name: str = ""
    text: str = ""
    at: int = 0
    running: bool = False
    failed: bool = False
    done: int = 0
    total: int = 0


class History(Struct):
    """The latest changes of settings, as (time, name, old value, new value)."""

    changes: list[tuple[int, str, str, str]] = []


class Names(Struct):
    by_id: dict[str, str] = {}


class ModelHealth(Struct):
    """Why the last call failed, if it did in a way that would stop any call.

    `answered` names the version in use, for as long as its last reply was a valid answer.
    """

    problem: str = ""
    answered: str = ""


class Probe(Struct):
    """What a worker found wrong with the model's `version`, its own token and the address for alerts.

    `paid_at` is when the model's `problem` was last paid for.
    """

    problem: str = ""
    at: int = 0
    version: str = ""
    answered: bool = False
    paid_at: int = 0
    label_studio: str = ""
    alerts: str = ""


class Finding(Struct):
    """A `safe` fix touches only what blind-policy itself set up."""

    check: str
    problem: str
    fix: str = REPAIR
    safe: bool = False


class Diagnosis(Struct):
    at: int = 0
    findings: list[Finding] = []
    passed: list[str] = []


class Records:
    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._save = redis.register_script(_SAVE)
        self._spend = redis.register_script(_SPEND)

    def find[R: Struct](self, uid: str, kind: type[R], name: object = "") -> R | None:
        stored = self._redis.hget(key(uid, "study"), _field(kind, name))
        return msgspec.json.decode(stored, type=kind) if stored else None

    def get[R: Struct](self, uid: str, kind: type[R], name: object = "") -> R:
        return self.find(uid, kind, name) or kind()

    def save(self, uid: str, record: Struct, name: object = "") -> None:
        before_write()
        self._save([key(uid, "study")], [_field(type(record), name), msgspec.json.encode(record)])

    def drop(self, uid: str, kind: type[Struct], name: object = "") -> None:
        self._redis.hdel(key(uid, "study"), _field(kind, name))

    def spend(self, uid: str, calls: int, input_tokens: int, output_tokens: int) -> tuple[int, int, int]:
        """Adds to the study's usage, and gives its totals."""
        calls, input_tokens, output_tokens = self._spend(
            [key(uid, "study")], [calls, input_tokens, output_tokens]
        )
        return calls, input_tokens, output_tokens

    def spent(self, uid: str) -> tuple[int, int, int]:
        counts = self._redis.hmget(key(uid, "study"), "calls", "input", "output")
        return int(counts[0] or 0), int(counts[1] or 0), int(counts[2] or 0)

    def add_disagreements(self, uid: str, times: dict[str, int]) -> None:
        if times:
            self._redis.zadd(key(uid, "disagreements"), times)
            self._redis.zremrangebyrank(key(uid, "disagreements"), 0, -_DISAGREEMENTS - 1)

    def disagreements(self, uid: str, count: int) -> list[str]:
        """Task keys, the latest first."""
        return [name.decode() for name in self._redis.zrevrange(key(uid, "disagreements"), 0, count - 1)]


def _field(kind: type[Struct], name: object) -> str:
    """Class names are part of the stored format."""
    return f"{kind.__name__.lower()}:{name}".removesuffix(":")
