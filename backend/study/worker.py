"""The background threads: one applies webhooks, and the others run jobs as they come due."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from redis import RedisError

from backend.label_studio.client import LabelStudioError
from backend.services import Services
from backend.store.events import Event
from backend.store.jobs import Job, Kind
from backend.store.studies import NoStudy
from backend.study.intake import observe
from backend.study.preparation import answer_labelled, prepare_window
from backend.study.reconcile import reconcile
from backend.study.reveal import reveal
from blind_policy.errors import UserError

log = logging.getLogger(__name__)

_RECONCILE_AFTER_EVENT = 10.0
_RECONCILE_EVERY = 60.0
_PROJECT_GONE = 3600.0


class Worker:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._wake = threading.Event()
        self._caught_up = False

    def start(self) -> None:
        # Each kind of job has threads of its own, so that a reveal never queues behind an export.
        loops: list[Callable[[], None]] = [self._apply_events, self._answer_labelled]
        loops += [partial(self._run_one, "reveal", self._reveal)] * 4
        loops += [partial(self._run_one, "reconcile", self._reconcile)] * 2
        loops += [partial(self._run_one, "prepare", self._prepare)]
        for step in loops:
            threading.Thread(target=self._forever, args=[step], name="worker", daemon=True).start()

    def _forever(self, step: Callable[[], None]) -> None:
        while True:
            try:
                step()
                continue
            except RedisError as error:
                if self._caught_up:
                    log.error("Redis is unreachable, so every suggestion is withheld: %s", error)
                # Webhooks are refused meanwhile, and Label Studio does not send them again.
                self._caught_up = False
            except UserError as error:
                log.error("%s", error)
            except Exception:
                log.exception("A background step failed, and will be tried again")
            time.sleep(0.5)

    def _apply_events(self) -> None:
        if not self._caught_up:
            for uid in self._store.studies.uids():
                self._store.jobs.schedule("reconcile", uid)
                self._store.jobs.schedule("prepare", uid)
            self._caught_up = True
        events = self._store.events
        for name, stored in events.take():
            try:
                self._apply(events.decode(stored))
            except RedisError:
                raise
            except Exception:
                log.exception("Webhook %s could not be applied", name.decode())
                events.failed(name, stored)
            else:
                events.done(name)

    def _apply(self, event: Event) -> None:
        observe(self._store, event.uid, event.sightings)
        self._wake.set()
        # Deletions and project changes say too little to act on, so Label Studio is asked at once.
        self._store.jobs.schedule(
            "reconcile", event.uid, delay=_RECONCILE_AFTER_EVENT if event.sightings else 0
        )
        self._store.jobs.schedule("prepare", event.uid, delay=1)

    def _run_one(self, kind: Kind, run: Callable[[Job], float | None]) -> None:
        for job in self._take(kind, 1):
            try:
                again_in = run(job)
            except NoStudy:
                again_in = None
            except LabelStudioError as error:
                if error.status != 404:
                    raise
                log.warning("%s", error)
                again_in = _PROJECT_GONE if kind == "reconcile" else None
            self._store.jobs.finish(job, again_in)

    def _take(self, kind: Kind, count: int) -> list[Job]:
        jobs = self._store.jobs.take(kind, count)
        if not jobs and kind == "reveal":
            self._wake.wait(0.2)
            self._wake.clear()
        elif not jobs:
            time.sleep(0.2)
        return jobs

    def _reveal(self, job: Job) -> None:
        reveal(self._services, job.uid, job.task)

    def _reconcile(self, job: Job) -> float | None:
        reconcile(self._services, job.uid)
        return _RECONCILE_EVERY if self._store.studies.get(job.uid).connected else None

    def _prepare(self, job: Job) -> None:
        prepare_window(self._services, job.uid)

    def _answer_labelled(self) -> None:
        by_study: defaultdict[str, list[Job]] = defaultdict(list)
        for job in self._take("answer", 100):
            by_study[job.uid].append(job)
        for uid, jobs in by_study.items():
            try:
                waits = answer_labelled(self._services, uid, [job.task for job in jobs])
            except NoStudy:
                waits = {}
            except LabelStudioError as error:
                log.warning("%s", error)
                if error.status != 404:
                    continue
                waits = {}
            for job in jobs:
                self._store.jobs.finish(job, waits.get(job.task))
