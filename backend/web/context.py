"""What every route needs: the process's services, a check of credentials, and a JSON reply."""

import hmac

import msgspec
from flask import Response, current_app

from backend.bootstrap import Services


def services() -> Services:
    found: Services = current_app.extensions["services"]()
    return found


def same(given: str | None, expected: str) -> bool:
    return hmac.compare_digest((given or "").encode(errors="replace"), expected.encode())


def reply(body: object, status: int | str = 200) -> Response:
    return Response(msgspec.json.encode(body), status, mimetype="application/json")


def uid_of(project: int) -> str:
    return services().store.studies.uid_of(project)
