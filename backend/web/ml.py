"""Label Studio's ML backend protocol."""

import logging

from flask import Blueprint, Response, request
from msgspec.structs import replace
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from backend.label_studio.label_config import read_config
from backend.label_studio.payloads import PredictRequest, SetupRequest, decode
from backend.store import UNAVAILABLE
from backend.store.failures import why_withheld
from backend.suggesters.versions import answerable, source_of
from backend.sync.changes import take_call
from backend.sync.notes import opens_under_a_note, withdraw_note
from backend.web.context import reply, same, services
from blind_policy.copies import is_former_config
from blind_policy.errors import UserError
from blind_policy.settings import read_extra_params
from blind_policy.study import Source, Study

log = logging.getLogger(__name__)
routes = Blueprint("ml", __name__)


def require_ml_login() -> None:
    given = request.authorization

    def matches(user: str, password: str) -> bool:
        return bool(
            given and given.type == "basic" and same(given.username, user) & same(given.password, password)
        )

    # A generated password changes when Redis is flushed or replaced.
    if not (matches(*services().ml_login()) or matches(*services().ml_login(fresh=True))):
        hint = "Wrong ML backend credentials. Run `blind-policy connect` to set them."
        raise Unauthorized(hint, www_authenticate=WWWAuthenticate("basic", {"realm": "blind-policy"}))


@routes.get("/health")
def health() -> Response:
    # Label Studio allows one second and asks before every task, so this depends on nothing.
    return reply({"status": "UP"})


@routes.post("/setup")
def setup() -> Response:
    require_ml_login()
    body = decode(request.get_data(), SetupRequest, "The request")
    copy = read_extra_params(body.extra_params)
    read_config(body.schema)
    study = services().store.studies.get(body.project)
    if not services().label_studio.is_known:
        raise UserError("Start the backend with LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY set.")
    facts = {} if is_former_config(study, body.schema) else {"default_source": _source(study, body.schema)}
    study = take_call(services().store, study.uid, body.schema, copy, **facts)
    return reply({"model_version": study.version or "connecting"})


def _source(study: Study, label_config: str) -> Source | None:
    """The default source, once it is sure that some model can answer this config."""
    source = services().sources.default.source(replace(study, label_config=label_config))
    proposed = replace(study, label_config=label_config, default_source=source)
    if source_of(proposed) is None:
        raise UserError(
            "No model is named. Start the backend with OPENAI_MODEL set, or give the setting model=NAME."
        )
    answerable(proposed)
    return source


@routes.post("/predict")
def predict() -> Response:
    try:
        require_ml_login()
    except UNAVAILABLE as error:
        # A generated password cannot be checked now, and a reply that withholds everything needs none.
        return reply(_withheld(_request(), why_withheld(error)))
    body = _request()
    try:
        results: dict[str, object] = {"results": services().suggest(body)}
    except UNAVAILABLE as error:
        results = _withheld(body, why_withheld(error))
    except UserError as error:
        results = _withheld(body, str(error))
    if len(body.tasks) != 1 or not opens_under_a_note(body.tasks[0]):
        return reply(results)
    try:
        withdraw_note(services().store, services().label_studio, body.project, body.tasks[0].key)
    except UNAVAILABLE as error:
        log.error("A note came off, but its notice stays for now. %s", why_withheld(error))
    except UserError as error:
        log.error("A note could not be withdrawn: %s", error)
    # Label Studio has read the task already, note and all. A null is the one reply that keeps it from anyone.
    return reply({"results": [None], "error": "The task's note had to come off first; open it again."})


def _request() -> PredictRequest:
    return decode(request.get_data(), PredictRequest, "The request")


def _withheld(body: PredictRequest, why: str) -> dict[str, object]:
    log.error("%s", why)
    return {"results": [[] for _ in body.tasks], "error": why}
