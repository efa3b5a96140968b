"""What the benchmarks share."""

import http.client
import json
import subprocess
import sys
import time
from base64 import b64encode

from backend.local.processes import Process, answers, free_port
from tests.support import CONFIG, ROOT
from tests.support.stack import BIN


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def ms(seconds, digits=1):
    return f"{seconds * 1000:,.{digits}f} ms"


def p99(times):
    return sorted(times)[int(len(times) * 0.99)]


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


# A child's peak memory starts at its parent's, so a small process stands between the command and us.
_WATCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def whole_process(*command):
    """Seconds, and peak memory in MB."""
    return tuple(map(float, subprocess.check_output([sys.executable, "-c", _WATCHER, *command]).split()))


class Client:
    """As thin as can be, so that its own time does not hide the server's."""

    def __init__(self, port, uid, login=("", ""), **headers):
        self.port, self.uid, self.login = port, uid, login
        self.connection = http.client.HTTPConnection("127.0.0.1", port)
        self.headers = {"Content-Type": "application/json", **headers}
        self.headers["Authorization"] = f"Basic {b64encode(':'.join(login).encode()).decode()}"

    def request(self, path, body=None):
        encoded = body and json.dumps({"project": self.uid, **body}).encode()
        started = time.perf_counter()
        self.connection.request("POST" if body else "GET", path, encoded, self.headers)
        response = self.connection.getresponse()
        reply = response.read()
        assert response.status == 200, reply
        return time.perf_counter() - started, reply

    def predict(self, tasks, suggested=True, config=CONFIG):
        seconds, reply = self.request("/predict", {"label_config": config, "tasks": tasks})
        reply = json.loads(reply)
        assert "error" not in reply and [*map(bool, reply["results"])] == [suggested] * len(tasks), reply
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
    client.request("/setup", {"schema": CONFIG})
    client.connection.close()
    return client
