"""Work on real Label Studio, with PostgreSQL and with SQLite, beside what Label Studio needs alone."""

import os
import random
import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import mean, median

from benchmarks.measure import baseline, header, row, timed, whole_process
from tests.support import choices
from tests.support.deployed import postgresql
from tests.support.handing_off import LOW_BAR, certify, submit
from tests.support.model_server import ModelServer
from tests.support.project import Project, Server
from tests.support.stack import BIN, Stack

# On a connection that is kept alive, each reply waits 40 ms for a delayed acknowledgement.
CLOSE = {"Connection": "close"}


def snapshot(project):
    """Label Studio's own export, in the one form that gives predictions whole."""
    body = {"serialization_options": {"predictions": {"only_id": False}}}
    made = project.call("POST", f"{project.path}exports/", body)
    project.server.api.get(f"{project.path}exports/{made['id']}/download").raise_for_status()
    project.call("DELETE", f"{project.path}exports/{made['id']}")


def write_labels(project, ids):
    predictions = [{"task": number, "result": choices("Positive"), "model_version": "m"} for number in ids]
    project.call("POST", f"{project.path}import/predictions", predictions)
    project.action("predictions_to_annotations", ids, model_version="m")


def waits(*projects):
    """The median wait for the next task in each, for a simulated annotator who takes 0.3 s a label."""
    times = defaultdict(list)
    for project in [project for project in projects for _ in range(5)] * 4:
        started = time.perf_counter()
        task = project.server.api.get(f"{project.path}next/", headers=CLOSE).raise_for_status().json()
        times[project].append(time.perf_counter() - started)
        time.sleep(0.3)
        submit(project, task["id"])
    return [median(times[project]) for project in projects]


def measure(server, stack, constant, size):
    """Yields each kind of work with our seconds and the baseline's."""
    study, twin, bare = (Project(server, stack, size) for _ in range(3))
    twin.call("POST", "/api/ml/", {"project": twin.id, "url": constant, "title": "constant"})

    def quietly(action):
        """Our worker's follow-ups would otherwise slow whichever side comes next."""
        time.sleep(1)
        while stack.store.claims.is_held(f"reconcile:{study.uid}"):
            time.sleep(0.1)
        return timed(action)

    exporting = timed(lambda: snapshot(study))
    yield "`connect`, beside an export", timed(lambda: study.connect(LOW_BAR[0], LOW_BAR[2])), exporting
    time.sleep(2)
    ours, with_constant, alone = waits(study, twin, bare)
    yield "The next task, beside a constant backend", ours, with_constant
    yield "The next task, beside no backend", ours, alone

    (answers := stack.folder / "answers.csv").write_text(
        "task,label\n" + "".join(f"{number},Positive\n" for number in study.ids)
    )
    stack.cli("prelabel", study.id, "--from", answers)
    certify(study)
    ours = quietly(lambda: stack.cli("handoff", study.id))
    written = study.report()["handoff"]["machine_labels"]
    yield "`handoff`, beside the bare calls", ours, quietly(lambda: write_labels(twin, twin.ids[-written:]))

    exporting = quietly(lambda: snapshot(study))
    command = BIN / "blind-policy", "export", str(study.id), "--final", "-o", stack.folder / "final.csv"
    ours, memory = whole_process(*command)
    yield f"`export --final`, beside an export{f' ({memory:.0f} MB)' * (size > 1000)}", ours, exporting
    if size <= 10_000:
        yield (
            "`export`, beside an export",
            timed(lambda: stack.cli("export", study.id, "-o", "all.json")),
            exporting,
        )

    stack.kill()
    study.action("delete_tasks", random.Random(size).sample(study.ids, 100))
    ours = quietly(lambda: stack.services.reconcile(study.uid))
    assert len(study.records()) == size - 100
    yield "Catching up on 100 deletions, beside an export", ours, exporting
    stack.start_backend()
    stack.cli("disconnect", study.id)


def run(folder, options):
    header("Database", "Tasks", "Work", "blind-policy", "Baseline", "Ratio")
    for database in options.databases:
        with ExitStack() as running:
            (own := folder / database).mkdir()
            variables = running.enter_context(postgresql(own / "data")) if database == "postgresql" else {}
            server, model = Server(own / "label-studio", variables), running.enter_context(ModelServer())
            running.enter_context(server.process)
            server.api.timeout = 3600
            stack = running.enter_context(Stack(own, server.variables | model.variables))
            os.environ |= stack.variables
            constant = f"http://127.0.0.1:{baseline(running, own, 'constant', model.variables).port}"
            for size in options.projects:
                times = defaultdict(list)
                for _ in range(3 if size <= 1000 else 1):
                    for name, *pair in measure(server, stack, constant, size):
                        times[name].append(pair)
                    model.reset()
                for name, pairs in times.items():
                    ours, theirs = map(mean, zip(*pairs, strict=True))
                    row(
                        database,
                        f"{size:,}",
                        name,
                        f"{ours:.3g} s",
                        f"{theirs:.3g} s",
                        f"{ours / theirs:.2f}",
                    )
