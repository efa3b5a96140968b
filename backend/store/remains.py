"""What outlives a deleted study: which of its tasks were exposed. It holds no text, label or answer."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from backend.store.migrations import FORMAT, check_format, name_content_by_its_answer
from backend.store.tasks import Tasks
from blind_policy.errors import UserError
from blind_policy.exposure import presume_exposed
from blind_policy.ledger import Task
from blind_policy.views import View

_KEY = "bp:deleted"


class Left(Struct):
    """The `exposed` tasks are named under some of the `views`."""

    format: int
    views: tuple[View, ...] = ()
    exposed: list[Task] = []


class Remains:
    def __init__(self, redis: Any, tasks: Tasks) -> None:
        self._redis, self._tasks = redis, tasks

    def keep(self, uid: str) -> None:
        """For a study that is about to be deleted, which must be possible even if it cannot be read."""
        with suppress(UserError):
            study = self._tasks.read(uid).study
            tasks = (name_content_by_its_answer(study, task) for task in self._tasks.scan(uid))
            exposed = [
                Task(
                    t.id,
                    t.created_at,
                    t.overlap,
                    deleted=True,
                    content=t.content,
                    spelling=t.spelling,
                    former=t.former,
                )
                for t in tasks
                if t.exposures or t.predictions
            ]
            self._redis.hset(_KEY, uid, msgspec.msgpack.encode(Left(FORMAT, study.views, exposed)))
        self.note_loss(uid)

    def note_loss(self, uid: str) -> None:
        """Records that the project had a study, of which nothing more may be known."""
        self._redis.hsetnx(_KEY, uid, msgspec.msgpack.encode(Left(FORMAT)))

    def find(self, uid: str) -> Left | None:
        if (stored := self._redis.hget(_KEY, uid)) is None:
            return None
        left = msgspec.msgpack.decode(stored, type=Left)
        check_format(left.format)
        return left

    def bequeath(self, left: Left, uid: str) -> None:
        """Tasks that the study does not know stand as deleted ones, so that their twins are exposed too."""
        stubs = {task.key: task for task in left.exposed}
        self._tasks.update(uid, stubs, presume_exposed, lambda _, name: stubs[name], sight=lambda *_: ())
