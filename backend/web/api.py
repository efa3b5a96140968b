"""The admin's JSON API."""

from collections.abc import Callable
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any

from flask import Blueprint, Response, request, send_file
from msgspec import Struct
from werkzeug.exceptions import UnsupportedMediaType

from backend.answering.choosing.candidates import Wish
from backend.answering.choosing.comparing import last_comparison
from backend.answering.choosing.improving import Effort
from backend.answering.showing import prompt_for
from backend.clock import iso
from backend.datasets.answers.taking import How
from backend.datasets.final.mending import mending
from backend.datasets.final.table import KINDS
from backend.formats import MEDIA_TYPES, Subject, render
from backend.label_studio.payloads import Id, decode
from backend.reporting import live as reporting
from backend.store.records import Activity, History
from backend.web import orders
from backend.web.access import require_admin
from backend.web.context import reply, services, uid_of
from backend.web.orders import chosen_round
from backend.worker import operations
from blind_policy.certification.certificate import prove
from blind_policy.errors import UserError

routes = Blueprint("api", __name__, url_prefix="/api")
routes.before_request(require_admin)

OPERATION = "<any(certify, handoff, undo, prelabel):name>"
_FLAGS = ("dry_run", "skip_bad_rows", "from_predictions")
_ENDINGS = {"text": "txt", "markdown": "md"}


class _Connect(Struct, forbid_unknown_fields=True):
    url: str
    settings: dict[str, Any] = {}


class _Task(Struct):
    task: Id | None = None


def _body[T](shape: type[T]) -> T:
    if not request.is_json:
        raise UnsupportedMediaType("Send JSON, with Content-Type: application/json.")
    return decode(request.get_data(), shape, "The request")


def _format(*allowed: str, default: str = "json") -> str:
    if (kind := request.args.get("format", default)) not in allowed:
        raise UserError(f"format must be one of {', '.join(allowed)}.")
    return kind


def _rendered(subject: Subject, name: str, default: str = "json") -> Response:
    kind = _format(*MEDIA_TYPES, default=default)
    disposition = f'inline; filename="{name}.{_ENDINGS.get(kind, kind)}"'
    return Response(
        render(subject, kind), mimetype=MEDIA_TYPES[kind], headers={"Content-Disposition": disposition}
    )


@routes.get("/projects")
def projects() -> Response:
    return reply(services().summaries())


@routes.get("/candidates")
def candidates() -> Response:
    return reply(services().candidates())


@routes.post("/projects/<int:project>/connect")
def connect(project: int) -> Response:
    body = _body(_Connect)
    done = services().connect(project, body.url, body.settings)
    return reply({"changes": done.changes, "warnings": done.warnings})


@routes.post("/projects/<int:project>/disconnect")
def disconnect(project: int) -> Response:
    return reply({"changes": services().disconnect(project)})


@routes.get("/projects/<int:project>/report")
def report(project: int) -> Response:
    return _rendered(services().live_report(uid_of(project)), f"report-{project}")


@routes.get("/projects/<int:project>/certificate")
def certificate(project: int) -> Response:
    store, uid = services().store, uid_of(project)
    proof = prove(store.studies.get(uid), store.tasks.scan(uid), chosen_round("certificate"))
    return _rendered(proof, f"certificate-{project}")


@routes.get("/projects/<int:project>/plan")
def plan(project: int) -> Response:
    return _rendered(services().plan_routes(uid_of(project)), f"plan-{project}")


@routes.get("/projects/<int:project>/export")
def export(project: int) -> Response:
    kind = _format("json", "csv")
    write = partial(services().write_export, uid_of(project), as_csv=kind == "csv")
    return _download(f"dataset-{project}.{kind}", MEDIA_TYPES[kind], write)


@routes.get("/projects/<int:project>/final")
def final(project: int) -> Response:
    kind = _format(*KINDS, default="csv")
    return _download(
        f"final-{project}.{kind}",
        KINDS[kind],
        lambda file: services().export_final(uid_of(project), file, kind),
    )


def _download(name: str, media_type: str, write: Callable[[IO[bytes]], object]) -> Response:
    file = TemporaryFile()  # noqa: SIM115 (the response closes it)
    write(file)
    file.seek(0)
    return send_file(file, media_type, as_attachment=True, download_name=name)


@routes.get("/projects/<int:project>/card")
def card(project: int) -> Response:
    # Its JSON would hold the annotators' names, and a card is for publishing.
    _format("markdown", "html", "text", default="markdown")
    return _rendered(services().export_final(uid_of(project), None), f"card-{project}", "markdown")


@routes.get("/projects/<int:project>/estimate")
def estimate(project: int) -> Response:
    query = orders.read(request.args, orders.Grouping)
    return _rendered(services().estimate(uid_of(project), query.by, query.margin), f"estimate-{project}")


@routes.get("/projects/<int:project>/mending")
def anchored(project: int) -> Response:
    return _rendered(mending(services().store, uid_of(project)), f"mending-{project}")


@routes.post("/projects/<int:project>/<any(sample, mend):name>")
def send(project: int, name: str) -> Response:
    return _operate(project, name, operations.Order(tasks=_body(orders.Count).tasks))


@routes.get("/projects/<int:project>/disagreements")
def disagreements(project: int) -> Response:
    return reply(reporting.disagreements(services().store, uid_of(project), 200))


@routes.route("/projects/<int:project>/settings", methods=["GET", "PATCH"])
def settings(project: int) -> Response:
    if request.method == "PATCH":
        services().change_settings(uid_of(project), _body(dict[str, Any]))
    return reply(services().store.studies.get(uid_of(project)).settings.shown())


@routes.get("/projects/<int:project>/history")
def history(project: int) -> Response:
    changes = services().store.records.get(uid_of(project), History).changes
    return reply([{"at": iso(at), "setting": name, "from": old, "to": new} for at, name, old, new in changes])


@routes.route("/projects/<int:project>/doctor", methods=["GET", "POST"])
def check(project: int) -> Response:
    changes = services().repair(uid_of(project)) if request.method == "POST" else []
    diagnosis = services().diagnose(uid_of(project))
    return reply({"findings": diagnosis.findings, "passed": diagnosis.passed, "changes": changes})


@routes.route("/projects/<int:project>/<any(adjudicate):name>", methods=["GET", "POST"])
@routes.route(f"/projects/<int:project>/{OPERATION}", methods=["GET", "POST"])
def operation(project: int, name: str) -> Response:
    return _operate(project, name, operations.Order(chosen_round(name)))


def _operate(project: int, name: str, order: operations.Order) -> Response:
    plan = services().preview(uid_of(project), name, order)
    if request.method != "POST" or "dry_run" in request.args:
        return reply({"plan": plan})
    operations.start(services().store, uid_of(project), name, order)
    return reply({"plan": plan}, 202)


def _options[T](shape: type[T]) -> T:
    return _body(shape) if request.get_data() else shape()


@routes.post("/projects/<int:project>/compare")
def compare(project: int) -> Response:
    return _operate(project, "compare", orders.to_compare(uid_of(project), _options(Wish)))


@routes.post("/projects/<int:project>/improve")
def improve(project: int) -> Response:
    return _operate(project, "improve", operations.Order(effort=_options(Effort)))


@routes.post("/projects/<int:project>/adopt")
def adopt(project: int) -> Response:
    return _operate(project, "adopt", orders.to_adopt(uid_of(project), _options(orders.Adoption)))


@routes.post("/projects/<int:project>/answers")
def answers(project: int) -> Response:
    """The body is the file."""
    fields = {name: value or "true" if name in _FLAGS else value for name, value in request.args.items()}
    name, predictions = fields.pop("name", ""), fields.pop("from_predictions", "")
    uid, how = uid_of(project), orders.read(fields, How)
    return reply(
        services().take_predictions(uid, how)
        if predictions
        else orders.take_upload(uid, request.stream, name, how)
    )


@routes.get("/projects/<int:project>/prompt")
def prompt(project: int) -> Response:
    task = orders.read(request.args, _Task).task
    return reply({"prompt": prompt_for(services().store, services().label_studio, uid_of(project), task)})


@routes.get("/projects/<int:project>/comparison")
def comparison(project: int) -> Response:
    return _rendered(last_comparison(services().store, uid_of(project)).result, f"comparison-{project}")


@routes.get("/projects/<int:project>/confusions")
def confusions(project: int) -> Response:
    return _rendered(services().confusions(uid_of(project)), f"confusions-{project}")


@routes.post("/projects/<int:project>/stop")
def stop(project: int) -> Response:
    operations.stop(services().store, uid_of(project))
    return reply({}, 202)


@routes.get("/projects/<int:project>/activity")
def activity(project: int) -> Response:
    return reply(services().store.records.get(uid_of(project), Activity))
