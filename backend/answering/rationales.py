"""Fetches the rationale of an answer that was given without one, once someone is going to read it."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from functools import partial

from backend.answering.answers import Answers
from backend.clock import comes_true
from backend.label_studio.client import LabelStudio
from backend.store import Store
from backend.store.jobs import Job
from backend.sync.intake import refresh
from backend.sync.notes import ask_for_rationales


def explain_queued(
    store: Store, studio: LabelStudio, answers: Answers, uid: str, jobs: Sequence[Job]
) -> None:
    wanted = [(job, *job.task.partition(" ")[::2]) for job in jobs]
    study = store.studies.get(uid)
    found = refresh(store, studio, study, [*{key for _, key, _ in wanted}])

    def finish(job: Job, _: Future[str]) -> None:
        store.jobs.finish(job)

    for job, key, version in wanted:
        if key in found and version in study.versions:
            answers.explain(study, version, *found[key]).add_done_callback(partial(finish, job))
        else:
            store.jobs.finish(job)


def await_rationales(store: Store, uid: str, wanted: Iterable[tuple[str, str]], seconds: float) -> None:
    """`wanted` are (task key, version). Those that take longer are there the next time."""
    names = ask_for_rationales(store, uid, wanted)
    comes_true(lambda: not store.jobs.pending("explain", uid, names), seconds)
