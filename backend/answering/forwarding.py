"""Passes annotation events on to a team's own backend, so that it learns, but never from a blind label."""

from collections.abc import Sequence
from uuid import uuid4

from backend.answering.pool import Pool, Urgency
from backend.store import Store
from backend.suggesters.registry import Sources
from blind_policy.exposure import may_train_on
from blind_policy.ledger import Sighting, merge

_WAITING = 1000
_pool = Pool(2)


def forward_event(
    store: Store, sources: Sources, uid: str, sightings: Sequence[Sighting], body: bytes
) -> None:
    """Straight from the listener, since the body holds the tasks' text and Redis never does."""
    study, _, tasks = store.tasks.read(uid, [seen.key for seen in sightings])
    for seen in sightings:
        if seen.key not in tasks:
            return
        merge(study, tasks[seen.key], seen)
    if all(may_train_on(study, task) for task in tasks.values()) and len(_pool) < _WAITING:
        _pool.submit(uuid4(), lambda: sources.remote.forward(study, body), Urgency.BATCH)
