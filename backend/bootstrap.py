"""The one place where the parts are built, and where each step is handed those that it needs."""

import gc
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from backend.answering import background, prelabel
from backend.answering.answers import Answers
from backend.answering.forwarding import forward_event
from backend.answering.rationales import explain_queued
from backend.answering.suggestions import suggest
from backend.answering.traces import Traces
from backend.clock import now
from backend.datasets.answers import taking
from backend.datasets.exporting import write_export
from backend.datasets.final.card import export_final
from backend.datasets.final.estimating import estimate_of
from backend.environment import Environment
from backend.handoff import handing_over, opening, undo
from backend.label_studio.client import LabelStudio
from backend.projects import connecting, doctor, probing
from backend.reporting import live, notifications, overview
from backend.reporting.confusions import confusions_of
from backend.store import Store
from backend.store.credentials import Logins
from backend.store.jobs import JobType
from backend.suggesters.registry import Sources
from backend.sync import changes, notes, reconcile
from backend.tuning import USUAL, Tuning
from backend.worker import operations, routine
from backend.worker.catalogue import catalogue
from backend.worker.threads import Run, RunMany, Worker


class Services:
    """What the web server, the commands and the worker call."""

    def __init__(
        self,
        environment: Environment,
        redis_url: str,
        model_class: type[Any] | None = None,
        options: Mapping[str, Any] = frozendict(),
        clock: Callable[[], int] = now,
        tuning: Tuning = USUAL,
    ) -> None:
        store = self.store = Store(redis_url, clock, tuning)
        logins = Logins(environment, store.credentials)
        self.ml_login, self.admin_login = logins.ml_login, logins.admin_login
        studio = self.label_studio = LabelStudio(environment, partial(logins.ml_login, fresh=True), tuning)
        record = partial(changes.change_study, store)
        sources = self.sources = Sources(environment, store, studio, record, model_class, options)
        answers = self.answers = Answers(store, sources)

        self.suggest = partial(suggest, store, answers, Traces(store, studio), tuning)
        self.forward_event = partial(forward_event, store, sources)
        self.connect = partial(connecting.connect, store, studio, sources)
        self.change_settings = partial(connecting.change_settings, store, studio, sources)
        self.disconnect = partial(connecting.disconnect, store, studio)
        self.diagnose = partial(doctor.diagnose, store, studio)
        self.repair = partial(doctor.repair, store, studio)
        self.reconcile = partial(reconcile.reconcile, store, studio)
        self.bring_up_to_date = partial(live.bring_up_to_date, store, studio)
        self.live_report = partial(live.live_report, store, studio)
        self.summaries = partial(overview.summaries, store, studio)
        self.candidates = partial(overview.candidates, store, studio)
        self.write_export = partial(write_export, store, studio)
        self.try_prompt = partial(prelabel.try_prompt, store, studio)
        self.plan_routes = partial(opening.plan_routes, store)
        self.plan_round = partial(opening.plan_round, store, studio)
        self.open_round = partial(opening.open_round, store, studio)
        self.plan_handoff = partial(handing_over.plan_handoff, store, studio)
        self.carry_out = partial(handing_over.carry_out, store, studio)
        self.list_handoffs = partial(undo.list_handoffs, store, studio)
        self.undo_handoff = partial(undo.undo_handoff, store, studio)
        self.export_final = partial(export_final, store, studio)
        self.estimate = partial(estimate_of, store, studio)
        self.take_file = partial(taking.take_file, store, studio)
        self.take_predictions = partial(taking.take_predictions, store, studio)
        self.confusions = partial(confusions_of, store, studio)
        self._operations = catalogue(store, studio, answers)
        runs = {name: operation.run for name, operation in self._operations.items()}
        self.run_operation = partial(operations.run, store, runs)

        self.jobs: dict[JobType, tuple[int, Run]] = {
            "reveal": (4, lambda job: notes.reveal(store, studio, job.uid, job.task)),
            "reconcile": (2, partial(routine.keep_in_step, store, studio, sources)),
            "prepare": (1, lambda job: background.prepare_window(store, studio, answers, job.uid)),
            "round": (2, partial(routine.move_round, store, studio)),
            "operation": (3, lambda job: self.run_operation(job.uid)),
            "doctor": (1, partial(routine.check_health, store, studio)),
            "probe": (1, lambda job: probing.probe_model(store, sources, job.uid)),
            "notify": (1, lambda job: notifications.notify(store, studio, job.uid)),
            "deliver": (2, lambda job: notifications.deliver(store, job.uid, job.task)),
        }
        self.batch_jobs: dict[JobType, RunMany] = {
            "answer": partial(background.answer_labelled, store, studio, answers),
            "prelabel": partial(background.answer_queued, store, studio, answers),
            "explain": partial(explain_queued, store, studio, answers),
        }

    def preview(self, uid: str, name: str, order: operations.Order) -> str:
        """What the operation would do. Refuses as the operation itself would."""
        return str(self._operations[name].preview(uid, order))

    def carry_out_now(self, uid: str, name: str, order: operations.Order) -> str:
        """In this process. Says what the operation did."""
        return str(self._operations[name].run(uid, order))

    def warm_up(self) -> Services:
        """Loads the slow libraries now, so that no request waits for an import."""
        _ = self.sources.default, self.sources.remote
        if self.label_studio.is_known:
            _ = self.label_studio.sdk.tasks, self.label_studio.sdk.views
        # Otherwise each full collection walks all that was imported, and holds every request up.
        gc.freeze()
        # A request waits this long for its turn after each read or write, while a round is being reviewed.
        sys.setswitchinterval(0.0005)
        return self

    def start_worker(self) -> None:
        Worker(self.store).start(self.jobs, self.batch_jobs)

    def with_answers(self) -> Services:
        """For a command that needs answers, which a worker gives if one runs."""
        if not self.store.jobs.worker_runs():
            jobs: dict[JobType, RunMany] = {
                kind: run for kind, run in self.batch_jobs.items() if kind != "answer"
            }
            Worker(self.warm_up().store).start({}, jobs)
        return self
