"""Made-up Label Studio exports, with every field that a real snapshot has."""

import json
import random

from backend.clock import iso
from blind_policy.study import SECOND
from tests.support import capture, choices

LABELS = ["Positive", "Negative", "Neutral"]
_START = 1_798_909_763 * SECOND


def simulated_tasks(count, seed=0):
    """One in five is blind: its prediction was fetched after its label."""
    rng, real = random.Random(seed), capture("export-snapshot-expanded.json")[1]
    for number in range(1, count + 1):
        at, blind, model = _START + number * 20 * SECOND, rng.random() < 0.2, rng.choice(LABELS)
        person, label = (
            rng.randint(1, 12),
            model if rng.random() < (0.62 if blind else 0.85) else rng.choice(LABELS),
        )
        origin = "manual" if blind else "prediction" if label == model else "prediction-changed"
        annotation = real["annotations"][0] | {
            "id": number,
            "task": number,
            "completed_by": {
                "id": person,
                "email": f"simulated{person}@example.com",
                "first_name": "",
                "last_name": "",
            },
            "result": [choices(label, origin=origin)[0] | {"id": f"{rng.getrandbits(40):x}"}],
            "created_at": iso(at),
            "updated_at": iso(at + 25),
            "lead_time": round(rng.lognormvariate(2, 0.6), 3),
            "parent_prediction": None if blind else number,
        }
        prediction = real["predictions"][0] | {
            "id": number,
            "task": number,
            "result": [real["predictions"][0]["result"][0] | {"value": {"choices": [model]}}],
            "score": rng.random(),
            "created_at": iso(at + (5 if blind else -5) * SECOND),
        }
        text = " ".join(rng.choices(["fine", "lamp", "returned", "quickly", "the"], k=rng.randint(5, 110)))
        yield real | {
            "id": number,
            "annotations": [annotation],
            "predictions": [prediction],
            "data": {"text": f"{number} {text}"},
        }


def write_export(path, tasks):
    with path.open("w") as file:
        for number, task in enumerate(tasks):
            file.write(("," if number else "[") + json.dumps(task, separators=(",", ":")))
        file.write("]")
    return path
