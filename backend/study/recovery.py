"""After Redis has lost writes: works out which tasks may have been exposed meanwhile.

Label Studio stamps a task whenever a prediction, label or note comes or goes, and we stamp it for a preview.
An export or the dashboard leaves no stamp, but shows only tasks that have all their labels.
"""

import time

from msgspec.structs import replace

from backend.clock import micros, now
from backend.label_studio.payloads import UNTOUCHED_MICROSECONDS, TaskPayload
from backend.services import Services
from backend.store import Store
from backend.store.records import Progress
from backend.study.intake import observe_listing
from blind_policy.exposure import may_disclose, presume_exposed


def recover(services: Services, uid: str, their_time: int) -> None:
    """Ends the uncertain window. `their_time` is Label Studio's clock now, rather early than late."""
    store, asked_at = services.store, now()
    # Reading through the ledger is what lets this process notice a rollback.
    study, totals, _ = store.tasks.read(uid)
    if study.uncertain_since is None:
        return
    since = study.uncertain_since + their_time - asked_at
    # The overlap may have been raised since a task was complete.
    then = store.records.get(uid, Progress).overlap or study.overlap
    tasks = (replace(task, overlap=min(task.overlap, then)) for task in store.tasks.scan(uid))
    store.tasks.update(uid, [task.key for task in tasks if may_disclose(task)], presume_exposed)

    def stamped(task: TaskPayload) -> bool:
        imported = micros(task.created_at) + UNTOUCHED_MICROSECONDS
        return task.updated_at is None or micros(task.updated_at) > max(since, imported)

    listed = services.label_studio.tasks_changed(study.project, since)
    everything = services.label_studio.export(study.project, TaskPayload, totals.tasks)
    for block in everything if listed is None else [listed]:
        observe_listing(store, study, filter(stamped, block), asked_at, presume_exposed)
    # A second rollback meanwhile may have lost what was written here.
    store.studies.update(
        uid,
        lambda current: current.recovered(now()) if current.uncertain == study.uncertain else current,
    )


def await_recovery(store: Store, uid: str, seconds: float) -> bool:
    """Leaves it to a worker: a backup may be restored only to be read, and then Label Studio is not ours."""
    store.jobs.schedule("reconcile", uid)
    deadline = time.monotonic() + seconds * store.jobs.worker_runs()
    while (waiting := store.studies.get(uid).uncertain_since is not None) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not waiting
