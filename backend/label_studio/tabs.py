"""Keeps the filter of the Disagreements tab in place."""

from typing import Any

from backend.label_studio.client import LabelStudio
from backend.label_studio.note import TAB_FILTER


def keep_tab_filter(studio: LabelStudio, project: int, known: int) -> None:
    """Until the first note exists the browser drops the tab's filter, and may save the tab without it."""
    data = tabs_of(studio, project).get(known)
    if data is not None and not data.get("filters", {}).get("items"):
        studio.sdk.views.update(str(known), project=project, data=data | {"filters": TAB_FILTER})


def tabs_of(studio: LabelStudio, project: int) -> dict[Any, Any]:
    """Each tab's data, by its id."""
    return {view.id: view.data for view in studio.sdk.views.list(project=project)}
