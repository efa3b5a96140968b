"""Answers `/predict`: a suggestion where the policy allows one, and `[]` in every other slot."""

import threading
import time
from collections.abc import Collection
from concurrent.futures import Future, wait
from typing import Any

from backend.answering.answers import Answers
from backend.answering.pool import Urgency
from backend.answering.traces import Traces
from backend.label_studio.payloads import PredictRequest, TaskPayload, read_task
from backend.store import Store
from backend.sync.changes import take_call
from backend.sync.intake import observe
from backend.tuning import Tuning
from blind_policy.content import NOTE_KEY
from blind_policy.exposure import expose_suggestion, is_withheld
from blind_policy.ledger import Task
from blind_policy.reveals import note_opened
from blind_policy.study import Study

# One task means that a person is looking at a spinner.
ONE_TASK_SECONDS = 20.0

WAITING_REQUESTS = 64
"""The web server has more threads than this, so a stuck model leaves some for `/health` and `/setup`."""
_waiting = threading.BoundedSemaphore(WAITING_REQUESTS)


def suggest(
    store: Store, answers: Answers, traces: Traces, tuning: Tuning, request: PredictRequest
) -> list[Any]:
    uid, started = request.project, time.monotonic()
    payloads = {payload.key: payload for payload in request.tasks}
    single = len(payloads) == 1
    begun = store.tasks.begin(uid, list(payloads) if single else [])
    study = begun.loaded.study
    if isinstance(request.label_config, str) and request.label_config != study.label_config:
        study = take_call(store, uid, request.label_config)
        if study.label_config != request.label_config:
            # Either the call is late or the config has gone back, so the task's twins are in doubt.
            return [[] for _ in request.tasks]
        begun = store.tasks.begin(uid, [])
    if not study.connected or not study.version:
        return [[] for _ in request.tasks]

    predictions: dict[str, dict[str, Any] | None] = {}

    def expose(study: Study, task: Task) -> None:
        predictions[task.key] = _prediction(study, task)

    def opened(study: Study, task: Task) -> None:
        if payloads[task.key].data.get(NOTE_KEY):
            note_opened(study, task, at)
        expose(study, task)

    # A prepared task takes one read and one write.
    at = store.now()
    sightings = [read_task(payload, study, at) for payload in request.tasks]
    tasks = observe(store, uid, sightings, then=opened if single else None, begun=begun)
    awaited = _ask(answers, study, tasks, payloads)
    if awaited or not single:
        _wait(awaited, (ONE_TASK_SECONDS if single else tuning.batch) - (time.monotonic() - started))
        # The mode may have changed during the wait, so the decision is made afresh as it is recorded.
        store.tasks.update(uid, (key for key, task in tasks.items() if not is_withheld(study, task)), expose)
    if single and predictions.get(sightings[0].key) and not sightings[0].predictions:
        traces.expect(uid, study.project, sightings[0].key)
    return [predictions.get(seen.key) or [] for seen in sightings]


def _ask(
    answers: Answers, study: Study, tasks: dict[str, Task], payloads: dict[str, TaskPayload]
) -> list[Future[str]]:
    """A withheld answer is computed too, to compare the label with, but nobody waits for it."""
    awaited = []
    for task in sorted(tasks.values(), key=lambda task: is_withheld(study, task)):
        shown = not is_withheld(study, task)
        if study.version in task.answers or (not shown and any(label.before_study for label in task.labels)):
            continue
        urgency = Urgency.BATCH if len(tasks) > 1 else Urgency.ANNOTATOR if shown else Urgency.LABELLED
        future = answers.request(study, study.version, task, payloads[task.key], urgency)
        if future and shown:
            awaited.append(future)
    return awaited


def _wait(futures: Collection[Future[str]], seconds: float) -> None:
    if futures and _waiting.acquire(blocking=False):
        try:
            wait(futures, seconds)
        finally:
            _waiting.release()


def _prediction(study: Study, task: Task) -> dict[str, Any] | None:
    answer = expose_suggestion(study, task)
    if answer is None:
        return None
    result = study.versions[study.version].form.items(answer.result)
    score = answer.stated if answer.confidence is None else answer.confidence
    return {"result": result, "score": score, "model_version": study.version}
