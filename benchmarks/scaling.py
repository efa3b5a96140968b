"""`plan`, `estimate`, `compare` and the dashboard on a half-labelled study: time, and memory taken."""

import multiprocessing
import random
import re
import resource
from functools import partial

from backend.answering.choosing.candidates import Wish, candidates_of
from backend.environment import Environment
from backend.formats import render
from backend.store.trials import Trial
from backend.web.access import COOKIE
from backend.web.app import create_app
from backend.worker.operations import Order
from benchmarks.measure import header, row, timed
from benchmarks.studies import FIRST, RATIONALE, large_study, payload
from blind_policy.form import Region
from blind_policy.ledger import Answer
from tests.support.exports import LABELS
from tests.support.model_server import ModelServer
from tests.support.stack import Stack
from tests.support.stand_in_studio import StandInStudio

SIZES = (1000, 10_000, 100_000)
RIVALS = Wish(["second", "third"])
PAGES = {
    "Overview": "",
    "Model": "/model",
    "Model: confusions": "/model/confusions",
    "Model: prompt": f"/model/prompt?task={FIRST}",
    "People": "/people",
    "Handoff": "/rounds",
    "Handoff: open a round": "/certify",
    "Handoff: answer all": "/prelabel",
    "Dataset": "/dataset",
    "Dataset: shares": "/dataset/shares",
    "Dataset: anchored labels": "/dataset/anchored",
    "Downloads": "/downloads",
    "Settings": "/settings",
    "Health": "/doctor",
}


class Texts(dict):
    def __missing__(self, number):
        return payload(number - FIRST)


class Studio(StandInStudio):
    """Stands for whichever project is asked for, and makes a task up when it is named."""

    def __init__(self):
        super().__init__(0)
        self.tasks, self.totals = Texts(), {}

    def mirror(self, store, uid):
        """With the ledger's own totals, a check finds nothing to read."""
        totals = store.tasks.read(uid).totals
        self.settings["id"] = store.studies.get(uid).project
        self.totals = {
            "task_number": totals.tasks,
            "total_annotations_number": totals.labels,
            "total_predictions_number": totals.predictions,
        }

    def _project(self, request):
        return super()._project(request) | self.totals

    def _answer(self, request):
        request.path = re.sub(r"^/api/projects/\d+", "/api/projects/1", request.path)
        return super()._answer(request)


def apart(work):
    """In a process of its own, since peak memory never falls."""
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    process = context.Process(target=lambda: results.put(work()))
    process.start()
    process.join()
    assert process.exitcode == 0
    return results.get()


def build(stack, size):
    """The rivals have answered every blind task, as after an earlier comparison."""
    uid, rng = large_study(stack, size, labelled=0.5, prepare_ahead=0).uid, random.Random(1)
    study = stack.store.studies.get(uid)
    for rival in candidates_of(stack.services.sources, study, RIVALS)[1:]:
        blind = (task for task in stack.store.tasks.scan(uid) if task.blind_from is not None)
        trials = {
            task.question: Trial(
                Answer((Region("label", {"choices": [rng.choice(LABELS)]}),), RATIONALE, 0.5)
            )
            for task in blind
        }
        stack.store.trials.put(uid, rival.applied_to(study).version, trials)
    return uid


def works(stack, studio, app, uid):
    """The commands are timed without starting Python, and without their check against Label Studio."""
    services, admin = stack.services, app.test_client()
    study = stack.store.studies.get(uid)
    studio.mirror(stack.store, uid)
    admin.set_cookie(COOKIE, stack.store.credentials.open_session(services.admin_login()[1]))

    def compare():
        order = Order(candidates=candidates_of(services.sources, study, RIVALS))
        assert "costs nothing" in services.preview(uid, "compare", order)
        services.carry_out_now(uid, "compare", order)

    def visit(path):
        assert (response := admin.get(path)).status_code == 200, (path, response.text[-600:])

    return {
        "`plan`": lambda: render(services.plan_routes(uid), "text"),
        "`estimate`": lambda: render(services.estimate(uid), "text"),
        "`compare`, 2 rivals, cached": compare,
        "Projects": partial(visit, "/"),
    } | {name: partial(visit, f"/projects/{study.project}{path}") for name, path in PAGES.items()}


def measure(app, work):
    """The best time of three, and the most memory above what the process had before."""

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    app.extensions["services"]()
    before = peak()
    return f"{min(timed(work) for _ in range(3)) * 1000:,.0f} ms, {peak() - before:.0f} MB"


def run(folder, _):
    with (
        Studio() as studio,
        ModelServer() as model,
        Stack(folder, studio.variables | model.variables, serve=False) as stack,
    ):
        app = create_app(environment=Environment(stack.variables), worker=False)
        # A small study loads the libraries and templates, so that no figure includes them.
        for work in works(stack, studio, app, uid := build(stack, 500)).values():
            work()
        columns = []
        for size in SIZES:
            stack.store.studies.discard(uid)
            uid = apart(partial(build, stack, size))
            named = works(stack, studio, app, uid)
            columns.append([apart(partial(measure, app, work)) for work in named.values()])
        header("Tasks", *(f"{size:,}" for size in SIZES))
        for cells in zip(named, *columns, strict=True):
            row(*cells)
