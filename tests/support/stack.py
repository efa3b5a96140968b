"""A real Redis and a real backend process, which tests may kill and restart."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryFile

from backend.bootstrap import Services
from backend.clock import now
from backend.environment import Environment
from backend.label_studio.client import LabelStudio
from backend.local.processes import answers, free_port
from backend.local.redis_server import start_redis
from backend.local.servers import start_backend
from backend.tuning import Tuning
from tests.support.preloaded import Child, Forked

BIN = Path(sys.executable).parent


def no_label_studio():
    return {"LABEL_STUDIO_URL": f"http://127.0.0.1:{free_port()}", "LABEL_STUDIO_API_KEY": "unused"}


def gateway(url, token):
    return LabelStudio(Environment({"LABEL_STUDIO_URL": url, "LABEL_STUDIO_API_KEY": token}), None, Tuning())


class Stack:
    cold = True
    """Whether each command starts Python anew, as a user's does."""

    def __init__(self, folder, variables, serve=True, **tuning):
        self.folder = folder
        self.backend = None
        self._redis_port, self.port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.redis = None
        url = variables.get("REDIS_URL") or self.start_redis()
        # Nothing of the developer's own environment may steer a test towards a real service.
        unset = dict.fromkeys(["BASIC_AUTH_USER", "BASIC_AUTH_PASS", "BLIND_POLICY_ADMIN_PASSWORD"], "")
        self.variables = {**unset, "BLIND_POLICY_HOME": str(folder / "home"), "REDIS_URL": url, **variables}
        self.services = self.other_services(**tuning)
        self.store = self.services.store
        if serve:
            self.start_backend()

    def other_services(self, clock=now, **tuning):
        """As another process has them."""
        environment = Environment(self.variables)
        return Services(environment, self.variables["REDIS_URL"], clock=clock, tuning=Tuning(**tuning))

    def start_redis(self):
        url, self.redis = start_redis(self.folder / "redis", self._redis_port, "redis-password")
        return url

    def start_backend(self, **variables):
        log, variables = self.folder / "backend.log", self.variables | variables
        if self.cold:
            self.backend = start_backend(log, self.port, variables)
        else:
            self.backend = Forked("The backend", ["serve", "--port", str(self.port)], log, variables)
            self.backend.wait_until(answers(f"http://127.0.0.1:{self.port}/health"))

    def kill(self):
        self.backend.stop(signal.SIGKILL)

    def cli(self, *words, ok=True, quiet=True, program=None, **variables):
        words, environment = [*map(str, words)], {**os.environ, **self.variables, **variables}
        with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
            if program or self.cold:
                command = [program or BIN / "blind-policy", *words]
                child = subprocess.Popen(
                    command, env=environment, cwd=self.folder, stdout=output, stderr=errors
                )
            else:
                child = Child(words, environment, self.folder, output, errors)
            status, _, _ = child.wait(), output.seek(0), errors.seek(0)
            stdout, stderr = output.read(), errors.read()
        assert (status == 0) == ok, stdout + stderr
        if quiet and not ok:
            assert stdout == "" and stderr.count("\n") == 1, stderr
        return stdout if ok else stderr

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.backend:
            self.kill()
        if self.redis:
            self.redis.stop()
