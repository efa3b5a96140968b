"""This checkout beside another release (`--beside`), in turns, on real Label Studio: medians."""

import time
from contextlib import ExitStack
from functools import partial
from statistics import median

from backend.local.processes import Process, answers
from benchmarks.measure import Client, header, ms, row, timed
from tests.support.model_server import ModelServer
from tests.support.project import Project, Server
from tests.support.stack import BIN, Stack

_SUGGESTIONS = 1000
_TURN = 20
_COMMANDS = (["report"], ["doctor"], ["export", "-o", "dataset.json"], ["disconnect"])


def _serve(running, folder, variables, program):
    stack = running.enter_context(Stack(folder, variables, serve=False))
    command = [program, "serve", "--port", str(stack.port)]
    stack.backend = Process("The backend", command, folder / "backend.log", stack.variables, folder)
    stack.backend.wait_until(answers(f"{stack.url}/health"))
    return stack, program


def _commands(server, stack, program, size):
    study = Project(server, stack, size)
    # Label Studio stamps tasks to the second, and those of the last second would be read twice.
    time.sleep(2)
    seconds = [timed(lambda: study.connect("prepare_ahead=0", program=program))]
    return seconds + [timed(partial(stack.cli, *words, study.id, program=program)) for words in _COMMANDS]


def _prepared(server, stack, program):
    """A client, and tasks that are answered and have no exposure yet."""
    study = Project(server, stack, _SUGGESTIONS)
    study.connect("display=before_label", program=program)
    stack.cli("prelabel", study.id, program=program)
    config = study.call("GET", study.path)["label_config"]
    fields = ("id", "created_at", "data", "overlap")
    tasks = [{name: task[name] for name in fields} for task in study.listed().values()]
    return Client(stack.port, study.uid, stack.services.ml_login()), config, tasks


def run(folder, options):
    if not options.beside:
        print("Skipped: --beside names the `blind-policy` program of the other release.")
        return
    with ExitStack() as running:
        server, model = Server(folder / "label-studio"), running.enter_context(ModelServer())
        running.enter_context(server.process)
        programs = {"this": BIN / "blind-policy", "other": options.beside.absolute()}
        sides = [
            _serve(running, folder / name, server.variables | model.variables, p)
            for name, p in programs.items()
        ]
        header("Work", "This checkout", "The other release", "Ratio")
        for size in options.projects:
            times = [[], []]
            for turn in range(16 if size <= 1000 else 4):
                for side in (turn % 2, 1 - turn % 2):
                    times[side].append(_commands(server, *sides[side], size))
            for place, (name, *_) in enumerate([["connect"], *_COMMANDS]):
                ours, theirs = (median(seconds[place] for seconds in side) for side in times)
                row(f"`{name}`, {size:,} tasks", f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}")

        prepared, times = [_prepared(server, *side) for side in sides], [[], []]
        for start in range(0, _SUGGESTIONS, _TURN):
            for side in (start // _TURN % 2, 1 - start // _TURN % 2):
                client, config, tasks = prepared[side]
                times[side] += [
                    client.predict([task], config=config) for task in tasks[start : start + _TURN]
                ]
        ours, theirs = map(median, times)
        row("A prepared `/predict`", ms(ours, 2), ms(theirs, 2), f"{ours / theirs:.2f}")
