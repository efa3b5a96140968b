"""What blind-policy adds to a Label Studio project, and how each part is taken out again.

Each `ensure_*` changes only what differs, notes it in `changes`, and leaves its reverse in `undo`.
"""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

from backend.label_studio import TITLE, LabelStudioError, note, notice
from backend.label_studio.client import LabelStudio
from backend.label_studio.payloads import Project
from backend.label_studio.tabs import NO_TAB, Tabs, remove_tabs, tabs_of
from blind_policy.copies import revision_of
from blind_policy.errors import UserError
from blind_policy.settings import Copy

SECRET_HEADER = "X-Blind-Policy-Secret"
_MARK_HEADER = "X-Blind-Policy-Mark"

# The stream shows nothing unless the selected model is the backend's title. Left on, the last setting
# would ask for, and pay for, a suggestion for every task that scrolls past in the Data Manager.
PRELABELLING = frozendict(
    show_collab_predictions=True, model_version=TITLE, evaluate_predictions_automatically=False
)
# All that we need at once. A label that is made in bulk is never blind, so it can wait for the next check.
_EVENTS: Any = [
    *("PROJECT_UPDATED", "TASKS_CREATED", "TASKS_DELETED"),
    *("ANNOTATION_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_DELETED"),
]
_DESCRIPTION = (
    "Blind study run by blind-policy. Change display, blind_rate and minimum_blind_sample in extra params."
)


def check_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname or "", parts.port
    except ValueError:
        host = ""
    if not host or parts.scheme not in ("http", "https") or parts.username or parts.query or parts.fragment:
        raise UserError(
            "--url must be this backend's address as Label Studio sees it, such as http://localhost:9090."
        )
    if host != "localhost" and not re.search("[.:]", host):
        raise UserError(
            f"Label Studio accepts no webhook for a host name without a dot; give {host!r} an alias "
            f"such as {host}.internal."
        )
    return url.rstrip("/")


class Installation:
    def __init__(self, studio: LabelStudio, project: Project) -> None:
        self.studio, self._sdk = studio, studio.sdk
        self._project = project
        self.changes: list[str] = []
        self.undo = ExitStack()

    def backend(self) -> dict[str, Any] | None:
        return _ours(self._sdk.ml.list(project=self._project.id))

    def others(self) -> list[str | None]:
        """The titles of the project's other ML backends."""
        ours = _ours(backends := self._sdk.ml.list(project=self._project.id))
        return [backend.title for backend in backends if not ours or backend.id != ours["id"]]

    def ensure_backend(self, url: str, copy: Copy) -> None:
        login = self.studio.ml_login()
        wanted: dict[str, Any] = {"url": url, "title": TITLE, "is_interactive": False, "auto_update": True}
        wanted |= _with_extra_params(login[0], copy)
        body = {**wanted, "project": self._project.id, "basic_auth_pass": login[1]}
        found = self.backend()
        try:
            if found:
                # Sent even when nothing differs: the password cannot be read back, and this tests the link.
                self._sdk.ml.update(found["id"], **body)
            else:
                # When it refuses the webhook, Label Studio saves the backend and still gives an error.
                self.undo.callback(self.remove_backend)
                self._sdk.ml.create(**body)
        except LabelStudioError as error:
            raise _explained(error, url) from None
        if not found or any(found.get(name) != value for name, value in wanted.items()):
            self.changes.append(f"{'Updated' if found else 'Added'} the ML backend {url}.")

    def write_extra_params(self, backend: dict[str, Any], copy: Copy) -> None:
        login = self.studio.ml_login()
        # Label Studio tests the backend with nothing but what the request holds.
        body = {"url": backend["url"], "project": self._project.id, "basic_auth_pass": login[1]}
        try:
            self._sdk.ml.update(backend["id"], **body, **_with_extra_params(login[0], copy))
        except LabelStudioError as error:
            raise _explained(error, backend["url"]) from None

    def remove_backend(self) -> None:
        if found := self.backend():
            self._sdk.ml.delete(found["id"])
            self.changes.append("Removed the ML backend.")
        # Label Studio makes a webhook with each backend, and leaves it behind.
        for hook in self._webhooks(found["url"] if found else None):
            self._sdk.webhooks.delete(hook["id"])
            self.changes.append("Removed the webhook.")

    def webhook_is_sound(self, url: str, secret: str) -> bool:
        return any(
            _matches(hook | {"send_for_all_actions": _hears_enough(hook)}, _webhook(url, secret))
            for hook in self._webhooks(url)
        )

    @contextmanager
    def fewer_events(self) -> Iterator[None]:
        with ExitStack() as restore:
            for hook in self._webhooks(None):
                restore.callback(self._update_webhook, hook, send_for_all_actions=True)
                self._update_webhook(hook, send_for_all_actions=False)
            yield

    def _update_webhook(self, hook: dict[str, Any], **fields: Any) -> None:
        """An update that names no events clears them, which would silence a hook during `fewer_events`."""
        self._sdk.webhooks.update(hook["id"], actions=_EVENTS, **fields)

    def mark(self) -> int:
        """The mark of progress that was last left with the webhook."""
        marks = (str(hook["headers"].get(_MARK_HEADER, "")) for hook in self._webhooks(None))
        return max((int(mark) for mark in marks if mark.isdecimal() and len(mark) < 20), default=0)

    def leave_mark(self, mark: int) -> None:
        for hook in self._webhooks(None):
            self._update_webhook(hook, headers={**hook["headers"], _MARK_HEADER: str(mark)})

    def ensure_webhook(self, url: str, secret: str) -> None:
        wanted = _webhook(url, secret)
        found, *spare = self._webhooks(url) or [{}]
        for hook in spare:
            self._sdk.webhooks.delete(hook["id"])
        if found and _matches(found, wanted):
            return
        try:
            if found:
                self._update_webhook(found, **wanted)
            else:
                self._sdk.webhooks.create(project=self._project.id, **wanted)
        except LabelStudioError as error:
            raise _explained(error, url) from None
        self.changes.append(f"Set up the webhook {url}/webhook, with its secret.")

    def tabs(self) -> dict[int, Any]:
        """With NO_TAB, which a link holds while the project needs no tab."""
        return {NO_TAB: {}, **tabs_of(self.studio, self._project.id)}

    def remove_signposts(self, tabs: Tabs) -> None:
        if notice.remove_entry(self.studio, self._project.uid):
            self.changes.append("Removed the notice.")
        removed = remove_tabs(self.studio, self._project.id, tabs)
        self.changes += [f'Removed the "{title}" tab.' for title in removed]

    def ensure_notice(self) -> None:
        """Label Studio 1.23 fails to add a label while any webhook asks to hear of that."""
        if notice.listed_entry(self.studio, self._project.uid):
            return
        with self.fewer_events():
            try:
                notice.add_entry(self.studio, self._project.uid, self._project.id)
            except LabelStudioError as error:
                # People's own webhooks are not ours to change, and notes work without the notice.
                if error.status != 500:
                    raise
                return
        self.undo.callback(notice.remove_entry, self.studio, self._project.uid)
        self.changes.append("Added the notice that tells people of their notes.")

    def has_tag(self) -> bool:
        return note.without_tag(self._project.label_config) != self._project.label_config

    def ensure_tag(self, with_notice: bool) -> bool:
        """Gives whether the label config had to change."""
        address = notice.address(notice.site_path(self.studio), self._project.uid) if with_notice else ""
        markdown = note.has_markdown(str(self._sdk.versions.get().release))
        config = note.with_tag(self._project.label_config, address, markdown)
        if config == self._project.label_config:
            return False
        self._sdk.projects.update(self._project.id, label_config=config)
        self.undo.callback(self._patch, {"label_config": self._project.label_config})
        self.changes.append(f"{'Updated' if self.has_tag() else 'Added'} the note's tag in the label config.")
        return True

    def ensure_project(self) -> dict[str, Any]:
        """Turns prelabelling on. Gives the settings that it changed, as they were."""
        held = {name: getattr(self._project, name) for name in PRELABELLING}
        previous = {name: value for name, value in held.items() if value != PRELABELLING[name]}
        body: dict[str, Any] = {name: PRELABELLING[name] for name in previous}
        if body:
            self._sdk.projects.update(self._project.id, **body)
            self.undo.callback(self._patch, previous)
            self.changes.append(f"Set prelabelling: {_listed(body)}.")
        return previous

    def restore_project(self, previous: dict[str, Any]) -> None:
        config = note.without_tag(self._project.label_config)
        if config != self._project.label_config:
            self._patch({"label_config": config})
            self.changes.append("Removed the note's tag from the label config.")
        if previous:
            self._patch(previous)
            self.changes.append(f"Restored prelabelling: {_listed(previous)}.")

    def _patch(self, body: dict[str, Any]) -> None:
        path = f"/api/projects/{self._project.id}/model-versions/"
        # Label Studio refuses a version whose predictions have been deleted since.
        if "model_version" in body and body["model_version"] not in self.studio.http.get(path).json():
            body = body | {"model_version": ""}
        self._sdk.projects.update(self._project.id, **body)

    def _webhooks(self, url: str | None) -> list[dict[str, Any]]:
        hooks = map(dict, self._sdk.webhooks.list(project=str(self._project.id)))
        return [hook for hook in hooks if SECRET_HEADER in hook["headers"] or hook["url"] == f"{url}/webhook"]


def _ours(backends: list[Any]) -> dict[str, Any] | None:
    """People may have renamed it or described it anew, but hardly both."""
    return next(
        (dict(b) for b in backends if b.title == TITLE or str(b.description).startswith(_DESCRIPTION)), None
    )


def saved_over(backend: dict[str, Any]) -> str:
    """The revision that we last wrote to this row.

    A person who saves extra params leaves the description as it is. A late request puts both back.
    """
    found = re.search(r" Revision (\w+)\.\Z", backend["description"] or "")
    return found[1] if found else ""


def _with_extra_params(user: str, copy: Copy) -> dict[str, Any]:
    return {
        "description": f"{_DESCRIPTION} Revision {revision_of(copy)}.",
        "auth_method": "BASIC_AUTH",
        "basic_auth_user": user,
        # As text, which is what Label Studio's own form shows and edits.
        "extra_params": json.dumps(copy),
    }


def _webhook(url: str, secret: str) -> dict[str, Any]:
    flags = dict.fromkeys(("send_payload", "send_for_all_actions", "is_active"), True)
    return {"url": f"{url}/webhook", "headers": {SECRET_HEADER: secret}, **flags}


def _hears_enough(hook: dict[str, Any]) -> bool:
    return bool(hook["send_for_all_actions"]) or set(hook.get("actions") or ()) >= set(_EVENTS)


def _matches(hook: dict[str, Any], wanted: dict[str, Any]) -> bool:
    ours = hook | {"headers": {SECRET_HEADER: hook["headers"].get(SECRET_HEADER)}}
    return all(ours[name] == value for name, value in wanted.items())


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={json.dumps(value)}" for name, value in settings.items())


def _explained(error: LabelStudioError, url: str) -> UserError:
    """Label Studio's own words name neither the setting nor which side is at fault."""
    text = str(error)
    if "reserved network address" in text:
        return UserError(
            f"Label Studio refuses {url} because it is a private address. Restart Label Studio "
            "with ML_BLOCK_LOCAL_IP=false and SSRF_PROTECTION_ENABLED=false."
        )
    if "health check failed" in text or "resolve hostname" in text:
        return UserError(
            f"Label Studio cannot reach the backend at {url}; start `blind-policy serve`, and give as --url "
            "its address as Label Studio sees it."
        )
    if ours := re.search(r"Reason: (\d+) \w+ Error: (.*) for url", text):
        if ours[1] in ("401", "409"):
            return UserError(
                f"The backend at {url} does not share this command's REDIS_URL, BASIC_AUTH_USER and "
                "BASIC_AUTH_PASS; give both the same."
            )
        return UserError(f"The backend at {url} says: {ours[2]}")
    return error
