"""The Disagreements tab. It exists only while a task has a note: an empty tab asks for data to import."""

from typing import Any, NamedTuple

from backend.label_studio.client import LabelStudio
from backend.label_studio.note import TAB_FILTER, TAB_TITLE, tab
from backend.label_studio.note_text import COLUMNS
from blind_policy.content import NOTE_KEY

NO_TAB = 0
_RAW_NOTE = f"tasks:data.{NOTE_KEY}"


class Tabs(NamedTuple):
    """The Disagreements tab, and the Default tab if one had to be made."""

    ours: int = NO_TAB
    default: int | None = None


def tabs_of(studio: LabelStudio, project: int) -> dict[Any, Any]:
    """Each tab's data, by its id."""
    return {view.id: view.data for view in studio.sdk.views.list(project=project)}


def ensure_default_tab(studio: LabelStudio, project: int) -> int | None:
    """Gives the tab that it made. Without any, a link loads its task twice, and may lose the suggestion."""
    return None if tabs_of(studio, project) else studio.sdk.views.create(project=project, data=_default()).id


def ensure_tab(studio: LabelStudio, project: int, known: Tabs) -> Tabs:
    if (data := tabs_of(studio, project).get(known.ours)) is None:
        # Alone, ours would be the tab that everyone lands on.
        default = ensure_default_tab(studio, project) or known.default
        return Tabs(studio.sdk.views.create(project=project, data=_table()).id or NO_TAB, default)
    # The browser drops the filter and the columns of a key that no task has, and saves the tab so.
    hidden = (data.get("hiddenColumns") or {}).get("explore", ())
    if not (data.get("filters") or {}).get("items") or _RAW_NOTE not in hidden:
        studio.sdk.views.update(str(known.ours), project=project, data=data | _table())
    return known


def remove_tabs(studio: LabelStudio, project: int, known: Tabs) -> list[str]:
    """Gives their titles."""
    removed = []
    for view, data in tabs_of(studio, project).items():
        # People may have made the Default tab their own since. Older releases hid fewer columns.
        if view == known.ours or (view == known.default and data in (_default(), tab("Default"))):
            studio.sdk.views.delete(str(view))
            removed.append(str(data.get("title")))
    return removed


def _default() -> Any:
    data = tab("Default")
    data["hiddenColumns"]["explore"].append(_RAW_NOTE)
    return data


def _table() -> Any:
    widths = {f"tasks:data.{key}": width for key, width in COLUMNS.items()}
    hidden = (data := tab(TAB_TITLE, TAB_FILTER))["hiddenColumns"]["labeling"]
    return data | {
        "hiddenColumns": {"explore": hidden, "labeling": [*hidden, *widths]},
        "columnsWidth": widths,
        "ordering": ["-tasks:completed_at"],
    }
