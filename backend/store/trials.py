"""Answers of versions that are not in use, kept so that none is paid for twice. Backups leave them out."""

from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from backend.store.studies import key
from backend.write_guard import before_write
from blind_policy.ledger import Answer

_AT_ONCE = 2000


class Trial(Struct, array_like=True, omit_defaults=True, gc=False):
    """An `answer`, or else the `reason` why a reply that was paid for held none."""

    answer: Answer | None
    words: bytes = b""
    reason: str = ""


class Used(NamedTuple):
    calls: int
    input_tokens: int
    output_tokens: int
    milliseconds: int


_decode = msgspec.msgpack.Decoder(Trial).decode


class Trials:
    """A trial is named by its version and by the `question` of its task."""

    def __init__(self, redis: Any) -> None:
        self._redis = redis

    def get(self, uid: str, version: str, questions: Sequence[str]) -> dict[str, Trial]:
        found: dict[str, Trial] = {}
        for chunk in batched(questions, _AT_ONCE, strict=False):
            stored = self._redis.hmget(key(uid, "trials"), [f"{version}/{name}" for name in chunk])
            found |= {name: _decode(blob) for name, blob in zip(chunk, stored, strict=True) if blob}
        return found

    def put(self, uid: str, version: str, trials: Mapping[str, Trial]) -> None:
        if fields := {f"{version}/{name}": msgspec.msgpack.encode(trial) for name, trial in trials.items()}:
            before_write()
            self._redis.hset(key(uid, "trials"), mapping=fields)

    def drop(self, uid: str, version: str, questions: Sequence[str]) -> None:
        for chunk in batched(questions, _AT_ONCE, strict=False):
            self._redis.hdel(key(uid, "trials"), *(f"{version}/{name}" for name in chunk))

    def use(self, uid: str, version: str, used: Used) -> None:
        """Adds to what the version's calls have taken, whether or not it is in use."""
        pipeline = self._redis.pipeline(transaction=False)
        for name, amount in used._asdict().items():
            pipeline.hincrby(key(uid, "trials"), f"{name} {version}", amount)
        pipeline.execute()

    def used(self, uid: str, version: str) -> Used:
        counts = self._redis.hmget(key(uid, "trials"), [f"{name} {version}" for name in Used._fields])
        return Used(*(int(count or 0) for count in counts))

    def reflection(self, uid: str, digest: str) -> str | None:
        stored = self._redis.hget(key(uid, "trials"), f"reflection {digest}")
        return None if stored is None else str(stored.decode())

    def keep_reflection(self, uid: str, digest: str, text: str) -> None:
        self._redis.hset(key(uid, "trials"), f"reflection {digest}", text.encode(errors="replace"))
