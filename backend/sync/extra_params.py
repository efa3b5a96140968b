"""Keeps Label Studio's extra params and the study's settings the same."""

import logging
from typing import Any

from backend.label_studio.installation import Installation, saved_over
from backend.store import Store
from backend.store.records import StaleParams
from backend.sync.changes import take_copy
from blind_policy.copies import current_copy, forgetting, revision_of
from blind_policy.errors import UserError
from blind_policy.settings import Copy, read_extra_params
from blind_policy.study import SECOND, Study

log = logging.getLogger(__name__)

# Between reading a backend's row and saving it, Label Studio waits up to 1 s for health and 3 s for setup.
_IN_FLIGHT_SECONDS = 5
_AFTER_WRITE_SECONDS = 0.5


def take_row(store: Store, uid: str, backend: dict[str, Any]) -> Study:
    """Takes in what Label Studio holds now, which says more than a `/setup` call can."""
    return take_copy(store, uid, _held(backend), saved_over(backend))


def sync_extra_params(store: Store, uid: str, installation: Installation) -> None:
    """Writes ours until they stay, since any request that is under way can save the old ones over them."""
    if store.records.find(uid, StaleParams) is None:
        return
    if (backend := installation.backend()) is None:
        store.records.drop(uid, StaleParams)
        return
    copy = current_copy(take_row(store, uid, backend))
    if _held(backend) == copy and saved_over(backend) == revision_of(copy):
        _await_late_copies(store, uid, copy)
        return
    store.records.save(uid, StaleParams())
    try:
        installation.write_extra_params(backend, copy)
    except UserError as error:
        log.warning("Label Studio's extra params are out of date, and will be written later. %s", error)
    else:
        store.jobs.schedule("reconcile", uid, delay=_AFTER_WRITE_SECONDS)


def _await_late_copies(store: Store, uid: str, copy: Copy) -> None:
    since = store.records.get(uid, StaleParams).same_since or store.now()
    if (left := _IN_FLIGHT_SECONDS - (store.now() - since) / SECOND) > 0:
        store.records.save(uid, StaleParams(since))
        store.jobs.schedule("reconcile", uid, delay=left)
        return
    store.records.drop(uid, StaleParams)
    _, study = store.studies.update(uid, lambda s: forgetting(s) if current_copy(s) == copy else s)
    if current_copy(study) != copy:
        store.records.save(uid, StaleParams())


def _held(backend: dict[str, Any]) -> Copy:
    try:
        return read_extra_params(backend["extra_params"])
    except UserError:
        return {}
