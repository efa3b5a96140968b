"""Webhooks wait in a stream until a worker has applied them."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from redis import ResponseError

from blind_policy.ledger import Sighting

_STREAM = "bp:{events}:stream"
_SET_ASIDE = "bp:{events}:set-aside"
_GROUP = "workers"
_ABANDONED_MS = 5000
_MAX_DELIVERIES = 5
# In one step, since two workers can fail on the same event at once.
_MOVE = """
if redis.call('XACK', KEYS[1], ARGV[1], ARGV[2]) == 1 then
  redis.call('XDEL', KEYS[1], ARGV[2])
  redis.call('XADD', KEYS[2], 'MAXLEN', 100, '*', 'event', ARGV[3])
end
"""


class Event(Struct):
    """A webhook without the project's secrets and the tasks' text, which Redis has no need to hold."""

    uid: str
    action: str
    sightings: list[Sighting]


class Events:
    def __init__(self, redis: Any) -> None:
        self._redis = redis

    def add(self, event: Event) -> None:
        self._redis.xadd(_STREAM, {"event": self.encode(event)})

    def take(self) -> list[tuple[bytes, bytes]]:
        """New events, or those that a dead worker left. Waits up to a second for one."""
        # Applying an event is idempotent, so workers can share one consumer name and leave none behind.
        try:
            _, entries, *_ = self._redis.xautoclaim(_STREAM, _GROUP, _GROUP, _ABANDONED_MS, count=50)
            if not entries:
                reply = self._redis.xreadgroup(_GROUP, _GROUP, {_STREAM: ">"}, count=50, block=1000)
                entries = reply[0][1] if reply else []
        except ResponseError as error:
            if not str(error).startswith(("NOGROUP", "UNBLOCKED")):
                raise
            with suppress(ResponseError):
                self._redis.xgroup_create(_STREAM, _GROUP, id="0", mkstream=True)
            return []
        return [(name, fields[b"event"]) for name, fields in entries if fields]

    @staticmethod
    def encode(event: Event) -> bytes:
        return msgspec.msgpack.encode(event)

    @staticmethod
    def decode(stored: bytes) -> Event:
        return msgspec.msgpack.decode(stored, type=Event)

    def done(self, name: bytes) -> None:
        script = "redis.call('XDEL', KEYS[1], ARGV[2]) redis.call('XACK', KEYS[1], ARGV[1], ARGV[2])"
        self._redis.eval(script, 1, _STREAM, _GROUP, name)

    def failed(self, name: bytes, stored: bytes) -> None:
        """The event comes round again, until it has failed so often that it is set aside."""
        pending = self._redis.xpending_range(_STREAM, _GROUP, name, name, 1)
        if pending and pending[0]["times_delivered"] >= _MAX_DELIVERIES:
            self._redis.eval(_MOVE, 2, _STREAM, _SET_ASIDE, _GROUP, name, stored)

    def waiting(self) -> int:
        return int(self._redis.xlen(_STREAM))

    def set_aside(self) -> int:
        return int(self._redis.xlen(_SET_ASIDE))

    def retry_set_aside(self) -> None:
        for name, fields in self._redis.xrange(_SET_ASIDE):
            self._redis.xadd(_STREAM, fields)
            self._redis.xdel(_SET_ASIDE, name)
