"""Runs `blind-policy` in a fork of a process that has imported it already.

Each run is still a process of its own, with its own variables, folder, output and exit status. The tests
start so many that importing libraries would otherwise take much of their time.
"""

import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache

from backend.local.processes import Process
from tests.support import ROOT

_LIBRARIES = ("openai.resources.chat", "pandas", "pygal", "pyarrow.parquet", "sklearn.linear_model")
_SDK_PARTS = (
    "actions",
    "annotations",
    "ml",
    "predictions",
    "projects",
    "tasks",
    "users",
    "views",
    "webhooks",
)


@cache
def _requests():
    """Our end of the line to the preloaded process, which ends when we do."""
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    command = [sys.executable, "-m", __name__, str(theirs.fileno())]
    with theirs:
        return ours, subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()], cwd=ROOT)


class Child:
    """With those parts of `subprocess.Popen` that `Process` uses."""

    def __init__(self, words, variables, cwd, stdout, stderr):
        self._line, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_requests()[0], [b"."], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        self._line.sendall(json.dumps([words, variables, str(cwd)]).encode() + b"\n")
        self.pid, self.returncode = self._number(), None

    def _number(self):
        received = self._line.recv(8, socket.MSG_WAITALL)
        assert received, "The preloaded process has died."
        return int.from_bytes(received, signed=True)

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._line], [], [], timeout)[0]:
            self.returncode = self._number()
            self._line.close()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired("blind-policy", timeout)
        return self.returncode


class Forked(Process):
    def __init__(self, name, words, log, variables):
        self.name, self.log = name, log
        with log.open("ab") as output:
            self._child = Child(words, os.environ | variables, ROOT, output, output)


def _preload():
    import backend

    for module in pkgutil.walk_packages(backend.__path__, "backend."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    for name in (*_LIBRARIES, *(f"label_studio_sdk.{part}.client" for part in _SDK_PARTS)):
        importlib.import_module(name)
    gc.freeze()


def _become_a_command(requests):
    """Returns only in a new process, with the words that it is to run."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([requests, sys.stdin], [], [])[0]:
        line, *outputs = received = socket.recv_fds(requests, 1, 3)[1]
        if not os.fork():
            requests.close()
            return _fork_and_watch(socket.socket(fileno=line), outputs)
        for descriptor in received:
            os.close(descriptor)
    sys.exit()


def _fork_and_watch(line, outputs):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with line.makefile("rb") as request:
        words, variables, cwd = json.loads(request.readline())
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with suppress(BrokenPipeError):
            line.sendall(status.to_bytes(8, signed=True))
        os._exit(0)
    os.setsid()
    line.sendall(os.getpid().to_bytes(8, signed=True))
    line.close()
    for number, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), *outputs]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    return words


if __name__ == "__main__":
    _preload()
    sys.exit(sys.modules["backend.cli"].main(_become_a_command(socket.socket(fileno=int(sys.argv[1])))))
