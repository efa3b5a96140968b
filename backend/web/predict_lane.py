"""Answers an ordinary `/predict` ahead of Flask, which would take a fifth of a prepared suggestion's time.

Any other request, and any that is to be refused, goes on to the app as it came.
"""

from base64 import b64encode
from collections.abc import Iterable
from io import BytesIO
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import msgspec
from flask import Flask

from backend.label_studio.payloads import PredictRequest, decode
from backend.services import Services
from backend.store import UNAVAILABLE
from backend.web.context import same
from backend.web.ml import predictions
from blind_policy.errors import UserError

_LONGEST = 1024 * 1024


def with_predict_lane(app: Flask) -> WSGIApplication:
    services: Services = app.extensions["services"]()

    def lane(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if not _is_ordinary(services, environ):
            return app(environ, start_response)
        body = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
        try:
            request = decode(body, PredictRequest, "The request")
        except UserError:
            return app({**environ, "wsgi.input": BytesIO(body)}, start_response)
        reply = msgspec.json.encode(predictions(services, request))
        start_response("200 OK", [("Content-Type", "application/json"), ("Content-Length", str(len(reply)))])
        return [reply]

    return lane


def _is_ordinary(services: Services, environ: WSGIEnvironment) -> bool:
    if (environ["REQUEST_METHOD"], environ["PATH_INFO"]) != ("POST", "/predict"):
        return False
    try:
        login = f"Basic {b64encode(':'.join(services.ml_login()).encode()).decode()}"
    except UNAVAILABLE:
        return False
    # gunicorn has refused any length that is not a number.
    length = int(environ.get("CONTENT_LENGTH") or 0)
    return 0 < length <= _LONGEST and same(environ.get("HTTP_AUTHORIZATION"), login)
