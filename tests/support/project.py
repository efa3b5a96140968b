"""A project on real Label Studio, driven through its API without any of the product's client code."""

import json
import os
import re
import secrets
import shutil
from copy import copy
from itertools import count

import httpx

from backend.local.processes import free_port
from backend.local.programs import LABEL_STUDIO_RELEASE, cached, label_studio_program, run_installer
from backend.local.servers import NO_TELEMETRY, start_label_studio
from tests.support import CONFIG, choices
from tests.support.deleting import delete_tasks

LOGIN = ("admin@example.com", "test-password")
RELEASE = os.environ.get("TEST_LABEL_STUDIO_RELEASE", LABEL_STUDIO_RELEASE)
TOKEN = secrets.token_hex(20)
PATIENT = dict.fromkeys(
    ["WEBHOOK_TIMEOUT", "ML_CONNECTION_TIMEOUT", "ML_TIMEOUT_HEALTH", "ML_TIMEOUT_SETUP"], "60"
)
"""By default a webhook or a health check gets one second, so a busy machine would decide a test."""


def sqlite_file(folder):
    """Label Studio's database. A new one is a copy of an empty one, since migrating takes most of a start."""

    def migrate(template):
        template.mkdir()
        run_installer(label_studio_program(RELEASE), "version", "--data-dir", template, **NO_TELEMETRY)

    if not (path := folder / "label_studio.sqlite3").exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(cached(f"empty-label-studio-{RELEASE}", migrate) / path.name, path)
    return path


class Server:
    def __init__(self, folder, variables=None):
        port, self.token = free_port(), TOKEN
        self.folder = folder
        if "DJANGO_DB" not in (variables or {}):
            sqlite_file(folder)
        self.process = start_label_studio(folder, port, LOGIN, self.token, variables, RELEASE)
        self.url = self.upstream = f"http://127.0.0.1:{port}"
        self.api = self._client(self.token)
        self.variables = {"LABEL_STUDIO_URL": self.url, "LABEL_STUDIO_API_KEY": self.token}

    def behind(self, url):
        """The same server, reached through a proxy."""
        proxied = copy(self)
        proxied.url, proxied.variables = url, self.variables | {"LABEL_STUDIO_URL": url}
        proxied.api = proxied._client(self.token)
        return proxied

    def _client(self, token):
        return httpx.Client(base_url=self.url, headers={"Authorization": f"Token {token}"}, timeout=600)

    def call(self, method, path, body=None, api=None, **params):
        response = (api or self.api).request(method, path, json=body, params=params)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def second_person(self):
        return self.sign_up()[1]

    def sign_up(self):
        """The login and an API client of another, simulated, annotator."""
        with httpx.Client(base_url=self.url) as session:
            form = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', session.get("/user/signup/").text)
            fields = {"email": f"{secrets.token_hex(4)}@example.com", "password": LOGIN[1]}
            session.post(
                "/user/signup/", data={**fields, "csrfmiddlewaretoken": form[1], "how_find_us": "Other"}
            )
            token = session.get("/api/current-user/token").json()["token"]
            return (fields["email"], fields["password"]), self._client(token)


class Project:
    def __init__(self, server, stack, tasks=30, config=CONFIG, **fields):
        self.server, self.stack, self.call = server, stack, server.call
        made = self.call("POST", "/api/projects/", {"title": "Study", "label_config": config, **fields})
        self.id = made["id"]
        self.path = f"/api/projects/{self.id}/"
        self.ids = []
        if tasks:
            self.add(
                [{"text": f"p{self.id} t{n}"} for n in range(tasks)] if isinstance(tasks, int) else tasks
            )

    def add(self, tasks):
        made = self.call("POST", f"{self.path}import", tasks, return_task_ids="true")
        ids, kinds = made["task_ids"], ("annotation", "prediction")
        # An import that meets a locked database is tried again by Label Studio, without its labels.
        if any(made[f"{kind}_count"] < sum(len(t.get(f"{kind}s", ())) for t in tasks) for kind in kinds):
            delete_tasks(self, ids)
            return self.add(tasks)
        self.ids += sorted(ids)
        return sorted(ids)

    def connect(self, *settings, **options):
        return self.stack.cli("connect", self.id, "--url", self.stack.url, *settings, **options)

    def report(self, **options):
        return json.loads(self.stack.cli("report", self.id, "--format", "json", **options))

    def admin(self, method, path, body=None, **params):
        url, login = f"{self.stack.url}/api/projects/{self.id}/{path}", self.stack.services.admin_login()
        return httpx.request(method, url, json=body, params=params, auth=login, timeout=600)

    def served_report(self):
        return self.admin("GET", "report").raise_for_status().json()

    @property
    def uid(self):
        return self.stack.store.studies.uid_of(self.id)

    def records(self):
        return {task.id: task for task in self.stack.store.tasks.scan(self.uid) if not task.deleted}

    def arms(self):
        records = self.records()
        blind = [number for number in self.ids if records[number].blind_from is not None]
        return blind, [number for number in self.ids if number not in blind]

    def open(self, task, api=None):
        """As quick view does, which asks the backend for a prediction."""
        return self.call("GET", f"/api/tasks/{task}/", api=api)

    def label(self, task, *values, api=None, result=None, **fields):
        """Opens the task and submits, with the traces that the editor leaves of a suggestion."""
        prediction = next(iter(self.open(task, api)["predictions"]), None)
        origin = "manual"
        if prediction:
            fields["parent_prediction"] = prediction["id"]
        if prediction and prediction["result"]:
            same = [region["value"].get("choices") for region in prediction["result"]] == [list(values)]
            origin = "prediction" if same else "prediction-changed"
        body = {"result": result or choices(*values, origin=origin), "lead_time": 2.0, **fields}
        return self.call("POST", f"/api/tasks/{task}/annotations/", body, api)["id"]

    def relabel(self, annotation, *values, api=None):
        self.call("PATCH", f"/api/annotations/{annotation}/", {"result": choices(*values)}, api)

    def listed(self):
        found, asked = {}, {"project": self.id, "fields": "all", "page_size": 10_000, "resolve_uri": "false"}
        # These halve Label Studio's time, and leave out only the Data Manager's summary columns.
        asked |= {"review": "true", "expand": "annotations"}
        for number in count(1):
            page = self.call("GET", "/api/tasks/", page=number, **asked)
            found |= {task["id"]: task for task in page["tasks"]}
            if len(found) >= page["total"]:
                break
        return found

    def note(self, task):
        return self.listed()[task]["data"].get("llm_note")

    def notice(self):
        """The HTML that the editor fetches, or None if the project has no entry for it."""
        entries = self.call("GET", "/api/labels/")["results"]
        return next((x["description"] for x in entries if x["title"].endswith(f" {self.uid}")), None)

    def tab_titles(self):
        return [view["data"]["title"] for view in self.call("GET", "/api/dm/views/", project=self.id)]

    def action(self, name, ids, **body):
        body["selectedItems"] = {"all": False, "included": ids}
        return self.call("POST", "/api/dm/actions/", body, id=name, project=self.id)

    def set_up(self):
        """All that `connect` may touch in Label Studio."""
        project = self.call("GET", self.path)
        names = [
            "label_config",
            "model_version",
            "show_collab_predictions",
            "evaluate_predictions_automatically",
        ]
        lists = {
            path: self.call("GET", f"/api/{path}/", project=self.id)
            for path in ("ml", "webhooks", "dm/views")
        }
        return {name: project[name] for name in names} | {k: [x["id"] for x in v] for k, v in lists.items()}
