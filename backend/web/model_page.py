"""The dashboard's page for the model: how it does, where it is wrong, and how to find a better one."""

from flask import Blueprint, request, url_for
from werkzeug.wrappers import Response

from backend.answering.choosing.candidates import Wish
from backend.answering.choosing.comparing import Compared
from backend.answering.choosing.improving import FEWEST_CALLS, Effort
from backend.answering.showing import prompt_for
from backend.datasets.answers.taking import How
from backend.formats.charts import confusion_chart
from backend.formats.choosing import comparison_document, confusions_document
from backend.formats.figures import minute
from backend.store.records import Activity
from backend.suggesters.registry import abilities
from backend.suggesters.versions import source_of
from backend.web import orders
from backend.web.context import services, uid_of
from backend.web.pages import asking, go_to, operate, posted, require_session, show
from backend.web.project_pages import sections_of
from backend.worker import operations
from blind_policy.errors import UserError
from blind_policy.report.questions import can_the_model_be_trusted

routes = Blueprint("model_page", __name__, url_prefix="/projects/<int:project>/model")
routes.before_request(require_session)

_PAGE = "model_page.model"
_SECTIONS = ("The model version has changed", "By class")
_DETAILS = (
    "By control",
    "By the model's label",
    "The model's confidence",
    "Other model versions",
    "Model calls",
)


@routes.get("")
def model(project: int) -> Response:
    store, uid = services().store, uid_of(project)
    study, last = store.studies.get(uid), store.records.find(uid, Compared)
    activity, report = store.records.get(uid, Activity), services().live_report(uid)
    return show(
        "model.html",
        study=study,
        prompted=abilities(source_of(study)).prompted,
        trust=can_the_model_be_trusted(study, report),
        sections=sections_of(report, _SECTIONS),
        details=sections_of(report, _DETAILS),
        activity=activity,
        stoppable=activity.running and activity.name in operations.STOPPABLE,
        last=last and last.result,
        compared=last and comparison_document(last.result),
        compared_at=last and minute(last.at),
        fewest_calls=FEWEST_CALLS,
    )


@routes.get("/confusions")
def confusions(project: int) -> Response:
    found = services().confusions(uid_of(project))
    return show("confusions.html", document=confusions_document(found), chart=confusion_chart(found))


@routes.get("/prompt")
def prompt(project: int) -> Response:
    if (typed := request.args.get("task", "").strip()) and not (typed.isdecimal() and len(typed) < 19):
        raise UserError("Give a task's number, or leave it out for the next task.")
    task = int(typed) if typed else None
    return show(
        "prompt.html", prompt=prompt_for(services().store, services().label_studio, uid_of(project), task)
    )


@routes.post("/compare")
def compare(project: int) -> Response:
    def lines(name: str) -> list[str]:
        return [line.strip() for line in request.form.get(name, "").splitlines() if line.strip()]

    uid, typed = uid_of(project), "\n".join(request.form.get("instructions", "").splitlines()).strip()
    edited = (
        "instructions" in request.form
        and typed != services().store.studies.get(uid).settings.instructions.strip()
    )
    wish = Wish(
        lines("models"),
        {"Edited instructions": typed} if edited else {},
        lines("source_urls"),
        lines("answers"),
    )
    if wish == Wish():
        raise UserError("Name a model or a backend, or edit the instructions, to have something to compare.")
    return operate(project, "compare", "Compare", orders.to_compare(uid, wish), _PAGE)


@routes.post("/improve")
def improve(project: int) -> Response:
    order = operations.Order(effort=orders.read(posted(), Effort))
    return operate(project, "improve", "Search for a better prompt", order, _PAGE)


@routes.post("/adopt")
def adopt(project: int) -> Response:
    order = orders.to_adopt(uid_of(project), orders.read(posted(), orders.Adoption))
    return operate(project, "adopt", "Adopt", order, _PAGE)


@routes.post("/answers")
def upload(project: int) -> Response:
    uid, fields, file = uid_of(project), posted(), request.files.get("file")
    comparing, how = fields.pop("then", "") == "compare", orders.read(fields, How)
    if file and file.filename:
        taken = orders.take_upload(uid, file.stream, file.filename, how)
    else:
        taken = services().take_predictions(uid, how)
    name, title = ("compare", "Compare") if comparing else ("adopt", "Use these answers")
    wish, adoption = Wish(answers=[taken.id]), orders.Adoption(answers=taken.id)
    order = orders.to_compare(uid, wish) if comparing else orders.to_adopt(uid, adoption)
    lines = [str(taken), *services().preview(uid, name, order).splitlines()]
    back, action = (url_for(endpoint, project=project) for endpoint in (_PAGE, f"model_page.{name}"))
    return asking(title, lines, back, fields={"answers": taken.id}, action=action)


@routes.post("/stop")
def stop(project: int) -> Response:
    operations.stop(services().store, uid_of(project))
    return go_to(_PAGE, project=project)
