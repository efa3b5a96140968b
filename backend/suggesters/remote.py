"""A team's own ML backend, by URL. It never gets our token, nor an event of a blind task."""

import logging
import time
from collections.abc import Callable
from copy import copy
from hashlib import sha256
from typing import Any

import msgspec
lazy import httpx

from backend.environment import Environment
from backend.label_studio.note import without_tag
from backend.label_studio.payloads import TaskPayload
from backend.suggesters import Meter, NoAnswer
from backend.suggesters.prediction import bare_task, first_prediction, read_prediction
from backend.suggesters.timeouts import GATEWAY_STATUSES, timed_out
from backend.tuning import Tuning
from blind_policy.ledger import Answer
from blind_policy.study import ModelVersion, Source, Study

log = logging.getLogger(__name__)

_PROJECT_SECRETS = ("token", "task_data_login", "task_data_password")


class Remote:
    def __init__(
        self, environment: Environment, hostname: str, record: Callable[..., Study], tuning: Tuning
    ) -> None:
        self.concurrency = environment.concurrency(4)
        self._hostname, self._record, self._tuning = hostname, record, tuning
        self._http = httpx.Client(timeout=httpx.Timeout(tuning.backend, connect=5))

    def recording(self, record: Callable[..., Study]) -> Remote:
        """The same connections, with another place for what the backend says of its version."""
        other = copy(self)
        other._record = record
        return other

    def source(self, study: Study) -> Source:
        return remote_source(study)

    def revision(self, study: Study) -> str:
        body = {"project": study.uid, "schema": without_tag(study.label_config), "hostname": self._hostname}
        return str(self._post(study, "setup", body).get("model_version") or "")[:200]

    def probe(self, study: Study) -> None:
        self._refreshed(study)

    def answer(
        self, study: Study, version: ModelVersion, task: TaskPayload, meter: Meter, explained: bool = True
    ) -> Answer:
        # Asked before every task, as Label Studio does: the backend may have been retrained or restarted.
        if not study.settings.source_url or remote_source(study := self._refreshed(study)) != version.source:
            raise NoAnswer("other_model")
        body = {
            "tasks": [bare_task(study, task)],
            "project": study.uid,
            "label_config": without_tag(study.label_config),
            "params": {"login": None, "password": None, "context": None},
        }
        with meter(0) as used:
            reply = self._post(study, "predict", body)
            used(0, 0)
        prediction = first_prediction(reply.get("results"))
        # Many backends name their version only here.
        mark = str(prediction.get("model_version") or "")[:200]
        if mark and not study.source_mark:
            self._record(study.uid, source_mark=mark)
        elif mark and mark != study.source_mark:
            revision = study.source_revision.partition("\n")[0]
            self._record(study.uid, source_revision=f"{revision}\n{mark}", source_mark=mark)
            raise NoAnswer("other_model")
        return read_prediction(version.form, task, prediction)

    def forward(self, study: Study, webhook: bytes) -> str:
        """Sent once, as Label Studio itself would. Gives why it failed, if it did."""
        body = msgspec.json.decode(webhook)
        body["project"] = {k: v for k, v in body["project"].items() if k not in _PROJECT_SECRETS}
        try:
            self._post(study, "webhook", body)
        except NoAnswer as error:
            log.warning("An event of project %s did not reach its source: %s", study.project, error.reason)
            return error.reason
        return ""

    def _refreshed(self, study: Study) -> Study:
        revision = self.revision(study)
        if revision == study.source_revision.partition("\n")[0]:
            return study
        return self._record(study.uid, source_revision=revision, source_mark="")

    def _post(self, study: Study, route: str, body: object) -> dict[str, Any]:
        # Only /predict puts the model to work. Silence on another route is a server that is down.
        late = NoAnswer("timed_out", paid=True) if route == "predict" else NoAnswer("unreachable")
        began = time.monotonic()
        try:
            response = self._http.post(f"{study.settings.source_url.rstrip('/')}/{route}", json=body)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise (late if timed_out(error, began, self._tuning) else NoAnswer("unreachable")) from None
        if not response.is_success:
            if response.status_code in GATEWAY_STATUSES:
                raise late
            raise NoAnswer("server_error" if response.is_server_error else "request_rejected")
        try:
            return msgspec.json.decode(response.content, type=dict[str, Any])
        except ValueError, RecursionError:
            raise NoAnswer("invalid_answer", paid=True) from None


def remote_source(study: Study) -> Source:
    """The name is public, and the address may hold a password."""
    address = study.settings.source_url.rpartition("@")[2].rstrip("/")
    return Source("url", "backend", f"{sha256(address.encode()).hexdigest()[:8]} {study.source_revision}")
