"""The report of a live study."""

import time

from backend.clock import iso
from backend.store import Store
from blind_policy.exposure import answers_owed
from blind_policy.report import Report, build_report


def live_report(store: Store, uid: str) -> Report:
    checked_at = store.studies.progress(uid).checked_at
    tasks = list(store.tasks.scan(uid))
    # Read after the tasks, the study knows every version and period that they mention.
    report = build_report(store.studies.get(uid), tasks)
    report.checked_at = iso(checked_at) if checked_at else None
    return report


def await_answers(store: Store, uid: str, seconds: float) -> None:
    """Gives the worker a moment for labels that were only just found, and whose answers it lacks."""
    deadline = time.monotonic() + seconds
    keys = store.jobs.waiting("answer", uid)
    while keys and time.monotonic() < deadline:
        study, _, tasks = store.tasks.read(uid, keys)
        keys = [key for key, task in tasks.items() if answers_owed(study, task) - task.failures.keys()]
        time.sleep(0.1 if keys else 0)
