"""A team's own backend, on label-studio-ml's own server.

It reads its version from a file, and logs its events.
"""

from pathlib import Path

from flask import jsonify, request
from label_studio_ml.api import init_app
from label_studio_ml.model import LabelStudioMLBase


class Detector(LabelStudioMLBase):
    def predict(self, tasks, **kwargs):
        value = {"x": 10, "y": 10, "width": 40, "height": 30, "rotation": 0, "rectanglelabels": ["Car"]}
        box = {"from_name": "c", "to_name": "i", "type": "rectanglelabels", "value": value}
        return [{"result": [box], "score": 0.7, "model_version": Path("version").read_text()} for _ in tasks]


app = init_app(Detector, model_dir=".")


@app.before_request
def log_events():
    with Path("requests").open("ab") as log:
        log.write(request.path.encode() + b" " + request.get_data() + b"\n")
    return jsonify({}) if request.path == "/webhook" else None
