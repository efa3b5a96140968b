"""Plays Label Studio's side of the ML protocol, for tests and benchmarks that must control every message."""

import itertools
import secrets

import httpx
import msgspec

from backend.clock import iso, now
from backend.label_studio.installation import SECRET_HEADER
from backend.label_studio.payloads import TaskPayload, read_task
from backend.store.records import Link
from backend.sync.changes import change_study
from backend.sync.intake import observe
from blind_policy.assignment import draw, drawing, opening_cut
from blind_policy.study import SECOND, Source, Study
from tests.support import CONFIG, choices, eventually

_ids = itertools.count(1)


def task(text=None, number=None, **fields):
    number = number or next(_ids)
    data = {"text": f"text {number}" if text is None else text}
    return {"id": number, "created_at": iso(now()), "data": data, "overlap": 1, **fields}


def annotation(task, *values, person=1, origin="manual", **fields):
    at = iso(now())
    made = {"id": next(_ids), "task": task["id"], "created_at": at, "updated_at": at, "lead_time": 2.0}
    return {
        **made,
        "completed_by": person,
        "updated_by": person,
        "result": choices(*values, origin=origin),
        **fields,
    }


def updated(annotation, *values):
    return {**annotation, "result": choices(*values), "updated_at": iso(now() + SECOND)}


def key(task):
    return msgspec.convert(task, TaskPayload).key


class WireStudy:
    def __init__(self, services, url, tasks=(), config=CONFIG, salt=None, **settings):
        self.store, self.config, self.tasks = services.store, config, list(tasks)
        limits = httpx.Limits(max_connections=None)
        self.http = httpx.Client(base_url=url, auth=services.ml_login(), timeout=100, limits=limits)
        self._admin = services.admin_login()
        self.number = next(_ids)
        self.uid = f"{self.number}.1798909763"
        self.secret = {SECRET_HEADER: f"{self.uid}:secret"}

        self.store.studies.create(Study(self.uid, salt or secrets.token_hex(16), "Wire", config, "", 1))
        self.store.records.save(self.uid, Link("secret"))
        study = change_study(self.store, self.uid, settings, default_source=Source("openai", "stand-in"))
        seen = [read_task(msgspec.convert(task, TaskPayload), study, now()) for task in self.tasks]
        observe(
            self.store, self.uid, seen, opening_cut([draw(study, k) for k in drawing(seen)], study.settings)
        )
        self.store.studies.publish(change_study(self.store, self.uid, connected=True))

    def records(self):
        return {record.id: record for record in self.store.tasks.scan(self.uid)}

    def blind_ids(self):
        return {number for number, record in self.records().items() if record.blind_from is not None}

    def arms(self):
        blind = self.blind_ids()
        return [t for t in self.tasks if t["id"] in blind], [t for t in self.tasks if t["id"] not in blind]

    def setup(self, extra_params=None, config=None):
        body = {"project": self.uid, "schema": config or self.config, "extra_params": extra_params}
        return self.http.post("/setup", json=body)

    def predict(self, *tasks, http=None):
        body = {"project": self.uid, "label_config": self.config, "tasks": tasks}
        return (http or self.http).post("/predict", json=body).raise_for_status().json()["results"]

    def webhook(self, action, **body):
        project = {"id": self.number, "created_at": "2027-01-02T17:09:23.957209Z"}
        body = {**body, "action": action, "project": {**body.get("project", {}), **project}}
        return self.http.post("/webhook", json=body, headers=self.secret).raise_for_status()

    def submit(self, task, *values, **fields):
        made = annotation(task, *values, **fields)
        self.webhook("ANNOTATION_CREATED", annotation=made, task=task)
        return made

    def report(self):
        eventually(lambda: not self.store.events.waiting())
        return (
            self.http.get(f"/api/projects/{self.number}/report", auth=self._admin).raise_for_status().json()
        )
