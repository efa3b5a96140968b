"""The background threads: one applies webhooks, one watches the clock, and the others run jobs."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from backend.label_studio import LabelStudioError
from backend.store import UNAVAILABLE, Store
from backend.store.events import Event
from backend.store.failures import why_withheld
from backend.store.jobs import Job, JobType
from backend.store.studies import NoStudy
from backend.sync.intake import observe
from blind_policy.errors import UserError

log = logging.getLogger(__name__)

_RECONCILE_AFTER_EVENT = 10.0
_PROJECT_GONE = 3600.0
_TICK = 0.1

Run = Callable[[Job], float | None]
"""Gives the seconds after which the job is due again, if it is."""
RunMany = Callable[[str, Sequence[Job]], None]
"""For the jobs of one study, which it has to finish itself."""


class Worker:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._due: defaultdict[JobType, threading.Event] = defaultdict(threading.Event)
        self._caught_up = False

    def start(self, single: Mapping[JobType, tuple[int, Run]], many: Mapping[JobType, RunMany]) -> None:
        """`single` gives each type of job threads of its own, so that a reveal never waits for a listing.

        Without any, this is a command's stand-in: it applies no webhooks, and does not count as a worker.
        """
        loops: list[Callable[[], None]] = [partial(self._run_many, *pair) for pair in many.items()]
        for kind, (threads, run) in single.items():
            loops += [partial(self._run_one, kind, run)] * threads
        for loop in (*loops, partial(self._watch, bool(single)), *[self._apply_events] * bool(single)):
            threading.Thread(target=self._forever, args=[loop], name="worker", daemon=True).start()

    def _forever(self, step: Callable[[], None]) -> None:
        while True:
            with self._logging_failure():
                step()
                continue
            time.sleep(0.5)

    @contextmanager
    def _logging_failure(self) -> Iterator[None]:
        try:
            yield
        except UNAVAILABLE as error:
            if self._caught_up:
                log.error("%s", why_withheld(error))
            # Webhooks are refused meanwhile, and Label Studio does not send them again.
            self._caught_up = False
        except UserError as error:
            log.error("%s", error)
        except Exception:
            log.exception("A background step failed, and will be tried again")

    def _watch(self, pulse: bool) -> None:
        if pulse:
            self._store.jobs.pulse()
        for _ in range(20):
            for kind in self._store.jobs.due():
                self._due[kind].set()
            time.sleep(_TICK)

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
            except UNAVAILABLE:
                raise
            except NoStudy:
                events.done(name)
            except Exception:
                log.exception("Webhook %s could not be applied", name.decode())
                events.failed(name, stored)
            else:
                events.done(name)

    def _apply(self, event: Event) -> None:
        observe(self._store, event.uid, event.sightings)
        self._due["reveal"].set()
        # Deletions and project changes say too little to act on, so Label Studio is asked at once.
        self._store.jobs.schedule(
            "reconcile", event.uid, delay=_RECONCILE_AFTER_EVENT if event.sightings else 0
        )
        self._store.jobs.schedule("prepare", event.uid, delay=1)

    def _take(self, kind: JobType, count: int) -> list[Job]:
        self._due[kind].wait(5)
        self._due[kind].clear()
        if jobs := self._store.jobs.take(kind, count):
            self._due[kind].set()
        return jobs

    def _run_one(self, kind: JobType, run: Run) -> None:
        for job in self._take(kind, 1):
            with self._store.jobs.retried_on_failure([job]):
                try:
                    again_in = run(job)
                except UserError as error:
                    if not _is_gone(error):
                        raise
                    has_study = not isinstance(error, NoStudy)
                    again_in = _PROJECT_GONE if kind == "reconcile" and has_study else None
            self._store.jobs.finish(job, again_in)

    def _run_many(self, kind: JobType, run: RunMany) -> None:
        by_study: defaultdict[str, list[Job]] = defaultdict(list)
        for job in self._take(kind, 200):
            by_study[job.uid].append(job)
        for uid, jobs in by_study.items():
            # One study's failure must not hold the others' jobs up.
            with self._logging_failure(), self._store.jobs.retried_on_failure(jobs):
                try:
                    run(uid, jobs)
                except UserError as error:
                    if not _is_gone(error):
                        raise
                    self._store.jobs.cancel(kind, uid, [job.task for job in jobs])


def _is_gone(error: UserError) -> bool:
    return isinstance(error, NoStudy) or (isinstance(error, LabelStudioError) and error.status == 404)
