"""Starts a server as a child process, waits until it answers, and stops it with all its children."""

import os
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

lazy import httpx

from backend.clock import comes_true
from blind_policy.errors import UserError

LOOPBACK = "127.0.0.1"


class Process:
    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        log: Path,
        variables: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        inherited: Sequence[int] = (),
    ) -> None:
        self.name = name
        self.log = log
        with log.open("ab") as output:
            # In its own session Ctrl-C reaches only us, and we stop the children in a safe order.
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, **(variables or {})},
                cwd=cwd,
                pass_fds=inherited,
                start_new_session=True,
            )

    def check(self) -> None:
        if self._child.poll() is not None:
            raise UserError(f"{self.name} has stopped; see {self.log}.")

    def wait_until(self, ready: Callable[[], bool], seconds: float = 300) -> Self:
        try:
            if not comes_true(lambda: ready() or self.check(), seconds):
                raise UserError(f"{self.name} did not start within {seconds:.0f} s; see {self.log}.")
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self, first: signal.Signals = signal.SIGTERM) -> None:
        if self._child.returncode is not None:
            return
        for how in (first, signal.SIGKILL):
            self.send(how)
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(10)

    def send(self, how: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, how)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def free_port(preferred: int = 0) -> int:
    with suppress(OSError), socket.create_server((LOOPBACK, preferred)) as probe:
        return int(probe.getsockname()[1])
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def answers(url: str) -> Callable[[], bool]:
    def ready() -> bool:
        try:
            return httpx.get(url, timeout=5, trust_env=False).is_success
        except httpx.HTTPError:
            return False

    return ready
