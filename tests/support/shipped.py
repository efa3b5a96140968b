"""Label Studio's own templates, each with a task, and with what a stand-in model or backend says of it."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import yaml
from label_studio_sdk.converter.brush import mask2rle

from backend.label_studio.label_config import read_config
from backend.local.programs import label_studio_program
from blind_policy.controls.boxes import Boxes
from blind_policy.controls.masks import Masks
from blind_policy.controls.per_region import PerRegion
from blind_policy.controls.relations import Relations
from blind_policy.controls.shapes import Shapes
from blind_policy.controls.tracks import Tracks
from tests.support.model_server import example_of

SAMPLES = "/static/samples"
IMAGE, IMAGE_SIZE = f"{SAMPLES}/sample.jpg", (403, 600)
AUDIO = f"{SAMPLES}/game.wav"
TEXT = "🙂 Shipped from Lyon to Oslo."
_DATA = {
    "Image": IMAGE,
    "Audio": AUDIO,
    "Video": f"{SAMPLES}/opossum_snow.mp4",
    "Pdf": f"{SAMPLES}/sample.pdf",
    "HyperText": f"<style>p {{color: teal}}</style>\n<h1>A&amp;B</h1>\n<p>{TEXT}</p>",
    "Paragraphs": [{"author": "Ann", "role": "user", "text": said, "content": said} for said in ("Hi", TEXT)],
    "Table": {"from": "Lyon"},
    "List": [{"id": name, "title": f"Item {name}"} for name in "abc"],
}
_BOX = {"x": 10, "y": 10, "width": 40, "height": 30, "rotation": 0}


@cache
def site():
    (folder,) = Path(label_studio_program()).parents[1].glob("lib/*/site-packages/label_studio")
    return folder


@cache
def templates():
    paths = sorted((site() / "annotation_templates").rglob("*.yml"))
    return {path.parent.name: yaml.safe_load(path.read_text())["config"] for path in paths}


def task_for(config):
    config = re.sub(r"<!--.*?-->", "", config, flags=re.DOTALL)
    data = {}
    for tag, attribute, name in re.findall(r'<(\w+)\s[^>]*?\b(value|valueList)="\$(\w+)"', config):
        value = (
            [{"value": "A"}, {"value": "B"}] if tag.endswith(("Labels", "Choices")) else _DATA.get(tag, TEXT)
        )
        if tag == "TimeSeries":
            columns = ",".join(re.findall(r'<Channel\s[^>]*?column="(\w+)"', config))
            dated = "&tf=%25Y-%25m-%25d%20%25H:%25M:%25S.%25f" * ("timeFormat" in config)
            value = f"/samples/time-series.csv?time=time&values={columns}&sep=,{dated}"
        data.setdefault(name, [value, value] if attribute == "valueList" else value)
    return data


def reply_to(schema):
    """The first choice everywhere, the spans Lyon and Oslo, a relation between them, and items reversed."""
    lyon, oslo = {"quote": "Lyon", "before": "from"}, {"quote": "Oslo", "before": "to"}

    def field(part):
        item = part.get("items", {})
        if "quote" in item.get("properties", ()):
            return [example_of(item) | quote for quote in (lyon, oslo)]
        if "from" in item.get("properties", ()):
            return [example_of(item) | {"from": lyon, "to": oslo}]
        if part["type"] == "object":
            return {name: ["cba"[n]] for n, name in enumerate(part["properties"])}
        return item["enum"][::-1] if item.get("enum") == [*"abc"] else example_of(part)

    return {name: field(part) for name, part in schema["properties"].items()}


def prediction_for(config, data):
    """One region from each control that marks them, and the first choice everywhere else."""
    items, regions = [], {}
    for control in read_config(config).form.narrowed((), False).for_task(data).controls:
        item = {"from_name": control.name, "to_name": control.to_name, "type": control.result_type}
        if isinstance(control, Relations):
            ends = {"from_id": items[0]["id"], "to_id": items[-1]["id"], "labels": [control.options[0].text]}
            items.append({"type": "relation", "direction": "right", **ends})
        elif control.DRAWN:
            labels = {control.labels_key: [option.stored[0] for option in control.options[:1]]}
            value = (place := _place(control, config)) | (labels if control.options else {})
            size = dict(zip(("original_height", "original_width"), IMAGE_SIZE, strict=True))
            page = {"item_index": 1} if "valueList" in config else {}
            items.append(
                item | size | page | {"id": regions.setdefault(str(place), control.name), "value": value}
            )
        else:
            inner = control.inner if isinstance(control, PerRegion) else control
            (value,) = inner.answer(example_of(inner.schema()), {})
            ids = regions.values() if control.follows else [control.name]
            items += [item | {"id": own, "value": value} for own in ids]
    return items


def _place(control, config):
    kind = control.result_type
    if isinstance(control, Masks):
        pixels = np.zeros(IMAGE_SIZE, np.uint8)
        pixels[100:300, 200:500] = 255
        return {"format": "rle", "rle": mask2rle(pixels)}
    if isinstance(control, Tracks):
        keys = [_BOX | {"frame": n, "time": n / 25, "x": n, "enabled": n == 1} for n in (1, 20)]
        return {"sequence": keys, "framesCount": 100, "duration": 4}
    if isinstance(control, Shapes | Boxes):
        shapes = {
            "polygon": {"points": [[55, 50], [90, 55], [70, 90]]},
            "ellipse": {"x": 30, "y": 70, "radiusX": 10, "radiusY": 15},
            "keypoint": {"x": 80, "y": 20, "width": 1},
        }
        return shapes.get(kind.removesuffix("labels"), _BOX)
    if kind == "timelinelabels":
        return {"ranges": [{"start": 3, "end": 20}]}
    if "timeFormat" in config:
        return {"start": "2020-01-05 00:00:00.000000", "end": "2020-01-25 00:00:00.000000"}
    return {"start": 1, "end": 3.5 if kind == "labels" else 20}
