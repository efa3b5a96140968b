"""Long work that the dashboard, the API or `auto_handoff` starts, and that a worker carries out."""

import logging
import time
import traceback
from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct

from backend.answering.prelabel import prelabel, unlabelled
from backend.handoff.handing_over import carry_out, plan_handoff
from backend.handoff.opening import open_round, plan_round
from backend.handoff.rounds import handoff_of, load_rounds
from backend.handoff.undo import describe_undo, plan_undo, undo_handoff
from backend.label_studio.client import LabelStudio
from backend.progress import watched_by
from backend.store import UNAVAILABLE, Store
from backend.store.claims import ClaimLost
from backend.store.records import Activity
from backend.sync.reconcile import reconcile
from blind_policy.cells import TotalCell
from blind_policy.certification.routes import prospect_of, round_to_advise
from blind_policy.certification.status import Handoff, automatic, offered
from blind_policy.errors import UserError
from blind_policy.study import SECOND

log = logging.getLogger(__name__)

_RETRY_AUTOMATIC = 600 * SECOND
_ATTEMPTS = 5


class Attempts(Struct):
    """How often a worker has begun the operation that is running."""

    count: int = 0


class UndoChoice(Struct):
    """The round whose handoff the running operation is to undo, if the admin named one."""

    round: int | None = None


def _certify(store: Store, studio: LabelStudio, uid: str) -> str:
    reconcile(store, studio, uid)
    if plan := plan_round(store, studio, uid):
        open_round(store, studio, uid, plan)
    return "The round is open."


def _handoff(store: Store, studio: LabelStudio, uid: str) -> str:
    return carry_out(store, studio, uid, plan_handoff(store, studio, uid))


def _undo(store: Store, studio: LabelStudio, uid: str) -> str:
    return str(undo_handoff(store, studio, uid, store.records.get(uid, UndoChoice).round))


def _prelabel(store: Store, _: LabelStudio, uid: str) -> str:
    study = store.studies.get(uid)
    keys = unlabelled(store, study).keys
    return f"The model answered {len(keys) - prelabel(store, study, keys).total():,} of {len(keys):,} tasks."


Operation = Callable[[Store, LabelStudio, str], str]
OPERATIONS: frozendict[str, Operation] = frozendict(
    certify=_certify, handoff=_handoff, undo=_undo, prelabel=_prelabel
)


def preview(store: Store, studio: LabelStudio, uid: str, name: str, round_: int | None = None) -> str:
    """What the operation would do. Refuses as the operation itself would."""
    if name == "certify":
        plan = plan_round(store, studio, uid)
        return str(plan) if plan else "A round is already open, and stays as it is."
    if name == "handoff":
        return str(plan_handoff(store, studio, uid))
    if name == "prelabel":
        return str(unlabelled(store, store.studies.get(uid)).estimate)
    return describe_undo(plan_undo(store, studio, uid, round_))


def start(store: Store, uid: str, name: str, round_: int | None = None) -> Activity:
    with store.claims.hold(f"start:{uid}"):
        if (last := store.records.get(uid, Activity)).running:
            raise UserError(f"Wait for the {last.name} that is running.")
        store.records.drop(uid, Attempts)
        store.records.save(uid, UndoChoice(round_))
        store.jobs.schedule("operation", uid)
        store.records.save(
            uid, activity := Activity(name, "Waiting for a worker.", store.now(), running=True)
        )
    return activity


def run(store: Store, studio: LabelStudio, operations: Mapping[str, Operation], uid: str) -> float | None:
    """Each operation resumes where it stopped, so one that a dead worker left is simply run again."""
    if store.claims.is_held(f"operation:{uid}") or store.claims.is_held(f"start:{uid}"):
        return 0.5
    with store.claims.hold(f"operation:{uid}"):
        if (activity := store.records.get(uid, Activity)).running:
            try:
                work = partial(operations[activity.name], store, studio, uid)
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


def _attempt(store: Store, uid: str, name: str, work: Callable[[], str]) -> str:
    told_at = 0.0

    def show(what: str, done: int, total: int) -> None:
        nonlocal told_at
        if time.monotonic() > told_at + 0.5:
            told_at = time.monotonic()
            store.records.save(
                uid, Activity(name, f"{what}: {done:,} of {total:,}.", store.now(), running=True)
            )

    if (count := store.records.get(uid, Attempts).count) >= _ATTEMPTS:
        raise UserError(
            f"The {name} was interrupted {count} times, because Redis failed or its worker stopped; "
            "see the backend's log, then start it again."
        )
    store.records.save(uid, Attempts(count + 1))
    with watched_by(show):
        return work()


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
    worthwhile = round_to_advise(study, prospect._replace(population=prospect.unlabelled))
    if name := automatic(study, handoff_of(store, studio, study, cells), bool(worthwhile)):
        start(store, uid, name)


def offers(store: Store, uid: str, handoff: Handoff) -> list[str]:
    """The operations that may be started now."""
    study, cells = store.tasks.tally(uid)
    auditing = any(standing.audit_is_open() for standing in load_rounds(store, study, cells))
    allowed = offered(study, handoff, auditing, cells[TotalCell("untried")])
    return [*allowed, "prelabel"] if study.connected else []
