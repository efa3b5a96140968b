"""Commands on real Label Studio (SQLite), beside the bare API calls for the same work: means."""

import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import mean

from backend.label_studio import note
from benchmarks.measure import baseline, header, row, timed
from tests.support import CONFIG, choices
from tests.support.model_server import ModelServer
from tests.support.project import Project, Server
from tests.support.stack import Stack


def snapshot(project):
    body = {"serialization_options": {"predictions": {"only_id": False}}}
    made = project.call("POST", f"{project.path}exports/", body)
    project.server.api.get(f"{project.path}exports/{made['id']}/download").raise_for_status()
    project.call("DELETE", f"{project.path}exports/{made['id']}")


def set_up(project, url):
    """Only the writes that `connect` makes, and its one reading of the tasks."""
    project.call("POST", "/api/ml/", {"project": project.id, "url": url, "title": "constant"})
    (hook,) = project.call("GET", "/api/webhooks/", project=project.id)
    project.call("PATCH", f"/api/webhooks/{hook['id']}/", {"headers": {"X-Secret": "secret"}})
    for tab in (note.tab("Default"), note.tab(note.TAB_TITLE, note.TAB_FILTER)):
        project.call("POST", "/api/dm/views/", {"project": project.id, "data": tab})
    project.call("PATCH", project.path, {"label_config": note.with_tag(CONFIG, "/", True)})
    snapshot(project)


def write_labels(project, ids):
    predictions = [{"task": number, "result": choices("Positive"), "model_version": "m"} for number in ids]
    project.call("POST", f"{project.path}import/predictions", predictions)
    project.action("predictions_to_annotations", ids, model_version="m")


def measure(server, stack, constant, size):
    """Yields each kind of work with our seconds and Label Studio's."""
    study, twin = Project(server, stack, size), Project(server, stack, size)

    def quietly(action):
        """Our worker's follow-ups would otherwise slow whichever side comes next."""
        time.sleep(1)
        while stack.store.claims.is_held(f"reconcile:{uid}"):
            time.sleep(0.1)
        return timed(action)

    theirs = timed(lambda: set_up(twin, constant))
    yield "`connect`", timed(study.connect), theirs
    uid = study.uid
    stack.cli("prelabel", study.id)
    stack.cli("certify", study.id, "--whole")
    while (status := study.report()["handoff"])["status"] == "collecting":
        for task in status["queue"]:
            study.label(task, "Positive")

    ours = quietly(lambda: stack.cli("handoff", study.id))
    written = study.report()["handoff"]["machine_labels"]
    yield "`handoff`", ours, quietly(lambda: write_labels(twin, twin.ids[:written]))
    exports = {
        "`export`": lambda: stack.cli("export", study.id, "-o", "dataset.json"),
        "`export` over HTTP": lambda: study.admin("GET", "export").raise_for_status(),
    }
    # Label Studio's own time for one export varies by half, with its garbage collection.
    for name, export in [*exports.items()] * 4 if size <= 1000 else [*exports.items()][:1]:
        yield name, quietly(export), (exporting := timed(lambda: snapshot(study)))
    yield "Reconciling, nothing changed", quietly(lambda: stack.services.reconcile(uid)), exporting

    study.action("delete_tasks_predictions", study.ids[-3:])
    yield "Reconciling, by full export", timed(lambda: stack.services.reconcile(uid)), exporting
    stack.cli("disconnect", study.id)


def run(folder, options):
    with ExitStack() as running:
        server, model = Server(folder / "label-studio"), running.enter_context(ModelServer())
        running.enter_context(server.process)
        stack = running.enter_context(Stack(folder, server.variables | model.variables))
        constant = f"http://127.0.0.1:{baseline(running, folder, 'constant', model.variables).port}"
        header("Tasks", "Work", "blind-policy", "Label Studio alone", "Ratio")
        for size in options.projects:
            times = defaultdict(list)
            for _ in range(6 if size <= 1000 else 3 if size <= 10_000 else 1):
                for name, *pair in measure(server, stack, constant, size):
                    times[name].append(pair)
            for name, pairs in times.items():
                ours, theirs = map(mean, zip(*pairs, strict=True))
                row(f"{size:,}", name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}")
