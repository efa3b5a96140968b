"""Builds the Flask app, and turns errors into one plain sentence."""

import gc
import logging
import os
import re
import threading
from collections.abc import Mapping
from typing import Any

from flask import Flask, request, url_for
from werkzeug.exceptions import HTTPException
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.wrappers import Response

from backend.bootstrap import Services
from backend.environment import Environment
from backend.formats.html import content_policy
from backend.local.redis_server import redis_url
from backend.logs import start_logging
from backend.store import UNAVAILABLE
from backend.store.failures import why_withheld
from backend.store.studies import NoStudy
from backend.web import api, dashboard, dataset_page, metrics, ml, model_page, orders, pages, webhook
from backend.web.context import reply
from blind_policy.errors import UserError

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 256 * 1024 * 1024
MAX_UPLOAD_BYTES = 1024 * 1024 * 1024
MAX_ADMIN_REQUEST_BYTES = 2 * 1024 * 1024
_PREFIX = re.compile(r"(/[\w.~@:+-]+)*/?", re.ASCII)
_PAGES = {
    "dashboard": "dashboard.project",
    "model_page": "model_page.model",
    "dataset_page": "dataset_page.dataset",
}


def create_app(
    model_class: type[Any] | None = None,
    options: Mapping[str, Any] | None = None,
    environment: Environment | None = None,
    worker: bool = True,
) -> Flask:
    start_logging()
    # As under `serve`. With the default, a page that reads 100,000 tasks is a third slower.
    gc.set_threshold(50_000)
    environment = environment or Environment()
    url = redis_url(environment, start=True)
    by_process: dict[int, Services] = {}
    building = threading.Lock()

    def services() -> Services:
        # `gunicorn --preload` forks after the app is made, and threads do not survive a fork.
        with building:
            if os.getpid() not in by_process:
                by_process[os.getpid()] = built = Services(
                    environment, url, model_class, options or {}
                ).warm_up()
                if worker:
                    built.start_worker()
            return by_process[os.getpid()]

    if not services().label_studio.is_known:
        log.warning("LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY are not both set, so no project can connect.")
    app = Flask(__name__, static_folder=None)
    # These headers shape only the reply to whoever sent them, so they need no trusted proxy. X-Forwarded-For
    # would let anyone dodge the limit on failed logins.
    app.wsgi_app = ProxyFix(app.wsgi_app, x_for=0, x_proto=1, x_host=1, x_prefix=1)  # type: ignore[method-assign]
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.config["MAX_FORM_MEMORY_SIZE"] = MAX_ADMIN_REQUEST_BYTES
    app.extensions["services"] = services
    app.before_request(_check_prefix)
    for module in (api, dashboard, model_page, dataset_page, metrics):
        app.before_request_funcs.setdefault(module.routes.name, []).append(_limit_size)
        app.after_request_funcs.setdefault(module.routes.name, []).append(_harden)
    for module in (ml, webhook, api, dashboard, model_page, dataset_page, metrics):
        app.register_blueprint(module.routes)
    app.register_error_handler(HTTPException, _http_error)
    app.register_error_handler(NoStudy, lambda error: _error(409, str(error)))
    app.register_error_handler(UserError, lambda error: _error(400, str(error)))
    for family in UNAVAILABLE:
        app.register_error_handler(family, lambda error: _error(503, why_withheld(error)))
    return app


def _check_prefix() -> Response | None:
    """Every link starts with it, so it must not lead to another site. That rules out an error page too."""
    if _PREFIX.fullmatch(request.environ.get("SCRIPT_NAME", "")):
        return None
    return reply({"error": "X-Forwarded-Prefix must be a plain path, such as /blind."}, 400)


def _limit_size() -> None:
    request.max_content_length = (
        MAX_UPLOAD_BYTES if request.endpoint in orders.UPLOADS else MAX_ADMIN_REQUEST_BYTES
    )


def _harden(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = f"{content_policy()}; frame-ancestors 'none'"
    response.headers.update(
        {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store", "Referrer-Policy": "same-origin"}
    )
    return response


def _error(status: int, message: str) -> Response:
    # A person in a browser gets a page for a wrong address or a download too. A 401 has to ask for a login.
    browsing = status != 401 and "text/html" in request.accept_mimetypes.values()
    if request.blueprint in _PAGES or (browsing and request.blueprint in (None, "api")):
        return _harden(_error_page(status, message))
    # Label Studio shows people the status line and drops the body, so the cause goes in both.
    reason = "".join(c if " " <= c <= "~" else "?" for c in message[:400])
    return reply({"error": message}, f"{status} {reason}")


def _error_page(status: int, message: str) -> Response:
    """It leads back to the page that the request came from, as long as that can be shown."""
    project, back = (request.view_args or {}).get("project"), url_for("dashboard.projects")
    page = _PAGES.get(request.blueprint or "", "dashboard.project")
    if project is not None and status not in (409, 503):
        back = url_for("dashboard.project" if request.endpoint == page else page, project=project)
        back = url_for("dashboard.projects") if request.endpoint == "dashboard.project" else back
    if status == 404:
        message = "There is no page at this address."
    return pages.show("message.html", status, title="That did not work", lines=[message], back=back)


def _http_error(error: HTTPException) -> Response:
    too_large = f"The request is larger than {(request.max_content_length or 0) >> 20} MB."
    response = _error(error.code or 500, too_large if error.code == 413 else error.description or error.name)
    response.headers.extend((name, value) for name, value in error.get_headers() if name != "Content-Type")
    return response
