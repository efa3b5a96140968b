"""The Redis that servers start for themselves, while it and they stall and die."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import httpx
import pytest
from redis import RedisError

from backend.environment import Environment
from backend.local.file_locks import is_owned
from backend.local.processes import Process, answers, free_port
from backend.local.redis_server import own_redis, redis_url, start_redis
from backend.store.connection import open_redis
from blind_policy.errors import UserError
from tests.support import ROOT, eventually
from tests.support.stack import BIN, no_label_studio

# The demo and `serve` both hold Redis in this way.
USER = """
import pathlib, signal, sys
from backend.local.redis_server import own_redis
# A shell starts a background job with this signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
with own_redis(pathlib.Path(sys.argv[1])):
    print("ready", flush=True)
    signal.pause()
"""


class Home:
    def __init__(self, path, running, variables):
        self.path, self.folder, self.running = path, path / "redis", running
        self.variables = {**variables, **no_label_studio(), "BLIND_POLICY_HOME": str(path), "REDIS_URL": ""}

    @property
    def url(self):
        return (self.folder / "url").read_text()

    def start(self, kind="user"):
        port = free_port()
        command = {
            "user": [sys.executable, "-c", USER, self.folder],
            "serve": [BIN / "blind-policy", "serve", "--port", str(port), "--processes", "1"],
            "gunicorn": [BIN / "gunicorn", "--bind", f"127.0.0.1:{port}", "--no-control-socket", "_wsgi:app"],
        }[kind]
        process = Process(kind, command, self.path / f"{port}.log", self.variables, ROOT)
        process.url = f"http://127.0.0.1:{port}"
        healthy = answers(f"{process.url}/health")
        process.ready = lambda: "ready" in process.log.read_text().split() if kind == "user" else healthy()
        return self.running.enter_context(process)

    def started(self, kind="user"):
        process = self.start(kind)
        return process.wait_until(process.ready, 100)

    def ask(self, *command):
        with suppress(RedisError), open_redis(self.url) as redis:
            return redis.execute_command(*command)

    def pid(self):
        return (self.ask("INFO") or {}).get("process_id")

    def keeper(self):
        parent = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(self.pid())]))
        # An orphan's parent is some other program, which the test must not kill.
        assert str(self.folder) in subprocess.getoutput(f"ps -ww -o args= -p {parent}")
        return parent

    def starts(self):
        return len(re.findall("Redis is starting", (self.folder / "redis.log").read_text()))

    def start_as_the_earlier_release(self):
        url, process = start_redis(self.folder, free_port(), "earlier")
        (self.folder / "url").write_text(url)
        return self.running.enter_context(process)


@pytest.fixture
def home(tmp_path, model):
    with ExitStack() as running:
        yield (home := Home(tmp_path, running, model.variables))
    home.ask("SHUTDOWN")


@pytest.mark.parametrize("earlier", [False, True])
def test_stalled_redis_is_waited_for_and_never_doubled(home, earlier):
    home.start_as_the_earlier_release() if earlier else home.started()
    url, pid = home.url, home.pid()
    os.kill(pid, signal.SIGSTOP)
    try:
        second = home.start("serve")
        eventually(lambda: "Waiting for the Redis" in second.log.read_text() or home.starts() > 1, 100)
        assert home.starts() == 1
    finally:
        os.kill(pid, signal.SIGCONT)
    second.wait_until(second.ready, 100)
    assert (home.url, home.pid(), home.starts()) == (url, pid, 1)


def test_servers_that_start_together_get_one_redis(home):
    for user in [home.start() for _ in range(4)]:
        user.wait_until(user.ready, 100)
    assert home.starts() == 1


@pytest.mark.parametrize("kind", ["serve", "gunicorn"])
def test_redis_comes_back_at_its_address_and_goes_with_a_killed_server(home, kind):
    server = home.started(kind)
    url, pid = home.url, home.pid()
    home.ask("SET", "label", "kept")
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: home.pid() not in (None, pid))
    assert redis_url(Environment(home.variables)) == url and home.ask("GET", "label") == b"kept"
    login = "label-studio", "wrong"
    eventually(lambda: httpx.post(f"{server.url}/setup", json={}, auth=login, timeout=30).status_code == 401)

    # The master alone, so that its workers have to notice.
    os.kill(server._child.pid, signal.SIGKILL)
    eventually(lambda: not home.pid() and not is_owned(home.folder / "keeper.lock"), 60)


def test_second_server_outlasts_the_first_and_the_last_takes_redis_along(home):
    first, second = home.started("serve"), home.started("serve")
    url, pid = home.url, home.pid()
    first.stop()
    home.started().stop(signal.SIGINT)
    assert (home.url, home.pid()) == (url, pid)
    second.stop()
    with pytest.raises(UserError, match="No Redis is running"):
        redis_url(Environment(home.variables))
    home.started()
    assert home.url == url


def test_killed_keeper_is_replaced(home):
    user, pid = home.started(), home.pid()
    os.kill(home.keeper(), signal.SIGKILL)
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: home.pid() not in (None, pid))
    os.kill(home.keeper(), signal.SIGKILL)
    user.stop(signal.SIGINT)
    assert not home.pid() and home.starts() == 2


def test_folder_of_the_earlier_release_opens_even_if_its_port_is_taken(home):
    with home.start_as_the_earlier_release():
        home.ask("SET", "label", "kept")
    with (
        socket.create_server(("127.0.0.1", urlsplit(before := home.url).port)),
        own_redis(home.folder) as url,
    ):
        assert url == home.url != before and home.ask("GET", "label") == b"kept"


def test_redis_of_the_earlier_release_is_stopped_only_once_nobody_uses_it(home):
    home.start_as_the_earlier_release()
    with open_redis(home.url) as earlier_server:
        earlier_server.ping()
        home.started().stop(signal.SIGINT)
        assert earlier_server.ping()
    home.started().stop(signal.SIGINT)
    assert not home.pid()


def test_redis_that_cannot_start_says_so(home):
    with own_redis(home.folder):
        home.ask("SET", "label", "kept")
    next(home.folder.glob("appendonlydir/*.incr.aof")).write_text("*1\r\nnonsense\r\n" * 9)
    with pytest.raises(UserError, match=r"redis\.log"), own_redis(home.folder):
        pass
    assert home.starts() <= 4
