"""Label Studio's API. Its SDK is slow to import, and its typed models are too slow for whole projects."""

import json
import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from email.utils import parsedate_to_datetime
from tempfile import TemporaryFile
from typing import IO, Any

import httpx
import msgspec
from markupsafe import Markup
from msgspec import Struct

from backend.clock import iso, micros
from backend.json_array import read_array
from backend.label_studio.payloads import Project, TaskPayload, decode
from backend.progress import progress
from backend.write_guard import before_write
from blind_policy.errors import UserError

_PAGE = 200
_SHORT_PAGE = 50
# Past this many changed tasks an export is the quicker way to read them.
_LISTED_AT_MOST = 1000
_BULK_SECONDS = 3600
# Label Studio refuses a request of more than 250 MB.
_IMPORT_BYTES = 100 * 1024 * 1024
# Label Studio gives a bearer token 300 s.
_BEARER_SECONDS = 240


class LabelStudioError(UserError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Page(Struct):
    tasks: list[TaskPayload]
    total: int


class Numbered(Struct):
    id: int


class IdPage(Struct):
    tasks: list[Numbered]
    total: int


class Bearer(Struct):
    access: str


class LabelStudio:
    def __init__(self, url: str, token: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise UserError("LABEL_STUDIO_URL must start with http:// or https://.")
        if not (token.isascii() and token.isprintable()):
            raise UserError("LABEL_STUDIO_API_KEY holds characters that no token has; copy it again.")
        # On a connection that is kept alive, each reply of Label Studio's own server waits 40 ms for a
        # delayed TCP acknowledgement.
        limits = httpx.Limits(max_keepalive_connections=0)
        # Plain HTTP need not wait for certificates to load, so it gets a context that trusts none.
        trust = url.startswith("https://") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            self._http = httpx.Client(
                base_url=url, timeout=httpx.Timeout(120, connect=5), limits=limits, verify=trust
            )
        except httpx.InvalidURL as error:
            raise UserError(f"LABEL_STUDIO_URL is not an address: {error}.") from None
        self.url = str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")
        self._token = token
        self._bearer, self._bearer_until = "", 0.0

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        return self._checked(self._send(method, path, stream=False, **options))

    def _checked(self, response: httpx.Response) -> httpx.Response:
        if response.is_success:
            return response
        if "json" not in response.headers.get("content-type", ""):
            # Such a page may be a proxy's, whose 404 does not mean that a project is gone.
            raise LabelStudioError(
                f"{self.url} answered with HTTP {response.status_code}; check LABEL_STUDIO_URL and its log.",
                response.status_code if response.is_server_error else None,
            )
        raise _refusal(response.status_code, _detail(response.json()))

    def open(self, path: str) -> httpx.Response:
        """A response of any status, for the caller to read and close."""
        return self._send("GET", path, stream=True)

    def _send(
        self, method: str, path: str, stream: bool, guarded: bool = True, **options: Any
    ) -> httpx.Response:
        def send() -> httpx.Response:
            request = self._http.build_request(method, path, **options)
            request.headers["Authorization"] = self._authorization()
            if guarded and method != "GET":
                before_write()
            return self._http.send(request, stream=stream)

        try:
            response = send()
            if response.status_code == 401:
                # A bearer token can run out between our check and Label Studio's.
                self._bearer_until = 0
                response.close()
                response = send()
        except httpx.HTTPError as error:
            raise LabelStudioError(
                f"Cannot reach Label Studio at {self.url} ({type(error).__name__}); check LABEL_STUDIO_URL."
            ) from None
        return response

    def call(self, method: str, path: str, body: object = None, **params: Any) -> Any:
        response = self.request(method, path, json=body, params=params)
        return response.json() if response.content else None

    def act(self, action: str, project: int, ids: Sequence[int], **fields: Any) -> None:
        """A Data Manager action. With no task selected, Label Studio would apply it to all."""
        if ids:
            body = {"selectedItems": {"all": False, "included": list(ids)}, **fields}
            self.call("POST", "/api/dm/actions/", body, id=action, project=project)

    def import_predictions(self, project: int, predictions: Sequence[dict[str, Any]]) -> None:
        body = msgspec.json.encode(predictions)
        if len(body) > _IMPORT_BYTES and (half := len(predictions) // 2):
            self.import_predictions(project, predictions[:half])
            self.import_predictions(project, predictions[half:])
        elif predictions:
            path = f"/api/projects/{project}/import/predictions"
            headers = {"Content-Type": "application/json"}
            self.request("POST", path, content=body, headers=headers, timeout=_BULK_SECONDS)

    def annotate_from_predictions(self, project: int, ids: Sequence[int], version: str) -> None:
        """Passes over any task that has been labelled since the caller last looked."""
        unlabelled = _where(("total_annotations", "equal", "Number", 0))
        self.act("predictions_to_annotations", project, ids, model_version=version, **unlabelled)

    def delete_only_annotation(self, project: int, ids: Sequence[int], author: int | None) -> None:
        """Passes over any task that has a second annotation or a draft, which the action would delete too."""
        alone = [("draft_exists", "equal", "Boolean", False), ("total_annotations", "less", "Number", 2)]
        self.act("delete_tasks_annotations", project, ids, annotator=author, **_where(*alone))

    def annotations_with_drafts(self, task: int) -> set[int]:
        """Anyone's drafts. A listing of tasks shows only those of the token's owner."""
        return {draft["annotation"] for draft in self.call("GET", f"/api/tasks/{task}/drafts")} - {None}

    def unfinished_with_prediction(self, project: int, name: str) -> list[int]:
        """The ids of the tasks that are not completed and have a prediction whose version contains `name`."""
        found: list[int] = []
        while True:
            query = _where(
                ("completed_at", "empty", "Datetime", True),
                ("predictions_model_versions", "contains", "List", [name]),
                # Pages by number would shift as people finish tasks.
                ("id", "greater", "Number", found[-1] if found else 0),
            )
            params = {"project": project, "include": "id", "page_size": _LISTED_AT_MOST}
            params["query"] = json.dumps(query | {"ordering": ["tasks:id"]})
            response = self.request("GET", "/api/tasks/", params=params)
            page = decode(response.content, IdPage, "Label Studio's task list")
            found += sorted({task.id for task in page.tasks})
            if not page.tasks or page.total <= len(page.tasks):
                return found

    def change_task(self, task: int, **fields: object) -> None:
        self.call("PATCH", f"/api/tasks/{task}/", fields)

    def project(self, number: int) -> tuple[Project, int]:
        """The project, and the time by Label Studio's own clock, to the second."""
        try:
            response = self.request("GET", f"/api/projects/{number}/")
        except LabelStudioError as error:
            if error.status == 404:
                raise LabelStudioError(f"Label Studio has no project {number} for this token.", 404) from None
            raise
        project = decode(response.content, Project, f"The project that {self.url} sent")
        return project, micros(parsedate_to_datetime(response.headers["date"]))

    def tasks_by_id(self, project: int, ids: Sequence[int]) -> Iterator[TaskPayload]:
        # GET /api/tasks/ID would call our own /predict, and so expose the task.
        for start in range(0, len(ids), _PAGE):
            selected = {"all": False, "included": list(ids[start : start + _PAGE])}
            yield from self._list(project, {"selectedItems": selected}, _PAGE).tasks

    def tasks_changed(self, project: int, since: int) -> list[TaskPayload] | None:
        """None if there are so many that the caller should export."""
        query = _where(("updated_at", "greater", "Datetime", iso(since)))
        # Listing is slow, so a short page comes first, and tells whether a long one would be of use.
        page = self._list(project, query, _SHORT_PAGE)
        if len(page.tasks) < page.total <= _LISTED_AT_MOST:
            page = self._list(project, query, _LISTED_AT_MOST)
        return page.tasks if page.total <= len(page.tasks) else None

    def stamp(self, task: int) -> None:
        """Moves the task's `updated_at`, and changes nothing else."""
        self.call("PATCH", f"/api/tasks/{task}/", {})

    def next_tasks(self, project: int, count: int) -> list[TaskPayload]:
        """The first tasks that nobody has labelled or skipped."""
        untouched = [(name, "equal", "Number", 0) for name in ("total_annotations", "cancelled_annotations")]
        return self._list(project, _where(*untouched), count).tasks

    def export[T](self, project: int, shape: type[T], expected: int) -> Iterator[list[T]]:
        """Every task, a block at a time. About `expected` are to come."""
        what, done = "Reading tasks from Label Studio", 0
        progress(what, 0, expected)
        with self._snapshot(project) as file:
            try:
                for block in read_array(file, shape):
                    progress(what, done, max(done + 1, expected))
                    yield block
                    done += len(block)
            except (msgspec.DecodeError, RecursionError) as error:
                raise LabelStudioError(f"Label Studio's export is malformed: {error}.") from None
        progress(what, done, done)

    @contextmanager
    def _snapshot(self, project: int) -> Iterator[IO[bytes]]:
        """Only this form of export gives predictions whole."""
        exports = f"/api/projects/{project}/exports/"
        body = {"title": "blind-policy check", "serialization_options": {"predictions": {"only_id": False}}}
        snapshot = self.request("POST", exports, json=body, timeout=_BULK_SECONDS).json()
        path = f"{exports}{snapshot['id']}"
        try:
            deadline = time.monotonic() + _BULK_SECONDS
            while snapshot["status"] in ("created", "in_progress") and time.monotonic() < deadline:
                time.sleep(1)
                snapshot = self.call("GET", path)
            if snapshot["status"] != "completed":
                raise LabelStudioError(f"Label Studio could not export project {project}; see its log.")
            with TemporaryFile() as file:
                self._download(f"{path}/download", file)
                file.seek(0)
                yield file
        finally:
            # No other process knows of this snapshot, so even one that has lost its claim deletes it.
            self.request("DELETE", path, guarded=False)

    def _download(self, path: str, file: IO[bytes]) -> None:
        try:
            with closing(self.open(path)) as response:
                file.writelines(response.raise_for_status().iter_bytes())
        except httpx.HTTPError as error:
            raise LabelStudioError(f"Label Studio's export broke off ({type(error).__name__}).") from None

    def _list(self, project: int, query: dict[str, Any], size: int) -> Page:
        # With URIs resolved, `s3://` values would come back rewritten, and be written back so.
        params = {"project": project, "fields": "all", "resolve_uri": "false", "page_size": size}
        response = self.request("GET", "/api/tasks/", params={**params, "query": json.dumps(query)})
        return decode(response.content, Page, "Label Studio's task list")

    def _authorization(self) -> str:
        """A legacy token is sent as it is. A personal access token, a JWT, is exchanged for a short one."""
        if "." not in self._token:
            return f"Token {self._token}"
        if time.monotonic() >= self._bearer_until:
            response = self._http.post("/api/token/refresh/", json={"refresh": self._token})
            if response.status_code == 401:
                # It may be a bearer token already. If it is not, the request itself is refused.
                self._bearer = self._token
            else:
                self._bearer = decode(
                    self._checked(response).content, Bearer, f"The token that {self.url} sent"
                ).access
            self._bearer_until = time.monotonic() + _BEARER_SECONDS
        return f"Bearer {self._bearer}"


def _where(*conditions: tuple[str, str, str, object]) -> dict[str, Any]:
    items = [
        {"filter": f"filter:tasks:{column}", "operator": operator, "type": kind, "value": value}
        for column, operator, kind, value in conditions
    ]
    return {"filters": {"conjunction": "and", "items": items}}


def _detail(body: Any) -> str:
    if isinstance(body, dict):
        body = body.get("validation_errors") or body.get("detail") or body
    if isinstance(body, dict | list):
        return " ".join(_detail(part) for part in (body.values() if isinstance(body, dict) else body))
    return Markup(str(body)).striptags()


def _refusal(status: int, detail: str) -> LabelStudioError:
    if status == 401 and "legacy token" in detail:
        message = (
            "Legacy tokens are switched off in this Label Studio; set LABEL_STUDIO_API_KEY to a personal "
            "access token from Account & Settings."
        )
    elif status == 401:
        message = (
            f"Label Studio rejected LABEL_STUDIO_API_KEY ({detail[:120].rstrip('.')}); "
            "copy a token from its Account & Settings page."
        )
    else:
        message = f"Label Studio refused the request (HTTP {status}): {detail[:800]}"
    return LabelStudioError(message, status)
