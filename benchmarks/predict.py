"""`/predict` against a stand-in model that takes 500 ms."""

import http.client
import json
import statistics
import time
from base64 import b64encode
from contextlib import ExitStack

from backend.local.processes import Process, answers, free_port
from backend.study.changes import change_study
from tests.support import CONFIG, ROOT, eventually
from tests.support.model_server import ModelServer
from tests.support.stack import BIN, Stack
from tests.support.wire import WireStudy, task


class Client:
    """As thin as can be, so that its own time does not hide the server's."""

    def __init__(self, port, uid, login=("", "")):
        self.connection, self.uid = http.client.HTTPConnection("127.0.0.1", port), uid
        self.headers = {"Content-Type": "application/json"}
        self.headers["Authorization"] = f"Basic {b64encode(':'.join(login).encode()).decode()}"

    def post(self, path, **body):
        encoded = json.dumps({"project": self.uid, **body}).encode()
        started = time.perf_counter()
        self.connection.request("POST", path, encoded, self.headers)
        reply = self.connection.getresponse().read()
        return time.perf_counter() - started, json.loads(reply)

    def predict(self, tasks):
        seconds, reply = self.post("/predict", label_config=CONFIG, tasks=tasks)
        assert len(reply["results"]) == len(tasks) and all(reply["results"]), reply
        return seconds


def baseline(running, folder, name, variables):
    port = free_port()
    command = [
        BIN / "gunicorn",
        "--threads",
        "8",
        "--bind",
        f"127.0.0.1:{port}",
        f"benchmarks.baselines:{name}()",
    ]
    process = Process(name, command, folder / f"{name}.log", {**variables, "PYTHONPATH": str(ROOT)}, folder)
    running.enter_context(process.wait_until(answers(f"http://127.0.0.1:{port}/health")))
    client = Client(port, "1.1")
    client.post("/setup", schema=CONFIG)
    client.connection.close()
    return client


def run(folder):
    with ExitStack() as running:
        model = running.enter_context(ModelServer(delay=0.5))
        stack = running.enter_context(Stack(folder, model.variables))
        study = WireStudy(stack.services, stack.url, [task() for _ in range(1000)], display="after_label")
        study.predict(*study.tasks[:500])
        eventually(lambda: sum(bool(record.answers) for record in study.records().values()) == 500)
        change_study(stack.store, study.uid, {"display": "before_label"})
        clients = {
            "blind-policy": Client(stack.port, study.uid, stack.services.ml_login()),
            "model in the request": baseline(running, folder, "in_request", model.variables),
            "constant": baseline(running, folder, "constant", model.variables),
        }
        print("| Backend | One prepared task, median | p99 | 100 cold tasks |\n|---|---|---|---|")
        for name, client in clients.items():
            slow = name == "model in the request"
            # Each task is asked for once, so ours includes writing the exposure to disk.
            times = sorted(client.predict([one]) for one in study.tasks[: 10 if slow else 500])
            batches = [study.tasks[start : start + 100] for start in range(500, 600 if slow else 1000, 100)]
            cold = statistics.median(map(client.predict, batches))
            median, p99 = statistics.median(times), times[int(len(times) * 0.99)]
            print(f"| {name} | {median * 1000:.1f} ms | {p99 * 1000:.1f} ms | {cold:.3f} s |")
