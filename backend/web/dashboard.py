"""The admin's pages. Anything that changes a study first says what it will do."""

from typing import NamedTuple

from flask import Blueprint, request, url_for
from werkzeug.wrappers import Response

from backend.clock import iso
from backend.formats.document import Section, table
from backend.formats.report import headline, report_document
from backend.projects.doctor import CHECKS
from backend.reporting import live as reporting
from backend.reporting.notifications import signing_secret
from backend.store.credentials import SESSION_SECONDS
from backend.store.records import Activity, Diagnosis, History, Link
from backend.web import access
from backend.web.api import OPERATION
from backend.web.context import services, uid_of
from backend.web.orders import chosen_round
from backend.web.pages import asking, go_to, is_confirmed, operate, require_session, show
from backend.worker import operations
from blind_policy.errors import UserError
from blind_policy.settings import GROUPS, MODES, as_typed, choices_of, describe

routes = Blueprint("dashboard", __name__)
routes.before_request(require_session)

_OPERATIONS = {
    "certify": "Open a round",
    "handoff": "Hand off",
    "undo": "Undo the handoff",
    "prelabel": "Answer all tasks ahead",
}
_DOWNLOADS = [
    ("Report", "report", "html"),
    ("Report as JSON", "report", "json"),
    ("Dataset card", "report", "markdown"),
    ("Dataset", "export", "json"),
    ("Dataset as CSV", "export", "csv"),
]


class _Field(NamedTuple):
    name: str
    value: str
    does: str
    choices: tuple[str, ...]


@routes.route("/login", methods=["GET", "POST"])
def login() -> Response:
    if request.method != "POST":
        return show("login.html", error=None)
    if not access.is_password(request.form.get("password")):
        return show("login.html", 401, error="That is not the password.")
    response = go_to("dashboard.projects")
    session = services().store.credentials.open_session(services().admin_login()[1])
    secure = request.is_secure or request.headers.get("Origin", "").startswith("https:")
    response.set_cookie(access.COOKIE, session, SESSION_SECONDS, secure=secure, httponly=True, samesite="Lax")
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
    store, form = services().store, request.form
    if request.method != "POST":
        known = (store.records.get(uid, Link).url for uid in store.studies.uids())
        url = next(filter(None, known), request.url_root.rstrip("/"))
        return show("connect.html", candidates=services().candidates(), backend_url=url)
    if (project := form.get("project", type=int)) is None:
        raise UserError("Choose a project.")
    values = {"source_url": form["source_url"]} if form.get("source_url") else {}
    done = services().connect(project, form.get("url", ""), values)
    title, lines = f"{done.study.title} is connected", done.changes + done.warnings
    return show("message.html", title=title, lines=lines, back=_page_of(project))


@routes.get("/projects/<int:project>")
def project(project: int) -> Response:
    store, uid = services().store, uid_of(project)
    report, study = services().live_report(uid), store.studies.get(uid)
    certificate = [("Certificate", "certificate", "markdown")] if any(r.passed for r in study.rounds) else []
    return show(
        "project.html",
        document=report_document(report),
        connected=study.connected,
        findings=store.records.get(uid, Diagnosis).findings,
        activity=store.records.get(uid, Activity),
        link=report.handoff.link,
        operations={name: _OPERATIONS[name] for name in operations.offers(store, uid, report.handoff)},
        disagreements=reporting.disagreements(store, uid, 10),
        downloads=_DOWNLOADS + certificate,
        label_studio=services().label_studio.public_url,
    )


@routes.route("/projects/<int:project>/settings", methods=["GET", "POST"])
def settings(project: int) -> Response:
    store, uid, form = services().store, uid_of(project), request.form
    study = store.studies.get(uid)
    current = {name: as_typed(value) for name, value in study.settings.shown().items()}
    if request.method == "POST":
        # Only what was edited on the page is sent on, so a change made elsewhere meanwhile stays.
        edited = (name for name in current if name in form and form[name] != form.get(f"was.{name}"))
        values = {name: form[name].replace("\r\n", "\n").strip() for name in edited}
        if is_confirmed():
            services().change_settings(uid, values)
        if is_confirmed() or not values:
            return go_to("dashboard.project", project=project)
        new = study.settings.changed(values).shown()
        lines = [
            f"{name} changes from {current[name] or 'empty'} to {as_typed(new[name]) or 'empty'}. "
            + (MODES[new[name]] if name == "display" else describe(name))
            for name in values
        ]
        return asking("Review changes", lines, request.path, "Apply", values)
    changes = reversed(store.records.get(uid, History).changes)
    rows = table(
        ["Time (UTC)", "Setting", "From", "To"],
        *([iso(at)[:16].replace("T", " "), *rest] for at, *rest in changes),
    )
    groups = {
        group: [_Field(n, current[n], describe(n), choices_of(n)) for n in names]
        for group, names in GROUPS.items()
    }
    history = Section("History", [rows if rows.rows else "Nothing has been changed."])
    secret = study.settings.notify_url and signing_secret(study)
    return show("settings.html", title=study.title, groups=groups, secret=secret, history=history)


@routes.route("/projects/<int:project>/doctor", methods=["GET", "POST"])
def doctor(project: int) -> Response:
    if request.method == "POST":
        services().repair(uid_of(project))
        return go_to("dashboard.doctor", project=project)
    return show("doctor.html", diagnosis=services().diagnose(uid_of(project)), checks=CHECKS)


@routes.route(f"/projects/<int:project>/{OPERATION}", methods=["GET", "POST"])
def operation(project: int, name: str) -> Response:
    uid, round_ = uid_of(project), chosen_round(name)
    if (
        name == "undo"
        and round_ is None
        and not is_confirmed()
        and len(handoffs := services().list_handoffs(uid)) > 1
    ):
        return show("undo.html", handoffs=handoffs)
    return operate(project, name, _OPERATIONS[name], operations.Order(round_), "dashboard.project")


@routes.route("/projects/<int:project>/disconnect", methods=["GET", "POST"])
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
