"""What the dashboard's pages share: the session, the templates, and the step that asks before a change."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from flask import g, redirect, request, url_for
from werkzeug.wrappers import Response

from backend.formats.html import page
from backend.web import access
from backend.web.context import services, uid_of
from backend.worker import operations


def require_session() -> Response | None:
    access.refuse_other_sites()
    if request.endpoint == "dashboard.login":
        return None
    if not access.has_session():
        wanted = request.script_root + quote(request.path)
        wanted += f"?{request.query_string.decode('latin-1')}" if request.query_string else ""
        deep = request.method == "GET" and request.endpoint != "dashboard.projects"
        return go_to("dashboard.login", next=wanted if deep else None)
    access.require_form_token()
    return None


def show(template: str, status: int = 200, **values: Any) -> Response:
    known = {"url": url_for, "token": g.get("token"), "endpoint": request.endpoint}
    known |= {name: value for name, value in (request.view_args or {}).items() if name == "project"}
    return Response(page(template, **known | values), status, mimetype="text/html")


def go_to(endpoint: str, **values: Any) -> Response:
    return redirect(url_for(endpoint, **values), 303)


def is_confirmed() -> bool:
    return request.method == "POST" and "confirmed" in request.form


def asking(
    title: str,
    lines: list[str],
    back: str,
    button: str = "",
    fields: Mapping[str, str] = frozendict(),
    action: str = "",
) -> Response:
    """The button posts the `fields` again, to this address unless there is another `action`."""
    return show(
        "message.html",
        title=title,
        lines=lines,
        fields=fields,
        confirm=button or title,
        back=back,
        action=action,
    )


def posted() -> dict[str, str]:
    return {name: value for name, value in request.form.items() if name not in ("token", "confirmed")}


def operate(project: int, name: str, title: str, order: operations.Order, page: str) -> Response:
    """Says what the operation will do and, once that is confirmed, starts it and returns to the `page`."""
    if is_confirmed():
        operations.start(services().store, uid_of(project), name, order)
        return go_to(page, project=project)
    lines = services().preview(uid_of(project), name, order).splitlines()
    return asking(title, lines, url_for(page, project=project), fields=posted())
