"""The admin's JSON API."""

from flask import Blueprint, Response

from backend.study.reporting import live_report
from backend.web.context import reply, require_login, services

routes = Blueprint("admin", __name__, url_prefix="/api")


@routes.before_request
def require_admin() -> None:
    require_login(services().admin_login(), "Log in as admin; `blind-policy password` prints the password.")


@routes.get("/projects/<int:project>/report")
def report(project: int) -> Response:
    store = services().store
    return reply(live_report(store, store.studies.uid_of(project)))
