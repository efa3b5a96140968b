"""Has a worker carry an operation out, since only a worker is sure to have the model, and waits for it."""

import threading
import time

from backend.bootstrap import Services
from backend.progress import progress
from backend.store.records import Activity
from backend.worker import operations
from blind_policy.errors import UserError


def follow(services: Services, uid: str, name: str, order: operations.Order) -> str:
    """Without a worker, this process does the work. Ctrl-C stops it in either case."""
    store = services.store
    operations.start(store, uid, name, order)
    here = threading.Thread()
    try:
        while (activity := store.records.get(uid, Activity)).running:
            if not (here.is_alive() or store.jobs.worker_runs()):
                (here := threading.Thread(target=services.run_operation, args=[uid], daemon=True)).start()
            if activity.total:
                progress(activity.text.rpartition(":")[0], activity.done, activity.total)
            time.sleep(0.05)
    except KeyboardInterrupt:
        operations.stop(store, uid)
        if here.is_alive():
            here.join(2)
        raise
    if activity.failed:
        raise UserError(activity.text)
    return activity.text
