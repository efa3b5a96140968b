"""After Redis has lost writes: works out which tasks may have been exposed meanwhile.

Label Studio stamps a task whenever a prediction, label or note comes or goes, and we stamp it for a preview
or a test request. An export or the dashboard leaves no stamp, but shows only tasks that have a label.
"""

from collections.abc import Iterable, Sequence

from backend.clock import comes_true, micros
from backend.label_studio.payloads import UNTOUCHED_MICROSECONDS, TaskPayload
from backend.store import Store
from backend.sync.intake import observe_listing, revise
from blind_policy.exposure import may_have_leaked, presume_exposed
from blind_policy.ledger import Task, mark_gone
from blind_policy.study import Study


class Recovery:
    """Goes along with one check against Label Studio, which has to read all that changed after `since`.

    `since` is where the uncertain window starts by Label Studio's clock, or None if no window is open.
    """

    def __init__(self, store: Store, uid: str, their_time: int) -> None:
        """`their_time` is Label Studio's clock now, rather early than late."""
        ahead = their_time - store.now()
        # Reading through the ledger is what lets this process notice a rollback.
        self._store, self._study = store, store.tasks.read(uid).study
        start = self._study.uncertain_since
        self.since = None if start is None else start + ahead
        if start is not None:
            labelled = [task.key for task in store.tasks.scan(uid) if may_have_leaked(task)]
            store.tasks.update(uid, labelled, presume_exposed)

    def observe(self, tasks: Sequence[TaskPayload], asked_at: int) -> dict[str, Task]:
        stamped = {task.key for task in tasks if self.since is not None and changed_after(task, self.since)}

        def doubt(study: Study, task: Task) -> None:
            if task.key in stamped:
                presume_exposed(study, task)

        return observe_listing(self._store, self._study, tasks, asked_at, doubt if stamped else None)

    def bury(self, keys: Iterable[str], asked_at: int) -> None:
        """For tasks that are gone. One that went in the window took its stamp with it, and may come back."""

        def gone(study: Study, task: Task) -> None:
            if self.since is not None:
                presume_exposed(study, task)
            mark_gone(task, asked_at)

        revise(self._store, self._study.uid, keys, gone)

    def finish(self) -> None:
        """Ends the window, unless a second rollback meanwhile may have lost what was written here."""
        if self.since is not None:
            self.since, windows = None, self._study.uncertain
            self._store.studies.update(
                self._study.uid,
                lambda study: study.recovered(self._store.now()) if study.uncertain == windows else study,
            )


def changed_after(task: TaskPayload, since: int) -> bool:
    imported = micros(task.created_at) + UNTOUCHED_MICROSECONDS
    return task.updated_at is None or micros(task.updated_at) > max(since, imported)


def await_recovery(store: Store, uid: str, seconds: float) -> bool:
    """Leaves it to a worker: a backup may be restored only to be read, and then Label Studio is not ours."""
    store.jobs.schedule("reconcile", uid)
    return comes_true(
        lambda: store.studies.get(uid).uncertain_since is None, seconds * store.jobs.worker_runs()
    )
