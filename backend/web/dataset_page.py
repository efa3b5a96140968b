"""The dashboard's page for the dataset: the final file, and the steps that improve it."""

from typing import Any

from flask import Blueprint, request
from werkzeug.wrappers import Response

from backend.datasets.final.adjudication import tab_link
from backend.datasets.final.mending import mending
from backend.formats.finishing import estimate_document, mending_document
from backend.store.records import Activity
from backend.web import orders
from backend.web.context import services, uid_of
from backend.web.pages import operate, posted, require_session, show
from backend.worker.operations import Order
from blind_policy.cells import TotalCell
from blind_policy.finishing.sampling import FEWEST

routes = Blueprint("dataset_page", __name__, url_prefix="/projects/<int:project>/dataset")
routes.before_request(require_session)

_TASKS_PER_SECOND_OF_REST = 2000
_TITLES = {"sample": "Draw the sample", "mend": "Ask for second labels", "adjudicate": "List the conflicts"}
_PAGES = {"sample": "shares", "mend": "anchored", "adjudicate": "dataset"}


def _rest(project: int) -> int:
    """Seconds between the refreshes of a page that reads every task. They would hold suggestions up."""
    store, uid = services().store, uid_of(project)
    working = store.records.get(uid, Activity).running
    return store.tasks.read(uid).totals.tasks // (_TASKS_PER_SECOND_OF_REST * (10 if working else 1))


def _common(project: int, operation: str) -> dict[str, Any]:
    store, studio = services().store, services().label_studio
    last = store.records.get(uid_of(project), Activity)
    return {
        "connected": store.studies.get(uid_of(project)).connected,
        "activity": last
        if last.name == operation and (last.running or last.failed or operation == "adjudicate")
        else None,
        "stream": studio.stream_link(project),
    }


@routes.get("")
def dataset(project: int) -> Response:
    store, uid = services().store, uid_of(project)
    study, totals, _ = store.tasks.read(uid)
    return show(
        "dataset.html",
        title=study.title,
        tasks=totals.tasks,
        unlabelled=store.tasks.tally(uid)[1][TotalCell("unlabelled")],
        tab=tab_link(store, services().label_studio, study),
        **_common(project, "adjudicate"),
    )


@routes.get("/shares")
def shares(project: int) -> Response:
    query = orders.read(request.args, orders.Grouping)
    found = services().estimate(uid_of(project), query.by, query.margin)
    size = found.n + len(found.queue) + (found.more_labels or 0) if found.shares or found.queue else 200
    return show(
        "dataset_shares.html",
        found=found,
        document=estimate_document(found),
        size=max(FEWEST, min(size, found.population)),
        # Grouping takes an export, and each one leaves a file on Label Studio's disk.
        rest=None if query.by else _rest(project),
        **_common(project, "sample"),
    )


@routes.get("/anchored")
def anchored(project: int) -> Response:
    found = mending(services().store, uid_of(project))
    return show(
        "dataset_anchored.html",
        found=found,
        document=mending_document(found),
        rest=_rest(project),
        **_common(project, "mend"),
    )


@routes.post("/<any(sample, mend, adjudicate):name>")
def act(project: int, name: str) -> Response:
    count = 0 if name == "adjudicate" else orders.read(posted(), orders.Count).tasks
    return operate(project, name, _TITLES[name], Order(tasks=count), f"dataset_page.{_PAGES[name]}")
