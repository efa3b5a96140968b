"""Long work that the dashboard, the API or `auto_handoff` starts, and that a worker carries out."""

import time
from collections.abc import Callable

from backend.clock import now
from backend.progress import watched_by
from backend.services import Services
from backend.store import Store
from backend.store.records import Activity
from backend.study.certification import open_round, plan_round
from backend.study.handoff import hand_off, plan_handoff, undo_handoff
from backend.study.prelabel import prelabel, unlabelled
from backend.study.reconcile import reconcile
from backend.study.reporting import live_report
from blind_policy.errors import UserError
from blind_policy.standing import is_ready
from blind_policy.study import SECOND

_RETRY_AUTOMATIC = 600 * SECOND


def _certify(services: Services, uid: str) -> str:
    reconcile(services, uid)
    if plan := plan_round(services, uid):
        open_round(services, uid, plan)
    return "The round is open."


def _handoff(services: Services, uid: str) -> str:
    return f"Wrote {hand_off(services, uid, plan_handoff(services, uid)):,} machine labels."


def _undo(services: Services, uid: str) -> str:
    return "Removed {:,} machine labels, and kept {:,} that people had edited.".format(
        *undo_handoff(services, uid)
    )


def _prelabel(services: Services, uid: str) -> str:
    study = services.store.studies.get(uid)
    keys = unlabelled(services, study).keys
    return (
        f"The model answered {len(keys) - prelabel(services, study, keys).total():,} of {len(keys):,} tasks."
    )


OPERATIONS: dict[str, Callable[[Services, str], str]] = {
    "certify": _certify,
    "handoff": _handoff,
    "undo": _undo,
    "prelabel": _prelabel,
}


def preview(services: Services, uid: str, name: str) -> str:
    """What the operation would do. Refuses as the operation itself would."""
    if name == "certify":
        plan = plan_round(services, uid)
        return str(plan) if plan else "A round is already open, and stays as it is."
    if name == "handoff":
        return str(plan_handoff(services, uid))
    if name == "prelabel":
        return str(unlabelled(services, services.store.studies.get(uid)).estimate)
    return (
        "The machine labels that nobody has edited are removed from Label Studio. Their tasks stay exposed."
    )


def start(store: Store, uid: str, name: str) -> Activity:
    with store.claims.hold(f"start:{uid}"):
        if (last := store.records.get(uid, Activity)).running:
            raise UserError(f"Wait for the {last.name} that is running.")
        store.jobs.schedule("operation", uid)
        store.records.save(uid, activity := Activity(name, "Waiting for a worker.", now(), running=True))
    return activity


def run(services: Services, uid: str) -> float | None:
    """Each operation resumes where it stopped, so one that a dead worker left is simply run again."""
    store = services.store
    if store.claims.is_held(f"operation:{uid}") or store.claims.is_held(f"start:{uid}"):
        return 0.5
    with store.claims.hold(f"operation:{uid}"):
        activity = store.records.get(uid, Activity)
        told_at = 0.0

        def show(what: str, done: int, total: int) -> None:
            nonlocal told_at
            if time.monotonic() > told_at + 0.5:
                told_at = time.monotonic()
                store.records.save(
                    uid, Activity(activity.name, f"{what}: {done:,} of {total:,}.", now(), running=True)
                )

        if activity.running:
            try:
                with watched_by(show):
                    ended = Activity(activity.name, OPERATIONS[activity.name](services, uid), now())
            except UserError as error:
                ended = Activity(activity.name, str(error), now(), failed=True)
            store.records.save(uid, ended)
    store.jobs.schedule("round", uid)
    return None


def act_automatically(services: Services, uid: str) -> None:
    """`auto_handoff`. A model version gets one round: retrying until one passes is the admin's decision."""
    study, last = services.store.studies.get(uid), services.store.records.get(uid, Activity)
    if not (study.settings.auto_handoff and study.connected) or last.running:
        return
    just_failed = last.failed and now() - last.at < _RETRY_AUTOMATIC
    if just_failed or services.store.claims.is_held(f"handoff:{uid}"):
        return
    report = live_report(services, uid)
    untried = all(round_.version != study.version for round_ in study.rounds)
    if report.handoff.status == "certified" and not report.handoff.collecting:
        start(services.store, uid, "handoff")
    elif report.handoff.status != "handed_off" and untried and is_ready(study, report):
        start(services.store, uid, "certify")
