"""Makes sure that every suggestion leaves a trace in Label Studio, in case Redis loses its exposure.

A stored prediction is such a trace. "Send Test Request" shows a suggestion and stores nothing, and its
request looks like any other, so we look a moment later and stamp the task ourselves.
"""

import logging
import threading
import time
from collections import defaultdict

from backend.label_studio.client import LabelStudio
from backend.store import UNAVAILABLE, Store
from blind_policy.errors import UserError
from blind_policy.exposure import presume_exposed
from blind_policy.ledger import task_id

log = logging.getLogger(__name__)

_GATHER_SECONDS = 0.25
_STORED_WITHIN_SECONDS = 0.25


class Traces:
    """Kept in this process, since a job in Redis would be lost together with the exposure."""

    def __init__(self, store: Store, studio: LabelStudio) -> None:
        self._store, self._studio = store, studio
        self._lock = threading.Lock()
        self._given: defaultdict[tuple[str, int], set[str]] = defaultdict(set)

    def expect(self, uid: str, project: int, key: str) -> None:
        with self._lock:
            if not self._given:
                timer = threading.Timer(_GATHER_SECONDS, self._check)
                # A server that is told to stop waits for it.
                timer.daemon = False
                timer.start()
            self._given[uid, project].add(key)

    def _check(self) -> None:
        with self._lock:
            given, self._given = self._given, defaultdict(set)
        time.sleep(_STORED_WITHIN_SECONDS)
        for (uid, project), keys in given.items():
            try:
                listed = self._studio.tasks(project).by_id([*map(task_id, keys)])
                bare = [task for task in listed if task.key in keys and not task.predictions]
                for task in bare:
                    self._studio.stamp(task.id)
                # The rollback may have been dealt with already.
                self._store.tasks.update(uid, (task.key for task in bare), presume_exposed)
            except (*UNAVAILABLE, UserError) as error:
                log.warning("Could not check that Label Studio stored our suggestions: %s", error)
