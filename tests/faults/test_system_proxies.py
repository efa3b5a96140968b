"""On macOS, a forked process that asks the system for its proxies can crash. Here it always does."""

import os
import sys
import urllib.request

import pytest

from backend.local.processes import Process, answers
from backend.system_proxies import settle_proxies
from tests.faults.test_redis_layouts import run_a_study
from tests.support import ROOT
from tests.support.receiver import Receiver
from tests.support.stack import BIN, Stack, no_label_studio

# Loads urllib.request as macOS has it, over a stand-in for the one module that only macOS has.
MAC = """
import os, sys, types
import http.client, tempfile

first = os.getpid()

def asked(answer):
    if os.getpid() != first:
        print("asked the system after a fork", file=sys.stderr, flush=True)
        os._exit(1)
    return answer

sys.modules["_scproxy"] = types.SimpleNamespace(
    _get_proxies=lambda: asked(PROXIES), _get_proxy_settings=lambda: asked({"exclude_simple": False})
)
platform, sys.platform = sys.platform, "darwin"
import urllib.request
sys.platform = platform
"""


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    monkeypatch.setattr(os, "environ", kept)


@pytest.mark.parametrize("how", ["serve", "gunicorn", "preload"])
def test_no_worker_asks_the_system(how, tmp_path, model):
    (tmp_path / "_wsgi.py").write_text("from backend import init_app\napp = init_app()\n")
    with Receiver() as proxy, Stack(tmp_path, model.variables | no_label_studio(), serve=False) as stack:
        proxies = {"http": proxy.url} if how == "gunicorn" else {}
        (tmp_path / "sitecustomize.py").write_text(f"PROXIES = {proxies}\n{MAC}")
        gunicorn = [BIN / "gunicorn", "--bind", f"127.0.0.1:{stack.port}", "--no-control-socket", "_wsgi:app"]
        command, folder = {
            "serve": ([sys.executable, "-m", "backend.cli", "serve", "--port", str(stack.port)], ROOT),
            "gunicorn": (gunicorn, ROOT),
            "preload": ([*gunicorn, "--preload"], tmp_path),
        }[how]
        variables = stack.variables | {"PYTHONPATH": str(tmp_path)}
        stack.backend = Process(how, command, tmp_path / "backend.log", variables, folder)
        stack.backend.wait_until(
            lambda: "after a fork" in stack.backend.log.read_text() or answers(f"{stack.url}/health")()
        )
        assert "after a fork" not in stack.backend.log.read_text()
        run_a_study(stack)
        assert "after a fork" not in stack.backend.log.read_text() and not proxy.requests


def test_systems_proxy_is_kept_and_the_users_own_variables_win(monkeypatch):
    monkeypatch.setattr(urllib.request, "getproxies", lambda: {"https": "http://proxy.test:3128"})
    settle_proxies()
    assert urllib.request.getproxies_environment()["https"] == "http://proxy.test:3128"
    os.environ |= (own := {"https_proxy": "http://own.test", "no_proxy": "own.test"})
    settle_proxies()
    assert own.items() <= os.environ.items()
