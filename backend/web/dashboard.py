"""The dashboard's routes, and the pages that act. A change to a study first says what it will do."""

import re

from flask import Blueprint, redirect, request, url_for
from werkzeug.wrappers import Response

from backend.formats.report import headline
from backend.formats.terms import OPERATIONS
from backend.projects.doctor import CHECKS
from backend.store.credentials import SESSION_SECONDS
from backend.store.records import Link
from backend.web import access, project_pages, settings_page
from backend.web.api import OPERATION
from backend.web.context import services, uid_of
from backend.web.orders import chosen_round
from backend.web.pages import asking, go_to, is_confirmed, operate, require_session, show
from backend.worker import operations
from blind_policy.errors import UserError

routes = Blueprint("dashboard", __name__)
routes.before_request(require_session)

_PROJECT = "/projects/<int:project>"
routes.add_url_rule(_PROJECT, "project", project_pages.overview)
routes.add_url_rule(f"{_PROJECT}/people", view_func=project_pages.people)
routes.add_url_rule(f"{_PROJECT}/rounds", view_func=project_pages.rounds)
routes.add_url_rule(f"{_PROJECT}/downloads", view_func=project_pages.downloads)
routes.add_url_rule(f"{_PROJECT}/settings", view_func=settings_page.settings, methods=["GET", "POST"])

# A browser would take `//host` or `/\host` for another site.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


@routes.route("/login", methods=["GET", "POST"])
def login() -> Response:
    if request.method != "POST":
        return show("login.html", error=None)
    if not access.is_password(request.form.get("password")):
        return show("login.html", 401, error="That is not the password.")
    wanted = request.args.get("next", "")
    ours = _OWN_PATH.fullmatch(wanted) and wanted.startswith(f"{request.script_root}/")
    response = redirect(wanted, 303) if ours else go_to("dashboard.projects")
    session = services().store.credentials.open_session(services().admin_login()[1])
    secure = request.is_secure or request.headers.get("Origin", "").startswith("https:")
    path = request.script_root or "/"
    response.set_cookie(
        access.COOKIE, session, SESSION_SECONDS, path=path, secure=secure, httponly=True, samesite="Lax"
    )
    return response


@routes.post("/logout")
def logout() -> Response:
    services().store.credentials.close_session(request.cookies[access.COOKIE], services().admin_login()[1])
    return go_to("dashboard.login")


@routes.get("/")
def projects() -> Response:
    return show("projects.html", studies=services().summaries(), headline=headline)


@routes.route("/connect", methods=["GET", "POST"])
def connect() -> Response:
    form = request.form
    if request.method != "POST":
        return _connect_form()
    if (project := form.get("project", type=int)) is None:
        return _connect_form("Choose a project.")
    values = {"source_url": form["source_url"]} if form.get("source_url") else {}
    try:
        done = services().connect(project, form.get("url", ""), values, "new_study" in form)
    except UserError as error:
        return _connect_form(str(error))
    title, lines = f"{done.study.title} is connected", done.changes + done.warnings
    return show("message.html", title=title, lines=lines, back=_page_of(project))


def _connect_form(error: str = "") -> Response:
    store = services().store
    known = (store.records.get(uid, Link).url for uid in store.studies.uids())
    return show(
        "connect.html",
        400 if error else 200,
        candidates=services().candidates(),
        chosen=request.values.get("project", type=int),
        backend_url=request.form.get("url") or next(filter(None, known), request.url_root.rstrip("/")),
        source_url=request.form.get("source_url", ""),
        error=error,
    )


@routes.route(f"{_PROJECT}/doctor", methods=["GET", "POST"])
def doctor(project: int) -> Response:
    store, uid = services().store, uid_of(project)
    if not store.studies.get(uid).connected:
        return show("doctor.html", diagnosis=None)
    error, address = "", request.form.get("url")
    if request.method == "POST":
        try:
            services().repair(uid) if address is None else services().connect(project, address, {})
            return go_to("dashboard.doctor", project=project)
        except UserError as refusal:
            error = str(refusal)
    return show(
        "doctor.html",
        400 if error else 200,
        diagnosis=services().diagnose(uid),
        checks=CHECKS,
        error=error,
        backend_url=address or store.records.get(uid, Link).url,
    )


@routes.route(f"{_PROJECT}/{OPERATION}", methods=["GET", "POST"])
def operation(project: int, name: str) -> Response:
    uid, round_ = uid_of(project), chosen_round(name)
    if (
        name == "undo"
        and round_ is None
        and not is_confirmed()
        and len(handoffs := services().list_handoffs(uid)) > 1
    ):
        return show("undo.html", handoffs=handoffs)
    return operate(project, name, OPERATIONS[name], operations.Order(round_), "dashboard.rounds")


@routes.post(f"{_PROJECT}/stop")
def stop(project: int) -> Response:
    operations.stop(services().store, uid_of(project))
    return go_to("dashboard.rounds", project=project)


@routes.route(f"{_PROJECT}/disconnect", methods=["GET", "POST"])
def disconnect(project: int) -> Response:
    if is_confirmed():
        services().disconnect(project)
        return go_to("dashboard.projects")
    does = (
        "The ML backend, the webhook, the note's tag, our tabs and our markers are removed from Label "
        "Studio. The study is kept."
    )
    return asking("Disconnect", [does], _page_of(project))


def _page_of(project: int) -> str:
    return url_for("dashboard.project", project=project)
