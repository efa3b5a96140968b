"""Prometheus metrics. They are read from Redis, so every server gives the same."""

from collections.abc import Iterable, Iterator

from flask import Blueprint, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from backend.store.records import Diagnosis
from backend.web.access import require_admin
from backend.web.context import services
from blind_policy.errors import UserError

routes = Blueprint("metrics", __name__)
routes.before_request(require_admin)

_HELP = {
    "labels": "Labels compared with the current model version, by arm.",
    "agreement": "Agreement with the current model version, by arm.",
    "gap": "Shown minus blind agreement, with the ends of its 95% interval.",
    "accept_rate": "The share of suggestions submitted untouched.",
    "excluded_labels": "Excluded labels, by reason.",
    "model_failures": "Tasks without an answer, by reason.",
    "model_calls_total": "Calls that the model answered.",
    "model_tokens_total": "Tokens paid for.",
    "model_queue": "Tasks that wait for an answer.",
    "handoff_status": "1 for the status that the handoff is in.",
    "doctor_findings": "What doctor found at its last run.",
    "study_readable": "0 if Redis has lost the study.",
    "webhooks_waiting": "Webhooks that are stored and not applied yet.",
    "webhooks_set_aside": "Webhooks that kept failing.",
    "worker_up": "1 if a worker is running.",
}

Sample = tuple[str, dict[str, str], float | None]


def _of_study(uid: str) -> Iterator[Sample]:
    try:
        report = services().live_report(uid)
    except UserError:
        yield "study_readable", {}, 0
        return
    yield "study_readable", {}, 1
    for name, arm in (("blind", report.blind), ("shown", report.shown), ("drawn", report.drawn)):
        yield from (("labels", {"arm": name}, arm.n), ("agreement", {"arm": name}, arm.agreement))
    for point in ("value", "low", "high"):
        yield "gap", {"point": point}, getattr(report.gap, point, None)
    yield "accept_rate", {}, report.shown.accept_rate
    yield from (("excluded_labels", {"reason": reason}, n) for reason, n in report.excluded.items())
    yield from (("model_failures", {"reason": reason}, n) for reason, n in report.model_failures.items())
    if usage := report.usage:
        yield from (("model_calls_total", {}, usage.calls), ("model_queue", {}, usage.waiting))
        yield "model_tokens_total", {"side": "input"}, usage.input_tokens
        yield "model_tokens_total", {"side": "output"}, usage.output_tokens
    yield "handoff_status", {"status": report.handoff.status}, 1
    yield "doctor_findings", {}, len(services().store.records.get(uid, Diagnosis).findings)


def _samples() -> Iterator[Sample]:
    store = services().store
    yield "webhooks_waiting", {}, store.events.waiting()
    yield "webhooks_set_aside", {}, store.events.set_aside()
    yield "worker_up", {}, store.jobs.worker_runs()
    for uid in store.studies.uids():
        yield from (
            (name, {"project": uid.partition(".")[0], **labels}, v) for name, labels, v in _of_study(uid)
        )


class _FromRedis(Collector):
    def collect(self) -> Iterable[Metric]:
        families = {}
        for name, text in _HELP.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            families[name] = Metric(f"blind_policy_{name.removesuffix('_total')}", text, kind)
        for name, labels, value in _samples():
            if value is not None:
                families[name].add_sample(f"blind_policy_{name}", labels, value)
        return families.values()


@routes.get("/metrics")
def metrics() -> Response:
    registry = CollectorRegistry()
    registry.register(_FromRedis())
    return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)
