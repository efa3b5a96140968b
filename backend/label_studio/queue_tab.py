"""The Data Manager tab that serves a round's or an audit's tasks."""

from collections.abc import Collection
from typing import Any

from backend.label_studio.client import LabelStudio
from backend.label_studio.note import tab

TITLE = "Blind queue"


def fill_queue_tab(label_studio: LabelStudio, project: int, known: int | None, ids: Collection[int]) -> int:
    """Checked against what Label Studio holds: people delete tabs, and browsers save their old copy."""
    # `in_list` would blank the whole Data Manager, and a tab without filters would list every task.
    items = [
        {"filter": "filter:tasks:id", "operator": "equal", "type": "Number", "value": number}
        for number in sorted(ids) or [0]
    ]
    body = {"project": project, "data": tab(TITLE, {"conjunction": "or", "items": items})}
    views = {view["id"]: view for view in label_studio.call("GET", "/api/dm/views/", project=project)}
    if known is None or known not in views:
        return int(label_studio.call("POST", "/api/dm/views/", body)["id"])
    if _summary(views[known]["data"].get("filters") or {}) != _summary({"conjunction": "or", "items": items}):
        label_studio.call("PATCH", f"/api/dm/views/{known}/", body)
    return known


def _summary(filters: dict[str, Any]) -> object:
    items = [(item["filter"], item["operator"], str(item["value"])) for item in filters.get("items", [])]
    return filters.get("conjunction"), sorted(items)


def queue_link(url: str, project: int, view: int) -> str:
    return f"{url}/projects/{project}/data?tab={view}&labeling=1"
