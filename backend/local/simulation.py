"""`demo --simulate`: a second project, in which simulated annotators label with a simulated model.

The real small model needs a second per task, which would leave the dashboard thin for many minutes.
"""

import json
import logging
import random
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from werkzeug import Request, Response
from werkzeug.serving import make_server

from backend.label_studio import TITLE as MARKER
from backend.label_studio.client import LabelStudio
from backend.local.processes import LOOPBACK, free_port

TITLE = "Simulated annotators and model"
_TASKS = 600
_LABELLED = 300
_PHRASES = {
    "Positive": ["works perfectly", "was a delight", "is better than I hoped"],
    "Negative": ["broke in a week", "was a let-down", "is not worth the money"],
    "Neutral": ["arrived on Tuesday", "does what it says", "comes in two sizes"],
}
_THINGS = ["kettle", "lamp", "backpack", "keyboard", "tent", "blender", "radio"]


class _Person(NamedTuple):
    """`follows` is the chance of taking a suggestion that they would not have chosen."""

    name: str
    follows: float
    seconds_to_accept: float


_PEOPLE = [_Person("careful", 0.0, 7), _Person("anchored", 0.8, 5), _Person("rubber-stamper", 1.0, 0.8)]


def simulated_tasks() -> list[dict[str, str]]:
    rng, phrases = random.Random(0), [phrase for group in _PHRASES.values() for phrase in group]
    return [
        {"text": f"Simulated review {n}: the {rng.choice(_THINGS)} {rng.choice(phrases)}."}
        for n in range(_TASKS)
    ]


def _judge(text: str, rng: random.Random, accuracy: float) -> str:
    truth = next(label for label, phrases in _PHRASES.items() if any(phrase in text for phrase in phrases))
    return truth if rng.random() < accuracy else rng.choice([label for label in _PHRASES if label != truth])


def _result(label: str, **more: str) -> list[dict[str, Any]]:
    control = {"from_name": "sentiment", "to_name": "text", "type": "choices"}
    return [{**control, "value": {"choices": [label]}, **more}]


@Request.application
def _model(request: Request) -> Response:
    predictions = []
    for task in request.get_json().get("tasks", []):
        rng = random.Random(task["data"]["text"])
        # Right three times in four, and sure of enough tasks for a partial round to be worth it.
        sure = round(rng.uniform(0.98, 1) if rng.random() < 0.62 else rng.uniform(0.3, 0.5), 3)
        label = _judge(task["data"]["text"], rng, sure)
        predictions.append(
            {"result": _result(label), "score": sure, "rationale": f"Simulated: it reads as {label.lower()}."}
        )
    return Response(
        json.dumps({"model_version": "simulated", "results": predictions}), mimetype="application/json"
    )


def start_simulated_model() -> str:
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server(LOOPBACK, free_port(9191), _model, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{LOOPBACK}:{server.port}"


def label(studio: LabelStudio, project: int, handed_off: Callable[[], bool]) -> None:
    """Through Label Studio's API, leaving the traces that its editor would.

    After the first half they label only what the stream serves first, and once it is `handed_off` the rest.
    """
    rng, sdk, ids = random.Random(), studio.sdk, {}
    known = {user.email: user.id for user in sdk.users.list()}
    for person in _PEOPLE:
        email = f"simulated-{person.name}@example.com"
        account: dict[str, Any] = {"email": email, "first_name": "Simulated", "last_name": person.name}
        ids[person] = known.get(email) or sdk.users.create(username=email, **account).id
    done = studio.project(project)[0].total_annotations_number
    wanted = (
        [task.id for task in studio.tasks(project).untouched(_LABELLED - done)] if done < _LABELLED else []
    )
    while True:
        for task in studio.tasks(project).by_id(wanted):
            opened = sdk.tasks.get(str(task.id)).dict()
            others = [x for x in _PEOPLE if ids[x] not in (label.completed_by for label in task.annotations)]
            for person in rng.sample(others, len(others))[
                : max(opened["overlap"] - len(task.annotations), 0)
            ]:
                sdk.annotations.create(task.id, completed_by=ids[person], **_annotation(opened, person, rng))
        time.sleep(1)
        wanted = studio.tasks(project).unfinished_with_prediction(MARKER)
        if not wanted and handed_off():
            wanted = [task.id for task in studio.tasks(project).untouched(_TASKS)]


def _annotation(task: dict[str, Any], person: _Person, rng: random.Random) -> dict[str, Any]:
    own, pace = _judge(task["data"]["text"], rng, 0.98), rng.lognormvariate(0, 0.3)
    if not (prediction := next((p for p in task["predictions"] if p["result"]), None)):
        return {"result": _result(own, origin="manual"), "lead_time": 8 * pace}
    suggested = prediction["result"][0]["value"]["choices"][0]
    accepts = own == suggested or rng.random() < person.follows
    return {
        "result": _result(suggested, origin="prediction")
        if accepts
        else _result(own, origin="prediction-changed"),
        "lead_time": (person.seconds_to_accept if accepts else 9) * pace,
        "parent_prediction": prediction["id"],
    }
