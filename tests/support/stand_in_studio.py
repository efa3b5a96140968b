"""The part of Label Studio's API that we call, in memory.

The fault test needs thousands of labels per seed, and a server that fails on cue, also after it has done the
work.
"""

import itertools
import json
import operator
import random
import threading
from collections import Counter

import httpx
from werkzeug import Response
from werkzeug.routing import Map, Rule

from backend.clock import iso, now
from tests.support import CONFIG
from tests.support.receiver import Receiver
from tests.support.wire import annotation, task

_ROUTES = {
    "/api/projects/1/": "project", "/api/users/": "users", "/api/version/": "version",
    "/api/storages/export": "storages", "/api/projects/1/import/predictions": "imported",
    "/api/tasks/": "listing", "/api/tasks/<int:number>/": "patch", "/api/dm/actions/": "action",
    "/api/tasks/<int:number>/drafts": "drafts", "/api/predictions/": "predicted",
    "/api/<any(annotations, predictions):kind>/<int:number>/": "delete",
    "/api/<any(ml, webhooks):kind>/": "things", "/api/<any(ml, webhooks):kind>/<int:number>": "things",
    "/api/dm/": "root", "/api/labels/": "labels", "/api/labels/<int:number>/": "labels",
    "/api/dm/<kind>/": "things", "/api/dm/<kind>/<int:number>": "things",
}  # fmt: skip
_COLUMNS = {
    "id": lambda task: task["id"],
    "updated_at": lambda task: task["updated_at"],
    "completed_at": lambda task: task.get("is_labeled"),
    "total_annotations": lambda task: len(task["annotations"]),
    "cancelled_annotations": lambda task: 0,
    "predictions_model_versions": lambda task: " ".join(p["model_version"] for p in task["predictions"]),
}
_OPERATORS = {
    "equal": operator.eq,
    "less": operator.lt,
    "greater": operator.gt,
    "empty": lambda held, _: not held,
    "contains": lambda held, names: names[0] in held,
}


class StandInStudio(Receiver):
    def __init__(self, seed):
        self.tasks, self.notes_written, self.failing = {}, Counter(), 0.0
        self.full_readings, self.labels = 0, {}
        self.lock, self._rng, self._ids = threading.RLock(), random.Random(seed), itertools.count(1)
        self.kept = {"ml": {}, "webhooks": {}, "views": {}}
        self.settings = {
            "id": 1, "created_at": "2027-01-02T17:09:23.957209Z", "title": "Faults", "label_config": CONFIG,
            "expert_instruction": "", "maximum_annotations": 1, "sampling": "Sequential sampling",
            "model_version": "",
            "show_collab_predictions": True, "evaluate_predictions_automatically": False,
        }  # fmt: skip
        self._map = Map(
            [Rule(path, endpoint=name) for path, name in _ROUTES.items()], strict_slashes=False
        ).bind("")
        super().__init__(self._answer, record=False)
        self.variables = {"LABEL_STUDIO_URL": self.url, "LABEL_STUDIO_API_KEY": "token"}

    def add(self, texts):
        """`texts` may be a count."""
        texts = [None] * texts if isinstance(texts, int) else texts
        made = [task(text, updated_at=iso(now()), annotations=[], predictions=[]) for text in texts]
        with self.lock:
            self.tasks |= {one["id"]: one for one in made}
        return made

    def load(self, state):
        self.settings, self.tasks = state["settings"], {one["id"]: one for one in state["tasks"]}
        self.kept = {kind: {one["id"]: one for one in kept} for kind, kept in state["kept"].items()}
        self._ids = itertools.count(1_000_000)
        for one in self.tasks.values():
            one["is_labeled"] = bool(one["annotations"])

    def store(self, task, kind, item):
        with self.lock:
            task[kind].append({"id": next(self._ids), "created_at": iso(now())} | item)
            self._recount(task)
            return task[kind][-1]

    def _recount(self, task):
        task |= {f"total_{kind}": len(task[kind]) for kind in ("annotations", "predictions")}
        people = {made["completed_by"] for made in task["annotations"]}
        task |= {"updated_at": iso(now()), "is_labeled": len(people) >= task["overlap"]}

    def _answer(self, request):
        name, values = self._map.match(request.path)
        fails = self._rng.random() < self.failing
        if not (fails and self._rng.random() < 0.5):
            if request.path.startswith("/api/ml") and request.method != "GET":
                self._set_up(request.json)
            with self.lock:
                body = json.dumps(getattr(self, f"_{name}")(request, **values))
        return Response(
            '{"detail": "down"}' if fails else body, 500 if fails else 200, mimetype="application/json"
        )

    def _set_up(self, backend):
        body = {"project": "1.1798909763", "schema": CONFIG, "extra_params": backend["extra_params"]}
        httpx.post(
            f"{backend['url']}/setup",
            json=body,
            auth=(backend["basic_auth_user"], backend["basic_auth_pass"]),
        )

    def _project(self, request):
        self.settings |= request.json if request.method == "PATCH" else {}
        labels, predictions = (
            sum(len(t[kind]) for t in self.tasks.values()) for kind in ("annotations", "predictions")
        )
        totals = {
            "task_number": len(self.tasks),
            "total_annotations_number": labels,
            "skipped_annotations_number": 0,
        }
        return self.settings | totals | {"total_predictions_number": predictions}

    def _version(self, request):
        return {"release": "1.23.2"}

    def _root(self, request):
        return {"views": f"{self.url}/api/dm/views/"}

    def _labels(self, request, number=None):
        if request.method == "POST":
            number = next(self._ids)
            self.labels[number] = request.json[0] | {"id": number, "links": []}
            return [self.labels[number]]
        if number is None:
            return {"next": None, "results": list(self.labels.values())}
        self.labels[number] |= request.json if request.method == "PATCH" else {}
        return self.labels.pop(number) if request.method == "DELETE" else self.labels[number]

    def _users(self, request):
        return []

    def _storages(self, request):
        return []

    def _listing(self, request):
        query, whole = json.loads(request.args["query"]), "fields" in request.args
        numbers = query["selectedItems"]["included"] if "selectedItems" in query else self.tasks
        found, items = [*filter(None, map(self.tasks.get, sorted(numbers)))], query["filters"]["items"]
        self.full_readings += (
            whole and "selectedItems" not in query and items[0]["value"] == 0 == len(items) - 1
        )
        for item in items:
            column = _COLUMNS[item["filter"].removeprefix("filter:tasks:")]
            found = [task for task in found if _OPERATORS[item["operator"]](column(task), item["value"])]
        page = found[: int(request.args["page_size"])]
        named = [{"id": task["id"], "created_at": task["created_at"]} for task in page]
        return {"tasks": page if whole else named, "total": len(found)}

    def _patch(self, request, number):
        # A note that is put in other words is not written twice.
        before, data = self.tasks[number]["data"], request.json.get("data")
        self.notes_written[number] += data is not None and ("llm_note" not in before or data == before)
        self.tasks[number] |= request.json | {"updated_at": iso(now())}

    def _drafts(self, request, number):
        return self.tasks[number].get("drafts", [])

    def _delete(self, request, kind, number):
        for one in self.tasks.values():
            if any(item["id"] == number for item in one[kind]):
                one[kind] = [item for item in one[kind] if item["id"] != number]
                self._recount(one)

    def _predicted(self, request):
        return self.store(self.tasks[request.json["task"]], "predictions", request.json)

    def _imported(self, request):
        for prediction in request.json:
            self.store(self.tasks[prediction["task"]], "predictions", prediction)

    def _action(self, request):
        for one in map(self.tasks.get, request.json["selectedItems"]["included"]):
            if request.args["id"] == "delete_tasks_predictions":
                one |= {"predictions": [], "total_predictions": 0}
            if request.args["id"] == "delete_tasks_annotations":
                if len(one["annotations"]) < 2 and not one.get("drafts"):
                    one["annotations"] = []
                    self._recount(one)
                continue
            parents = {made.get("parent_prediction") for made in one["annotations"]}
            for p in one["predictions"]:
                if p["model_version"] == request.json["model_version"] and p["id"] not in parents:
                    copy = {
                        "result": p["result"],
                        "parent_prediction": p["id"],
                        "updated_by": None,
                        "lead_time": None,
                    }
                    self.store(one, "annotations", annotation(one) | copy)

    def _things(self, request, kind, number=None):
        kept = self.kept[kind]
        if request.method == "GET":
            return list(kept.values())
        if request.method == "DELETE":
            return kept.pop(number)
        number = number or next(self._ids)
        kept[number] = kept.get(number, {"id": number, "state": "CO"}) | request.json
        return kept[number]
