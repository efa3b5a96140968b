"""The jobs that come round by themselves."""

from contextlib import suppress

from backend.handoff.rounds import step
from backend.label_studio.client import LabelStudio
from backend.projects.doctor import diagnose
from backend.store import Store
from backend.store.jobs import Job
from backend.store.records import Progress
from backend.suggesters import NoAnswer
from backend.suggesters.registry import Sources
from backend.sync.consequences import last_applied
from backend.sync.reconcile import reconcile
from backend.worker.operations import act_automatically, end_if_abandoned

_RECONCILE_EVERY = 60.0
_DOCTOR_EVERY = 600.0
_BUSY = 0.5


def keep_in_step(store: Store, studio: LabelStudio, sources: Sources, job: Job) -> float | None:
    study = store.studies.get(job.uid)
    end_if_abandoned(store, job.uid)
    if not study.connected:
        return None
    # Waiting for a command's check would keep this thread from other projects.
    if store.claims.is_held(f"reconcile:{job.uid}"):
        return _BUSY
    store.jobs.schedule("doctor", job.uid, delay=_DOCTOR_EVERY)
    if study.settings.source_url and not study.settings.source_file:
        with suppress(NoAnswer):
            sources.remote.probe(study)
    # Routine checks would slow a handoff down. A new mode cannot wait: it may withdraw suggestions.
    applied = last_applied(study, store.records.get(job.uid, Progress))
    if applied.display != study.settings.display or not store.claims.is_held(f"handoff:{job.uid}"):
        reconcile(store, studio, job.uid)
        store.jobs.schedule("round", job.uid)
    return _RECONCILE_EVERY


def move_round(store: Store, studio: LabelStudio, job: Job) -> None:
    step(store, studio, job.uid)
    act_automatically(store, studio, job.uid)


def check_health(store: Store, studio: LabelStudio, job: Job) -> None:
    if store.studies.get(job.uid).connected:
        diagnose(store, studio, job.uid, afresh=False)
