"""Made-up Label Studio exports, with every field that a real snapshot has, and made-up tables."""

import csv
import json
import random

from backend.clock import iso
from blind_policy.study import SECOND
from tests.support import capture, choices

LABELS = ["Positive", "Negative", "Neutral"]
ENTITIES = ["Person", "Place", "Product", "Date"]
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


def span_tasks(count, seed=0):
    """The model marks one to five spans. A person who disagrees moves, renames or removes one of them."""
    rng = random.Random(seed)
    for task in simulated_tasks(count, seed):
        (label,), (prediction,) = task["annotations"], task["predictions"]
        starts = sorted(rng.sample(range(0, 600, 15), rng.randint(1, 5)))
        marked = [(at, at + rng.randint(3, 12), rng.choice(ENTITIES)) for at in starts]
        given, kept = [*marked], "prediction" if label["parent_prediction"] else "manual"
        if label["result"][0]["value"] != prediction["result"][0]["value"]:
            start, end, name = given.pop(rng.randrange(len(given)))
            given += rng.choice([[(start, end + 1, name)], [(start, end, "Other")], []])
        if kept == "manual":
            rng.shuffle(given)
        prediction["result"] = [_span(rng, *span) for span in marked]
        label["result"] = [_span(rng, *s) | {"origin": kept if s in marked else "manual"} for s in given]
        yield task


def _span(rng, start, end, name):
    value = {"start": start, "end": end, "text": "returned lamp"[: end - start], "labels": [name]}
    names = {"from_name": "spans", "to_name": "text", "type": "labels"}
    return {"id": f"{rng.getrandbits(40):x}", **names, "value": value}


def write_table(path, count, seed=0):
    """One label for each item, by one of 12 simulated annotators. One in five is blind."""
    rng = random.Random(seed)
    with path.open("w", newline="") as file:
        write = csv.writer(file).writerow
        write(["item", "annotator", "condition", "human_label", "model_label"])
        for number in range(count):
            blind, model = rng.random() < 0.2, rng.choice(LABELS)
            label = model if rng.random() < (0.62 if blind else 0.85) else rng.choice(LABELS)
            person = f"simulated{rng.randint(1, 12)}"
            write([f"review-{number}", person, "blind" if blind else "shown", label, model])
    return path


def write_export(path, tasks):
    with path.open("w") as file:
        for number, task in enumerate(tasks):
            file.write(("," if number else "[") + json.dumps(task, separators=(",", ":")))
        file.write("]")
    return path
