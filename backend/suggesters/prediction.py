"""What a model class or another backend is given for a task, and how its prediction is checked."""

from typing import Any

import msgspec

from backend.label_studio.payloads import Item, TaskPayload, read_result
from backend.suggesters import NoAnswer, prompt
from blind_policy.content import own_data
from blind_policy.controls.base import Invalid
from blind_policy.form import Form
from blind_policy.ledger import Answer
from blind_policy.study import Study


def bare_task(study: Study, task: TaskPayload) -> dict[str, Any]:
    """Without its annotations and our note, from which a model could copy."""
    given = {"id": task.id, "project": study.project, "data": own_data(task.data), "meta": task.meta or {}}
    return {**given, "annotations": [], "predictions": []}


def first_prediction(reply: Any) -> dict[str, Any]:
    if hasattr(reply, "model_dump"):
        reply = reply.model_dump()["predictions"]
    while isinstance(reply, list) and reply:
        reply = reply[0]
    if hasattr(reply, "model_dump"):
        reply = reply.model_dump()
    if not isinstance(reply, dict):
        raise NoAnswer("invalid_answer" if reply else "refused", paid=True)
    return reply


def read_prediction(form: Form, task: TaskPayload, prediction: dict[str, Any]) -> Answer:
    """Label Studio would store any label."""
    form = form.for_task(task.data)
    texts = {item.name: item.text(item.raw(task.data)) for item in form.inputs if not item.remote}
    try:
        # Models built on NumPy give their own kinds of number.
        plain = msgspec.to_builtins(prediction["result"], enc_hook=lambda value: value.tolist())
        result = form.checked(read_result(msgspec.convert(plain, list[Item])), texts)
    except TypeError, KeyError, AttributeError, msgspec.ValidationError, Invalid:
        raise NoAnswer("invalid_answer", paid=True) from None
    if not result and not all(control.may_be_empty for control in form.controls):
        raise NoAnswer("refused", paid=True)
    score = prediction.get("score")
    confidence = (
        prompt.probability(float(score)) if score is not None and hasattr(score, "__float__") else None
    )
    return Answer(result, prompt.short(prediction.get("rationale")), confidence)
