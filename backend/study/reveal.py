"""`after_label`: puts the model's answer on a task that a person has labelled otherwise."""

import time

from backend.clock import now
from backend.label_studio.note import TAB_FILTER, write_note
from backend.services import Services
from backend.store import Store
from backend.store.records import Link
from backend.study.intake import observe_listing
from blind_policy.content import NOTE_KEY
from blind_policy.exposure import expose_note, reveal_due
from blind_policy.ledger import Sighting, Task, merge, task_id
from blind_policy.study import Study


def reveal(services: Services, uid: str, key: str) -> None:
    store, label_studio = services.store, services.label_studio
    with store.claims.hold(f"reveal:{uid}:{key}"):
        study, _, tasks = store.tasks.read(uid, [key])
        if key not in tasks or not reveal_due(study, tasks[key]):
            return
        # Any Label Studio user can forge a webhook, and a PATCH replaces all of the data.
        # So both the decision and the data come from the task as it is now.
        asked_at = now()
        found = [task for task in label_studio.tasks_by_id(study.project, [task_id(key)]) if task.key == key]
        if not found:
            return
        observe_listing(store, study, found, asked_at)
        listed = {label.id for label in found[0].annotations}

        def expose(study: Study, task: Task) -> str | None:
            if any(label.id not in listed and not label.deleted for label in task.labels):
                return None
            if (version := expose_note(study, task)) is None:
                return None
            form = study.versions[version].form.for_task(found[0].data)
            return write_note(study.label_config, form, task.answers[version])

        note = store.tasks.update(uid, [key], expose)[key]
        if note is None:
            return
        label_studio.call("PATCH", f"/api/tasks/{found[0].id}/", {"data": {**found[0].data, NOTE_KEY: note}})
        store.tasks.update(uid, [key], lambda _, task: setattr(task, "has_note", True))
    keep_tab_filter(services, uid)


def await_reveal(store: Store, uid: str, seen: Sighting, seconds: float) -> None:
    """Holds a webhook until a due note is written: quick view reloads the task only once, on our reply."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        study, _, tasks = store.tasks.read(uid, [seen.key])
        if (task := tasks.get(seen.key)) is None:
            return
        merge(study, task, seen)
        if not reveal_due(study, task):
            return
        time.sleep(0.01)


def keep_tab_filter(services: Services, uid: str) -> None:
    """Until the first note exists the browser drops the tab's filter, and may save the tab without it."""
    link = services.store.records.find(uid, Link)
    project = services.store.studies.get(uid).project
    for view in services.label_studio.call("GET", "/api/dm/views/", project=project):
        if link and view["id"] == link.tab and not view["data"].get("filters", {}).get("items"):
            body = {"project": project, "data": {**view["data"], "filters": TAB_FILTER}}
            services.label_studio.call("PATCH", f"/api/dm/views/{view['id']}/", body)
