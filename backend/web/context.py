"""What every route needs: the process's services, a check of credentials, and a JSON reply."""

import hmac

import msgspec
from flask import Response, current_app, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from backend.services import Services


def services() -> Services:
    found: Services = current_app.extensions["services"]()
    return found


def same(given: str | None, expected: str) -> bool:
    return hmac.compare_digest((given or "").encode(errors="replace"), expected.encode())


def require_login(login: tuple[str, str], hint: str) -> None:
    given = request.authorization
    if not (
        given and given.type == "basic" and same(given.username, login[0]) & same(given.password, login[1])
    ):
        raise Unauthorized(hint, www_authenticate=WWWAuthenticate("basic", {"realm": "blind-policy"}))


def reply(body: object, status: int | str = 200) -> Response:
    return Response(msgspec.json.encode(body), status, mimetype="application/json")
