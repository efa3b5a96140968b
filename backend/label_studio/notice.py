"""The notice under each task's form, which says whose labels have a note that they have not opened.

The stream reads a task before it tells us which one it is, so a notice cannot travel in the task's data.
A HyperText tag, though, fetches its address anew for every task. Ours fetches the organisation's list of
labels, where one entry for each project holds its notice as HTML, and a style hides all the rest. A failed
fetch would stop the editor, and that list exists whatever has been deleted, even while we are down.
"""

from collections.abc import Sequence
from html import escape
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from backend.label_studio import TITLE
from backend.label_studio.client import LabelStudio
from backend.label_studio.note import TAB_TITLE

NO_NOTICE = (
    "The stream cannot tell people of their notes. Switch the project's other webhooks off while you run "
    "`blind-policy connect` again, and check that /api/labels/ in Label Studio lists fewer than 100 labels."
)
_LABELS = "/api/labels/"


class Line(NamedTuple):
    """A person's latest note, and how many `more` they have. It holds no text, label or answer."""

    name: str
    task: int
    more: int


def site_path(studio: LabelStudio) -> str:
    """The path under which browsers reach Label Studio. Behind a proxy, our own address may lack it."""
    own = urlsplit(studio.http.get("/api/dm/").json()["views"]).path.removesuffix("/api/dm/views/")
    return own or urlsplit(studio.public_url).path


def address(site: str, uid: str) -> str:
    """What the tag fetches."""
    return f"{site}{_LABELS}?show={_class(uid)}"


def _link(site: str, project: int, tab: int, task: int) -> str:
    """Label Studio catches a click on a link without a "#" or a target, and changes only the address bar."""
    query = urlencode({name: value for name, value in (("tab", tab), ("task", task)) if value})
    return escape(f"{site}/projects/{project}/data?{query}#")


def notice_html(uid: str, site: str, project: int, tab: int, lines: Sequence[Line]) -> str:
    """It is read inside a JSON string, so it holds no double quote, backslash or control character."""

    def anchor(text: str, task: int = 0) -> str:
        # In a tab of its own, so that the stream stays where it is.
        return f"<a target='_blank' href='{_link(site, project, tab, task)}'>{text}</a>"

    def paragraph(line: Line) -> str:
        name = "".join(c if c.isalnum() else f"&#{ord(c)};" for c in line.name if c.isprintable())
        opens = anchor(f"Open task {line.task}", line.task)
        more = f" ({line.more:,} more not opened)" if line.more else ""
        return f"<p><b>The model disagrees with {name} on an earlier task.</b> {opens}{more}</p>"

    inside = "".join(map(paragraph, lines)) + (anchor(TAB_TITLE) if tab else "")
    return inside and f"<div class='{_class(uid)}'>{inside}</div>"


def post_notice(studio: LabelStudio, uid: str, html: str) -> None:
    if (entry := listed_entry(studio, uid)) and entry["description"] != html:
        studio.http.patch(f"{_LABELS}{entry['id']}/", json={"description": html})


def listed_entry(studio: LabelStudio, uid: str) -> dict[str, Any] | None:
    """The project's entry, if it is on the page that the tag fetches."""
    return next((x for x in studio.http.get(_LABELS).json()["results"] if x["title"] == _title(uid)), None)


def add_entry(studio: LabelStudio, uid: str, project: int) -> None:
    """Label Studio keeps an entry that already has the title."""
    body = {"project": project, "from_name": TITLE, "title": _title(uid), "value": [], "description": ""}
    (made,) = studio.http.post(_LABELS, json=[body]).json()
    # Linked to the project, it would make Label Studio search all annotations each time a task opens.
    for number in studio.http.get(f"{_LABELS}{made['id']}/").json()["links"]:
        studio.http.delete(f"/api/label_links/{number}/")


def remove_entry(studio: LabelStudio, uid: str) -> bool:
    for number in count(1):
        page = studio.http.get(_LABELS, params={"page": number}).json()
        if entry := next((x for x in page["results"] if x["title"] == _title(uid)), None):
            studio.http.delete(f"{_LABELS}{entry['id']}/")
        if entry or not page["next"]:
            break
    return entry is not None


def _title(uid: str) -> str:
    return f"{TITLE} notice {uid}"


def _class(uid: str) -> str:
    return f"notice-{uid.replace('.', '-')}"
