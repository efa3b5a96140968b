"""Keeps the filters of our Data Manager tabs right: the Blind queue, and Disagreements."""

from collections.abc import Collection
from typing import Any

from backend.label_studio.client import LabelStudio
from backend.label_studio.note import TAB_FILTER, tab

TITLE = "Blind queue"


def fill_queue_tab(studio: LabelStudio, project: int, known: int | None, ids: Collection[int]) -> int:
    """Checked against what Label Studio holds: people delete tabs, and browsers save their old copy."""
    # `in_list` would blank the whole Data Manager, and a tab without filters would list every task.
    items = [
        {"filter": "filter:tasks:id", "operator": "equal", "type": "Number", "value": number}
        for number in sorted(ids) or [0]
    ]
    data: Any = tab(TITLE, {"conjunction": "or", "items": items})
    views = tabs_of(studio, project)
    if known is None or known not in views:
        return int(studio.sdk.views.create(project=project, data=data).id or 0)
    if _summary(views[known].get("filters") or {}) != _summary(data["filters"]):
        studio.sdk.views.update(str(known), project=project, data=data)
    return known


def keep_tab_filter(studio: LabelStudio, project: int, known: int) -> None:
    """Until the first note exists the browser drops the tab's filter, and may save the tab without it."""
    data = tabs_of(studio, project).get(known)
    if data is not None and not data.get("filters", {}).get("items"):
        studio.sdk.views.update(str(known), project=project, data=data | {"filters": TAB_FILTER})


def tabs_of(studio: LabelStudio, project: int) -> dict[Any, Any]:
    """Each tab's data, by its id."""
    return {view.id: view.data for view in studio.sdk.views.list(project=project)}


def _summary(filters: dict[str, Any]) -> object:
    items = [(item["filter"], item["operator"], str(item["value"])) for item in filters.get("items", [])]
    return filters.get("conjunction"), sorted(items)


def queue_link(url: str, project: int, view: int) -> str:
    return f"{url}/projects/{project}/data?tab={view}&labeling=1"
