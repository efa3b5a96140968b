"""Starts, runs and stops long work, which a worker carries out. `catalogue.py` lists the kinds."""

import logging
import time
import traceback
from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct, field

from backend.answering.choosing.candidates import Candidate
from backend.answering.choosing.improving import Effort
from backend.handoff.rounds import handoff_of
from backend.label_studio.client import LabelStudio
from backend.progress import watched_by
from backend.store import UNAVAILABLE, Store
from backend.store.claims import ClaimLost
from backend.store.records import Activity
from blind_policy.certification.routes import prospect_of, round_to_advise
from blind_policy.certification.status import automatic
from blind_policy.errors import UserError
from blind_policy.study import SECOND

log = logging.getLogger(__name__)

_RETRY_AUTOMATIC = 600 * SECOND
_ATTEMPTS = 5


class Attempts(Struct):
    """How often a worker has begun the operation that is running."""

    count: int = 0


class Order(Struct):
    """The `round` to undo, the `candidates` to compare or adopt, or how many `tasks` to send to people."""

    round: int | None = None
    candidates: list[Candidate] = []
    effort: Effort = field(default_factory=Effort)
    tasks: int = 0


class Stop(Struct):
    """Exists once the admin has asked the running operation to stop."""


STOPPABLE = ("prelabel", "compare", "improve")
"""These only fill our store, so nothing is left half done."""


def start(store: Store, uid: str, name: str, order: Order | None = None) -> Activity:
    with store.claims.hold(f"start:{uid}"):
        if (last := store.records.get(uid, Activity)).running:
            raise UserError(f"Wait for the {last.name} that is running.")
        store.records.drop(uid, Attempts)
        store.records.drop(uid, Stop)
        store.records.save(uid, order or Order())
        store.jobs.schedule("operation", uid)
        store.records.save(
            uid, activity := Activity(name, "Waiting for a worker.", store.now(), running=True)
        )
    return activity


def stop(store: Store, uid: str) -> None:
    if (last := store.records.get(uid, Activity)).running and last.name not in STOPPABLE:
        raise UserError(f"The {last.name} cannot be stopped halfway.")
    store.records.save(uid, Stop())


def run(store: Store, operations: Mapping[str, Callable[[str, Order], object]], uid: str) -> float | None:
    """Each operation resumes where it stopped, so one that a dead worker left is simply run again."""
    if store.claims.is_held(f"operation:{uid}") or store.claims.is_held(f"start:{uid}"):
        return 0.5
    with store.claims.hold(f"operation:{uid}"):
        if (activity := store.records.get(uid, Activity)).running:
            try:
                work = partial(operations[activity.name], uid, store.records.get(uid, Order))
                ended = Activity(activity.name, _attempt(store, uid, activity.name, work), store.now())
            except (*UNAVAILABLE, ClaimLost):
                # The job comes due again, and the operation resumes.
                raise
            except Exception as error:
                ended = Activity(activity.name, _explain(activity.name, error), store.now(), failed=True)
            store.records.save(uid, ended)
            store.records.drop(uid, Attempts)
    store.jobs.schedule("round", uid)
    return None


def _attempt(store: Store, uid: str, name: str, work: Callable[[], object]) -> str:
    told_at = 0.0

    def show(what: str, done: int, total: int) -> None:
        nonlocal told_at
        if time.monotonic() > told_at + 0.5:
            told_at = time.monotonic()
            if name in STOPPABLE and store.records.find(uid, Stop):
                raise UserError(
                    f"The {name} was stopped. Its answers are kept, so starting it again resumes it."
                )
            text = f"{what}: {done:,} of {total:,}."
            store.records.save(uid, Activity(name, text, store.now(), running=True, done=done, total=total))

    if (count := store.records.get(uid, Attempts).count) >= _ATTEMPTS:
        raise UserError(
            f"The {name} was interrupted {count} times, because Redis failed or its worker stopped; "
            "see the backend's log, then start it again."
        )
    store.records.save(uid, Attempts(count + 1))
    store.records.save(uid, Activity(name, "Working on it.", store.now(), running=True))
    with watched_by(show):
        return str(work())


def _explain(name: str, error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    # The message could quote a withheld answer or a secret, so only the kind and the place are given.
    kind, place = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    log.error("The %s raised %s at:\n%s", name, kind, place.rstrip())
    return f"The {name} stopped on an unexpected {kind}; see the backend's log, then start it again."


def end_if_abandoned(store: Store, uid: str) -> None:
    """A backup can hold a running operation, but never its job. To resume it is the admin's decision."""
    if not store.records.get(uid, Activity).running:
        return
    with store.claims.hold(f"start:{uid}"):
        # The job is read first, because an operation records its end before its job finishes.
        has_job = store.jobs.pending("operation", uid, [""])
        if not has_job and (last := store.records.get(uid, Activity)).running:
            text = f"The {last.name} was cut short, as by restoring a backup; start it again if it is wanted."
            store.records.save(uid, Activity(last.name, text, store.now(), failed=True))


def act_automatically(store: Store, studio: LabelStudio, uid: str) -> None:
    study, last = store.studies.get(uid), store.records.get(uid, Activity)
    if not (study.settings.auto_handoff and study.connected) or last.running:
        return
    just_failed = last.failed and store.now() - last.at < _RETRY_AUTOMATIC
    if just_failed or store.claims.is_held(f"handoff:{uid}"):
        return
    study, cells = store.tasks.tally(uid)
    # A new model version is tried on the tasks that earlier rounds held too.
    prospect = prospect_of(study, cells)
    worthwhile = prospect.unlabelled and round_to_advise(
        study, prospect._replace(population=prospect.unlabelled)
    )
    if name := automatic(study, handoff_of(store, studio, study, cells), bool(worthwhile)):
        start(store, uid, name)
