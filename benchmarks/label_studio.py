"""Commands on real Label Studio (SQLite), beside the time that its own API needs for the same work."""

from backend.study.reconcile import reconcile
from benchmarks.measure import header, row, timed
from tests.support import choices
from tests.support.model_server import ModelServer
from tests.support.project import Project, Server
from tests.support.stack import Stack


def snapshot(project):
    body = {"serialization_options": {"predictions": {"only_id": False}}}
    made = project.call("POST", f"{project.path}exports/", body)
    project.server.api.get(f"{project.path}exports/{made['id']}/download").raise_for_status()


def write_labels(project, ids):
    predictions = [{"task": number, "result": choices("Positive"), "model_version": "m"} for number in ids]
    project.call("POST", f"{project.path}import/predictions", predictions)
    project.action("predictions_to_annotations", ids, model_version="m")


def compare(size, name, ours, theirs):
    row(f"{size:,}", name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}")


def measure(server, stack, size):
    study, twin = Project(server, stack, size), Project(server, stack, size)
    compare(size, "`connect`", timed(study.connect), timed(lambda: snapshot(study)))
    stack.cli("prelabel", study.id)
    stack.cli("certify", study.id)
    while (status := study.report()["handoff"])["status"] == "collecting":
        for task in status["queue"]:
            study.label(task, "Positive")
    twin.connect("prepare_ahead=0")
    theirs = timed(lambda: write_labels(twin, twin.ids[70:]))
    stack.cli("disconnect", twin.id)
    compare(size, "`handoff`", timed(lambda: stack.cli("handoff", study.id)), theirs)
    study.report()
    ours = timed(lambda: stack.cli("export", study.id, "-o", "dataset.json"))
    compare(size, "`export`", ours, exporting := timed(lambda: snapshot(study)))
    compare(
        size, "reconciling, nothing changed", timed(lambda: reconcile(stack.services, study.uid)), exporting
    )
    study.call("POST", "/api/predictions/", {"task": study.ids[0], "result": choices("Neutral")})
    study.action("delete_tasks_predictions", study.ids[1:3])
    compare(
        size, "reconciling, by full export", timed(lambda: reconcile(stack.services, study.uid)), exporting
    )
    stack.cli("disconnect", study.id)


def run(folder, options):
    server = Server(folder / "label-studio")
    with server.process, ModelServer() as model, Stack(folder, server.variables | model.variables) as stack:
        header("Tasks", "Work", "blind-policy", "Label Studio alone", "Ratio")
        # Label Studio's own share takes minutes already at this size.
        for size in sorted({min(size, 10_000) for size in options.sizes}):
            measure(server, stack, size)
