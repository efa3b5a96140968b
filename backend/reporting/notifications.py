"""Posts digests and alerts to the address that the admin gave, signed as the Standard Webhooks spec says."""

import hmac
import html
import logging
import time
from base64 import b64decode, b64encode
from hashlib import sha256

import msgspec
from msgspec import Struct
lazy import httpx

from backend.clock import iso
from backend.label_studio.client import LabelStudio
from backend.reporting.live import live_report
from backend.store import Store
from backend.store.records import Diagnosis
from blind_policy.alerts import Notice, Told, news
from blind_policy.report import Report
from blind_policy.study import Study

log = logging.getLogger(__name__)

_WAITS = (1, 3, 10, 60, 300, 1800, 7200, 21600, 43200)


class Outgoing(Struct):
    body: str = ""
    attempts: int = 0


class Delivery(Struct):
    """How the last post went. `address` is a digest, since the address is a secret."""

    address: str = ""
    problem: str = ""


def signing_secret(study: Study) -> str:
    return "whsec_" + b64encode(hmac.digest(study.salt.encode(), b"notifications", sha256)).decode()


def notify(store: Store, studio: LabelStudio, uid: str) -> None:
    with store.claims.hold(f"notify:{uid}"):
        study, cells = store.tasks.tally(uid)
        if not study.settings.notify_url:
            return
        told, report = store.records.get(uid, Told), live_report(store, studio, uid)
        broken = {f.check: f"{f.problem} {f.fix}" for f in store.records.get(uid, Diagnosis).findings}
        # This could only arrive once it is no longer true.
        broken.pop("alerts", None)
        for notice in news(study, cells, report, broken, told):
            store.records.save(uid, Outgoing(_body(study, notice, report, store.now())), notice.name)
            store.jobs.schedule("deliver", uid, [notice.name])
        store.records.save(uid, told)


def address_problem(store: Store, study: Study) -> str:
    """Posts a test message, unless this address took the last one."""
    if not study.settings.notify_url or store.records.get(study.uid, Delivery) == Delivery(_address(study)):
        return ""
    notice = Notice("test", f"test-{store.now()}", "Alerts about this project will arrive here.")
    return _post(store, study, notice.name, _body(study, notice, None, store.now()))


def _address(study: Study) -> str:
    return sha256(f"{study.salt}/{study.settings.notify_url}".encode()).hexdigest()[:16]


def _body(study: Study, notice: Notice, report: Report | None, at: int) -> str:
    body: dict[str, object] = {"type": notice.kind, "timestamp": iso(at)}
    body |= {"project": study.project, "title": study.title}
    body |= {"text": notice.text} | {name: getattr(report, name, None) for name in ("blind", "shown", "gap")}
    if study.settings.notify_format == "slack":
        # Slack takes <...> for a link or a mention, even with mrkdwn off.
        body = {
            "text": html.escape(f"{study.title} (project {study.project}): {notice.text}", quote=False),
            "mrkdwn": False,
        }
    return msgspec.json.encode(body).decode()


def deliver(store: Store, uid: str, name: str) -> float | None:
    """Gives the seconds after which to try again."""
    records, study = store.records, store.studies.get(uid)
    outgoing = records.find(uid, Outgoing, name)
    if outgoing and study.settings.notify_url and _post(store, study, name, outgoing.body):
        if outgoing.attempts < len(_WAITS):
            records.save(uid, Outgoing(outgoing.body, outgoing.attempts + 1), name)
            return _WAITS[outgoing.attempts]
        log.error("The notice %s of project %s was never accepted, and is dropped.", name, study.project)
    records.drop(uid, Outgoing, name)
    return None


def _post(store: Store, study: Study, name: str, body: str) -> str:
    """Gives why it failed, if it did."""
    identifier, at = "msg_" + sha256(f"{study.salt}/{name}".encode()).hexdigest()[:24], int(time.time())
    key = b64decode(signing_secret(study).removeprefix("whsec_"))
    signature = b64encode(hmac.digest(key, f"{identifier}.{at}.{body}".encode(), sha256)).decode()
    headers = {"webhook-id": identifier, "webhook-timestamp": str(at), "webhook-signature": f"v1,{signature}"}
    try:
        with httpx.stream(
            "POST",
            study.settings.notify_url,
            content=body,
            headers={**headers, "Content-Type": "application/json"},
            timeout=4,
        ) as response:
            problem = "" if response.is_success else f"their address answers with HTTP {response.status_code}"
    except httpx.HTTPError, httpx.InvalidURL:
        problem = "their address cannot be reached"
    store.records.save(study.uid, Delivery(_address(study), problem))
    return problem
