"""Each way of starting the backend, with the real label-studio-ml and from real installs."""

import os
import shutil
import subprocess
import sys

import pytest

from backend.local.processes import Process, answers
from tests.support import ROOT, eventually
from tests.support.project import Project
from tests.support.stack import BIN

TEAM_WSGI = """
from label_studio_ml.model import LabelStudioMLBase

from backend import init_app


class Keywords(LabelStudioMLBase):
    def __init__(self, word=None, **kwargs):
        super().__init__(**kwargs)
        self.word = word
        ((self.name, self.control),) = self.parsed_label_config.items()

    def predict(self, tasks, **kwargs):
        assert not tasks[0]["annotations"]
        text = tasks[0]["data"]["text"]
        if text == "raises":
            raise ValueError("WITHHELD ANSWER")
        label = "Invented" if text == "invents" else self.word
        region = {"from_name": self.name, "to_name": "text", "type": "choices", "value": {"choices": [label]}}
        return [{"result": [region], "score": 0.5}]


app = init_app(model_class=Keywords, model_dir=".", word="Neutral")
"""


def run(stack, command, cwd, **variables):
    variables = {**stack.variables, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **variables}
    stack.backend = Process("The backend", command, stack.folder / "backend.log", variables, cwd)
    stack.backend.wait_until(answers(f"{stack.url}/health"))


def runs_a_study(study, suggestion="Positive", **options):
    study.connect(**options)
    opened = [study.open(number) for number in study.ids[:25]]
    blind, shown = ([t for t in opened if bool(t["predictions"]) == side] for side in (False, True))
    assert 15 <= len(blind) <= 20
    assert shown[0]["predictions"][0]["result"][0]["value"] == {"choices": [suggestion]}
    for task in (blind[0], shown[0]):
        study.label(task["id"], suggestion)
    report = study.report(**options)
    assert (report["blind"]["agree"], report["shown"]["agree"]) == (1, 1)


@pytest.mark.parametrize("how", ["label-studio-ml", "gunicorn"])
def test_checkout_starts_the_way_ml_backends_do(how, own_stack, label_studio):
    arguments = {
        "label-studio-ml": ["start", ".", "-p", str(own_stack.port)],
        "gunicorn": ["--bind", f"127.0.0.1:{own_stack.port}", "--workers", "2", "_wsgi:app"],
    }
    run(own_stack, [BIN / how, *arguments[how]], ROOT)
    runs_a_study(Project(label_studio, own_stack))


def test_teams_own_class_runs_unchanged_behind_the_blind_policy(own_stack, label_studio, model, tmp_path):
    (tmp_path / "_wsgi.py").write_text(TEAM_WSGI)
    command = [
        BIN / "gunicorn",
        "--preload",
        "--threads",
        "8",
        "--bind",
        f"127.0.0.1:{own_stack.port}",
        "_wsgi:app",
    ]
    run(own_stack, command, tmp_path)
    study = Project(label_studio, own_stack)
    runs_a_study(study, "Neutral")

    own_stack.cli("set", study.id, "display=before_label")
    for number in study.add([{"text": "raises"}, {"text": "invents"}]):
        assert study.open(number)["predictions"] == []
    assert study.report()["model_failures"] == {"model_raised": 1, "invalid_answer": 1}
    assert "WITHHELD" not in own_stack.backend.log.read_text()
    assert not any(text.startswith(f"p{study.id} ") for text in model.texts)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_serves_connects_and_reports(source, own_stack, label_studio, tmp_path):
    def call(*command, cwd=tmp_path):
        return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout

    # A copy, so that work not yet committed is tested too.
    copy, environment = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))
    if source == "wheel":
        call(BIN / "uv", "build", "--wheel", cwd=copy)
        (package,) = copy.glob("dist/*.whl")
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@t.test", "commit", "-m", "t"],
        ):
            call("git", *words, cwd=copy)
        package = f"git+{copy.as_uri()}"
    call(BIN / "uv", "venv", "--python", sys.executable, environment)
    call(BIN / "uv", "pip", "install", "--python", environment, package)
    shutil.rmtree(copy)
    installed = call(BIN / "uv", "pip", "freeze", "--python", environment)
    assert "flask==3" in installed and "label-studio-ml" not in installed
    assert list(environment.glob("lib/*/site-packages/backend/local/sample_reviews.txt"))

    # Without REDIS_URL, `serve` runs its own Redis, the other commands find it, and it stops with `serve`.
    options = {"program": environment / "bin/blind-policy", "REDIS_URL": ""}
    command = [options["program"], "serve", "--port", str(own_stack.port)]
    run(own_stack, command, tmp_path, REDIS_URL="")
    study = Project(label_studio, own_stack)
    with own_stack.backend:
        runs_a_study(study, **options)
    assert "No Redis is running" in own_stack.cli("report", study.id, ok=False, **options)
    run(own_stack, command, tmp_path, REDIS_URL="")
    with own_stack.backend:
        assert study.report(**options)["blind"]["n"] == 1


def test_worker_runs_apart_from_the_web_server(own_stack, label_studio):
    run(
        own_stack,
        [BIN / "blind-policy", "serve", "--port", str(own_stack.port), "--no-worker"],
        own_stack.folder,
    )
    study = Project(label_studio, own_stack, 1)
    study.connect("display=after_label")
    study.label(study.ids[0], "Negative")
    assert study.note(study.ids[0]) is None
    with Process(
        "Worker", [BIN / "blind-policy", "worker"], own_stack.folder / "worker.log", own_stack.variables
    ):
        eventually(lambda: study.note(study.ids[0]))
