"""The listener: stores a webhook and answers. Workers apply it."""

from flask import Blueprint, Response, request
from werkzeug.exceptions import Unauthorized

from backend.label_studio.installation import SECRET_HEADER
from backend.label_studio.payloads import Webhook, decode, read_webhook
from backend.store.events import Event
from backend.store.records import Link
from backend.sync.notes import await_reveal, await_withdrawals
from backend.web.context import reply, same, services
from backend.web.ml import require_ml_login

routes = Blueprint("webhook", __name__)


@routes.post("/webhook")
def webhook() -> Response:
    store = services().store
    if SECRET_HEADER not in request.headers and request.authorization:
        # The Start Training button posts here with the ML credentials. Nothing is trained.
        require_ml_login()
        return reply({"stored": False})
    # The header names the study, so that a stranger's body is never parsed.
    uid, _, secret = request.headers.get(SECRET_HEADER, "").partition(":")
    link = store.records.find(uid, Link)
    if link is None or not same(secret, link.secret):
        raise Unauthorized("Wrong webhook secret. Run `blind-policy connect` to set it.")
    hook = decode(request.get_data(), Webhook, "The webhook")
    if hook.project.uid != uid:
        raise Unauthorized("This webhook secret belongs to another project.")

    study = store.studies.get(uid)
    sightings = read_webhook(hook, study, store.now())
    if not study.periods:
        # `connect` is still pinning, and checks for what happened meanwhile when it has finished.
        return reply({"stored": False})
    store.events.add(Event(uid, hook.action, sightings))
    if study.settings.source_url and hook.action.startswith("ANNOTATION") and sightings:
        services().forward_event(uid, sightings, request.get_data())
    if hook.action in ("ANNOTATION_CREATED", "ANNOTATION_UPDATED"):
        if study.settings.display == "after_label" or sightings[0].has_note:
            await_reveal(store, uid, sightings[0])
    else:
        await_withdrawals(store, study, hook)
    return reply({"stored": True})
