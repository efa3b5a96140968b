"""The background threads: one applies webhooks, one watches the clock, and the others run jobs."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from backend.answering.background import answer_labelled, answer_queued, prepare_window
from backend.bootstrap import Services
from backend.handoff.rounds import step
from backend.label_studio.client import LabelStudioError
from backend.projects.doctor import diagnose, probe_model
from backend.reporting.notifications import deliver, notify
from backend.store import UNAVAILABLE
from backend.store.events import Event
from backend.store.jobs import Job, JobType
from backend.store.records import Progress
from backend.store.studies import NoStudy
from backend.suggesters import NoAnswer
from backend.sync.consequences import last_applied
from backend.sync.intake import observe
from backend.sync.notes import reveal
from backend.sync.reconcile import reconcile
from backend.worker import operations
from blind_policy.errors import UserError

log = logging.getLogger(__name__)

_RECONCILE_AFTER_EVENT = 10.0
_RECONCILE_EVERY = 60.0
_DOCTOR_EVERY = 600.0
_PROJECT_GONE = 3600.0
_TICK = 0.1
_BUSY = 0.5

Run = Callable[[Job], float | None]
"""Gives the seconds after which the job is due again, if it is."""


class Worker:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._due: defaultdict[JobType, threading.Event] = defaultdict(threading.Event)
        self._caught_up = False

    def start(self) -> None:
        services = self._services
        # Each kind of job has threads of its own, so that a reveal never queues behind an export.
        single: dict[JobType, tuple[int, Run]] = {
            "reveal": (4, lambda job: reveal(services, job.uid, job.task)),
            "reconcile": (2, self._reconcile),
            "prepare": (1, lambda job: prepare_window(services, job.uid)),
            "round": (2, self._round),
            "operation": (3, lambda job: operations.run(services, job.uid)),
            "doctor": (1, self._doctor),
            "probe": (1, lambda job: probe_model(services, job.uid)),
            "notify": (1, lambda job: notify(services, job.uid)),
            "deliver": (2, lambda job: deliver(services, job.uid, job.task)),
        }
        loops: list[Callable[[], None]] = [self._apply_events, self._watch]
        loops += [
            partial(self._run_one, kind, run) for kind, (count, run) in single.items() for _ in range(count)
        ]
        self._spawn(loops)
        self._spawn(
            [
                partial(self._run_many, "answer", answer_labelled),
                partial(self._run_many, "prelabel", answer_queued),
            ]
        )

    def start_prelabelling(self) -> None:
        """For a command that needs answers while no worker runs."""
        self._spawn([partial(self._run_many, "prelabel", answer_queued), partial(self._watch, pulse=False)])

    def _spawn(self, loops: Sequence[Callable[[], None]]) -> None:
        for loop in loops:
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
                log.error("Redis is unreachable, so every suggestion is withheld: %s", error)
            # Webhooks are refused meanwhile, and Label Studio does not send them again.
            self._caught_up = False
        except UserError as error:
            log.error("%s", error)
        except Exception:
            log.exception("A background step failed, and will be tried again")

    def _watch(self, pulse: bool = True) -> None:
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

    def _run_many(self, kind: JobType, run: Callable[[Services, str, Sequence[Job]], None]) -> None:
        by_study: defaultdict[str, list[Job]] = defaultdict(list)
        for job in self._take(kind, 200):
            by_study[job.uid].append(job)
        for uid, jobs in by_study.items():
            # One study's failure must not hold the others' jobs up.
            with self._logging_failure(), self._store.jobs.retried_on_failure(jobs):
                try:
                    run(self._services, uid, jobs)
                except UserError as error:
                    if not _is_gone(error):
                        raise
                    self._store.jobs.cancel(kind, uid, [job.task for job in jobs])

    def _reconcile(self, job: Job) -> float | None:
        jobs, study = self._store.jobs, self._store.studies.get(job.uid)
        operations.end_if_abandoned(self._store, job.uid)
        if not study.connected:
            return None
        # Waiting for a command's check would keep this thread from other projects.
        if self._store.claims.is_held(f"reconcile:{job.uid}"):
            return _BUSY
        jobs.schedule("doctor", job.uid, delay=_DOCTOR_EVERY)
        if study.settings.source_url:
            with suppress(NoAnswer):
                self._services.remote.probe(study)
        # Routine checks would slow a handoff down. A new mode cannot wait: it may withdraw suggestions.
        settled = last_applied(study, self._store.records.get(job.uid, Progress))
        if settled.display != study.settings.display or not self._store.claims.is_held(f"handoff:{job.uid}"):
            reconcile(self._services, job.uid)
            jobs.schedule("round", job.uid)
        return _RECONCILE_EVERY

    def _round(self, job: Job) -> None:
        step(self._services, job.uid)
        operations.act_automatically(self._services, job.uid)

    def _doctor(self, job: Job) -> None:
        if self._store.studies.get(job.uid).connected:
            diagnose(self._services, job.uid)


def _is_gone(error: UserError) -> bool:
    return isinstance(error, NoStudy) or (isinstance(error, LabelStudioError) and error.status == 404)
