"""One project and its backend, reached over HTTP by callers who try again when either is busy."""

import sqlite3
import sys
import time
from contextlib import closing
from datetime import datetime

from backend.clock import micros
from backend.local.processes import Process, answers
from tests.support.project import PATIENT, Project, Server, sqlite_file

PATIENCE = 90
# Naming the fields halves the time. An annotation then comes with only its id and its times.
_LISTED = "id,created_at,updated_at,data,overlap,annotations,predictions"


def patient_label_studio(folder):
    # With a write-ahead log, a reader does not make a writer fail with "database is locked".
    with closing(sqlite3.connect(sqlite_file(folder))) as database:
        database.execute("PRAGMA journal_mode=WAL")
    return Server(folder, PATIENT)


def start_backend(stack, sabotage):
    # The project is too small for a search otherwise.
    sabotage += "\nimport backend.answering.choosing.improving as i; i._FEWEST_TASKS = 2"
    code = f"{sabotage}\nimport sys\nfrom backend.cli import main\nsys.exit(main())"
    command = [sys.executable, "-P", "-c", code, "serve", "--processes", "1", "--port", str(stack.port)]
    stack.backend = Process("The backend", command, stack.folder / "backend.log", stack.variables)
    stack.backend.wait_until(answers(f"{stack.url}/health"))


def key_of(row):
    """SQLite reuses ids, so a task, label or prediction is known by its id and its time."""
    return row["id"], micros(datetime.fromisoformat(row["created_at"]))


def persist(send, settled):
    deadline = time.monotonic() + PATIENCE
    while not settled(response := send()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return response


def body_of(response):
    assert response.is_success, f"{response.request.url}: HTTP {response.status_code} {response.text[:500]}"
    return response.json() if response.content else None


class Site:
    def __init__(self, server, stack):
        self.server, self.stack, self.project = server, stack, Project(server, stack, tasks=0)
        self.id, self.path = self.project.id, self.project.path

    def send(self, method, path, body=None, api=None, **params):
        # On a connection that is kept alive, each reply waits 40 ms for a delayed acknowledgement.
        headers = {"Connection": "close"}
        return (api or self.server.api).request(method, path, json=body, params=params, headers=headers)

    def call(self, method, path, body=None, api=None, missing_ok=False, **params):
        """HTTP 500 is a locked database, or a task that was held back until its note had gone."""
        response = persist(
            lambda: self.send(method, path, body, api, **params), lambda reply: not reply.is_server_error
        )
        return None if missing_ok and response.status_code == 404 else body_of(response)

    def act(self, name, tasks):
        # With no task selected, Label Studio would act on all of them.
        if tasks:
            selected = {"all": False, "included": [task["id"] for task in tasks]}
            self.call("POST", "/api/dm/actions/", {"selectedItems": selected}, id=name, project=self.id)

    def tasks(self):
        """Listing asks the backend for nothing, so looking changes nothing."""
        listed = self.call(
            "GET", "/api/tasks/", project=self.id, fields="all", include=_LISTED, page_size=500
        )
        return sorted(listed["tasks"], key=key_of)

    def admin(self, method, path, body=None, **params):
        response = persist(
            lambda: self.project.admin(method, path, body, **params), lambda reply: reply.is_success
        )
        assert response.is_success, f"{path}: HTTP {response.status_code} {response.text[:500]}"
        return response

    def records(self):
        """The product's ledger, by `key_of` the task."""
        return {(task.id, task.created_at): task for task in self.stack.store.tasks.scan(self.project.uid)}
