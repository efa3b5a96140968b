"""Answers `/predict`: a suggestion where the policy allows one, and `[]` in every other slot."""

import threading
from collections.abc import Collection
from concurrent.futures import Future, wait
from typing import Any

from backend.clock import now
from backend.label_studio.payloads import PredictRequest, read_task
from backend.services import Services
from backend.study.changes import change_study, current_form
from backend.study.intake import observe
from backend.study.pool import Urgency
from blind_policy.exposure import expose_suggestion, is_withheld
from blind_policy.ledger import Task
from blind_policy.study import Study

# One task means that a person is looking at a spinner. A batch has to beat Label Studio's 100 s.
ONE_TASK_SECONDS = 20.0
BATCH_SECONDS = 75.0

WAITING_REQUESTS = 64
"""The web server has more threads than this, so a stuck model leaves some for `/health` and `/setup`."""
_waiting = threading.BoundedSemaphore(WAITING_REQUESTS)


def suggest(services: Services, request: PredictRequest) -> list[Any]:
    store, uid = services.store, request.project
    study = store.studies.get(uid)
    if isinstance(request.label_config, str) and request.label_config != study.label_config:
        study = change_study(store, uid, label_config=request.label_config)
    if not study.connected or not study.version:
        return [[] for _ in request.tasks]

    form, at = current_form(study), now()
    sightings = [read_task(payload, form, at) for payload in request.tasks]
    tasks = observe(store, uid, sightings)
    single = len(request.tasks) == 1
    shown = {key for key, task in tasks.items() if not is_withheld(study, task)}
    awaited = []
    for payload in sorted(request.tasks, key=lambda payload: payload.key not in shown):
        # A withheld answer is computed too, since the label will be compared with it, but nobody waits.
        task = tasks[payload.key]
        if task.key not in shown and any(label.before_study for label in task.labels):
            continue
        urgency = Urgency.BATCH if not single else Urgency.ANNOTATOR if shown else Urgency.LABELLED
        future = services.answers.request(uid, study.version, task, payload, urgency)
        if future and task.key in shown:
            awaited.append(future)
    _wait(awaited, ONE_TASK_SECONDS if single else BATCH_SECONDS)

    # The mode may have changed during the wait, so the decision is made afresh as it is recorded.
    predictions = store.tasks.update(uid, list(shown), _expose)
    return [predictions.get(seen.key) or [] for seen in sightings]


def _wait(futures: Collection[Future[None]], seconds: float) -> None:
    if futures and _waiting.acquire(blocking=False):
        try:
            wait(futures, seconds)
        finally:
            _waiting.release()


def _expose(study: Study, task: Task) -> dict[str, Any] | None:
    answer = expose_suggestion(study, task, now())
    if answer is None:
        return None
    controls = {control.name: control for control in study.versions[study.version].form.controls}
    result = [
        {
            "id": f"llm{number}",
            "from_name": region.control,
            "to_name": controls[region.control].to_name,
            "type": "choices",
            "value": region.value,
        }
        for number, region in enumerate(answer.result, 1)
    ]
    return {"result": result, "score": answer.confidence, "model_version": study.version}
