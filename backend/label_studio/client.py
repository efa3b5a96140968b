"""Label Studio's API, through its SDK. Tasks are read with msgspec, which is twenty times as fast."""

import json
import re
import time
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import Context
from email.utils import parsedate_to_datetime
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import unquote

import msgspec
from msgspec import Struct
lazy import httpx

from backend.clock import iso, micros
from backend.environment import Environment
from backend.json_array import read_array
from backend.label_studio import TITLE, LabelStudioError
from backend.label_studio.payloads import Project, TaskPayload, User, decode
from backend.progress import progress
from backend.tuning import Tuning
from blind_policy.ledger import Prediction, task_id
from blind_policy.study import Study
lazy from backend.label_studio.sdk import LabelStudio as Sdk
lazy from backend.label_studio.transport import Transport

_PAGE = 200
_SHORT_PAGE = 50
_BULK_SECONDS = 3600
_STORAGES = ("s3", "gs", "azure-blob")
# With our token, any other path of Label Studio could hand its API to the model.
_FILE_PATHS = re.compile(r"/(data/upload/[^?]+|data/local-files/?|storage-data/uploaded/?)")
_ESCAPES = re.compile(r"(?i)(^|/)\.\.(/|$)|\\|%2e|%2f")


class NotAFile(Exception):
    pass


class Page[T](Struct):
    tasks: list[T]
    total: int


class Numbered(Struct):
    id: int


class LabelStudio:
    """`ml_login` gives the login with which Label Studio is to call us."""

    def __init__(
        self, environment: Environment, ml_login: Callable[[], tuple[str, str]], tuning: Tuning
    ) -> None:
        self._access = environment.get("LABEL_STUDIO_URL"), environment.get("LABEL_STUDIO_API_KEY")
        self.is_known, self.ml_login, self.tuning = all(self._access), ml_login, tuning
        scheme, colon, rest = (environment.get("LABEL_STUDIO_PUBLIC_URL") or self._access[0]).partition("://")
        self.public_url = f"{scheme}{colon}{rest.rpartition('@')[2].rstrip('/')}"

    @cached_property
    def http(self) -> Transport:
        """Built on first use, since the SDK takes half a second to import."""
        return Transport(*self._access)

    @property
    def sdk(self) -> Sdk:
        return self.http.sdk

    def act(self, action: Any, project: int, ids: Sequence[int], **fields: Any) -> None:
        """A Data Manager action. With no task selected, Label Studio would apply it to all."""
        if ids:
            body = {"selectedItems": {"all": False, "included": list(ids)}, **fields}
            self.sdk.actions.create(
                id=action, project=project, request_options={"additional_body_parameters": body}
            )

    def import_predictions(self, project: int, predictions: Sequence[dict[str, Any]]) -> None:
        """Encoded here, because the body's size decides how many requests it takes."""
        body = msgspec.json.encode(predictions)
        if len(body) > self.tuning.import_bytes and (half := len(predictions) // 2):
            self.import_predictions(project, predictions[:half])
            self.import_predictions(project, predictions[half:])
        elif predictions:
            path, headers = (
                f"/api/projects/{project}/import/predictions",
                {"Content-Type": "application/json"},
            )
            self.http.post(path, content=body, headers=headers, timeout=_BULK_SECONDS)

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
        return {draft["annotation"] for draft in self.http.get(f"/api/tasks/{task}/drafts").json()} - {None}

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
            page = self._list(project, query | {"ordering": ["tasks:id"]}, self.tuning.listed, Numbered)
            found += sorted({task.id for task in page.tasks})
            if not page.tasks or page.total <= len(page.tasks):
                return found

    def project(self, number: int) -> tuple[Project, int]:
        """The project, and the time by Label Studio's own clock, to the second."""
        try:
            response = self.http.get(f"/api/projects/{number}/")
        except LabelStudioError as error:
            if error.status == 404:
                raise LabelStudioError(f"Label Studio has no project {number} for this token.", 404) from None
            raise
        project = decode(response.content, Project, f"The project that {self.http.url} sent")
        return project, micros(parsedate_to_datetime(response.headers["date"]))

    def project_of(self, study: Study) -> tuple[Project, int]:
        found = self.project(study.project)
        if found[0].uid != study.uid:
            text = f"Project {study.project} in Label Studio is not the one that this study was made for."
            raise LabelStudioError(text, 404)
        return found

    def titles(self) -> Iterator[tuple[int, str]]:
        projects: Iterable[Any] = self.sdk.projects.list(page_size=100, include="id,title")
        try:
            yield from ((project.id, project.title or "") for project in projects)
        except LabelStudioError as error:
            # The SDK asks for pages until one is not found.
            if error.status != 404:
                raise

    def names(self) -> dict[str, str]:
        users = msgspec.convert(self.sdk.users.list(), list[User], from_attributes=True)
        return {str(user.id): user.name for user in users}

    def open_file(self, task: int, url: httpx.URL) -> httpx.Response | None:
        """For the caller to read and close. None if the address is neither Label Studio's nor a storage's."""
        if url.scheme in _STORAGES:
            name = urlsafe_b64encode(unquote(str(url)).encode()).decode()
            return self._open(f"/tasks/{task}/presign/?fileuri={name}")
        own = httpx.URL(self.http.url)
        if url.host and (url.scheme, url.host, url.port) != (own.scheme, own.host, own.port):
            return None
        path = url.path.removeprefix(prefix := own.path.rstrip("/"))
        if not _FILE_PATHS.fullmatch(path) or _ESCAPES.search(path):
            raise NotAFile
        return self._open(url.raw_path.decode().removeprefix(prefix))

    def tasks_by_id(self, project: int, ids: Sequence[int]) -> Iterator[TaskPayload]:
        # GET /api/tasks/ID would call our own /predict, and so expose the task.
        for start in range(0, len(ids), _PAGE):
            wanted = set(ids[start : start + _PAGE])
            # TASK_API_PAGE_SIZE_MAX cuts a page short without an error.
            while wanted:
                selected = {"all": False, "included": sorted(wanted)}
                page = self._list(project, {"selectedItems": selected}, _PAGE, TaskPayload)
                yield from page.tasks
                is_whole = not page.tasks or page.total <= len(page.tasks)
                wanted = set() if is_whole else wanted - {task.id for task in page.tasks}

    def tasks_changed(self, project: int, since: int) -> list[TaskPayload] | None:
        """None if there are so many that the caller should export."""
        query = _where(("updated_at", "greater", "Datetime", iso(since)))
        # Listing is slow, so a short page comes first, and tells whether a long one would be of use.
        page = self._list(project, query, _SHORT_PAGE, TaskPayload)
        if len(page.tasks) < page.total <= self.tuning.listed:
            page = self._list(project, query, self.tuning.listed, TaskPayload)
        return page.tasks if page.total <= len(page.tasks) else None

    def change_task(self, task: int, **fields: Any) -> None:
        self.sdk.tasks.update(str(task), **fields)

    def stream_link(self, project: int) -> str:
        """To the page with Label All Tasks. A link straight into the stream ignores sampling and locks."""
        return f"{self.public_url}/projects/{project}/data"

    def add_marker(self, key: str, score: float) -> Prediction | None:
        """None if the task is gone. One at a time, since an import recounts every task with a prediction."""
        try:
            made: Any = self.sdk.predictions.create(
                task=task_id(key), result=[], score=score, model_version=TITLE
            )
        except LabelStudioError as error:
            if error.status not in (400, 404):
                raise
            return None
        return Prediction(made.id, micros(made.created_at), TITLE)

    def remove_markers(self, project: int) -> int:
        """For a project whose study is lost, and with it the list of them."""
        tasks = self.tasks_by_id(project, self.unfinished_with_prediction(project, TITLE))
        markers = [stored.id for task in tasks for stored in task.predictions if stored.is_marker]
        for marker in markers:
            self.sdk.predictions.delete(marker)
        return len(markers)

    def stamp(self, task: int) -> None:
        """Moves the task's `updated_at`, and changes nothing else."""
        self.change_task(task)

    def next_tasks(self, project: int, count: int) -> list[TaskPayload]:
        """The first tasks that nobody has labelled or skipped."""
        untouched = [(name, "equal", "Number", 0) for name in ("total_annotations", "cancelled_annotations")]
        return self._list(project, _where(*untouched), count, TaskPayload).tasks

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
        exports: Any = self.sdk.projects.exports
        snapshot = exports.create(
            project,
            title="blind-policy check",
            serialization_options={"predictions": {"only_id": False}},
            request_options={"timeout_in_seconds": _BULK_SECONDS},
        )
        try:
            deadline = time.monotonic() + _BULK_SECONDS
            while snapshot.status in ("created", "in_progress") and time.monotonic() < deadline:
                time.sleep(1)
                snapshot = exports.get(project, snapshot.id)
            if snapshot.status != "completed":
                raise LabelStudioError(f"Label Studio could not export project {project}; see its log.")
            with TemporaryFile() as file:
                self._download(f"/api/projects/{project}/exports/{snapshot.id}/download", file)
                file.seek(0)
                yield file
        finally:
            # No other process knows of this snapshot, so it is deleted outside the guard on writes.
            Context().run(exports.delete, project, snapshot.id)

    def _open(self, path: str) -> httpx.Response:
        return self.http.send(self.http.build_request("GET", path), stream=True)

    def _download(self, path: str, file: IO[bytes]) -> None:
        try:
            with closing(self._open(path)) as response:
                file.writelines(response.raise_for_status().iter_bytes())
        except httpx.HTTPError as error:
            raise LabelStudioError(f"Label Studio's export broke off ({type(error).__name__}).") from None

    def _list[T](self, project: int, query: dict[str, Any], size: int, shape: type[T]) -> Page[T]:
        # With URIs resolved, `s3://` values would come back rewritten, and be written back so.
        fields = {"include": "id"} if shape is Numbered else {"fields": "all", "resolve_uri": "false"}
        params = {"project": project, "page_size": size, "query": json.dumps(query), **fields}
        content = self.http.get("/api/tasks/", params=params).content  # type: ignore[arg-type]
        return decode(content, Page[shape], "Label Studio's task list")  # type: ignore[valid-type]


def _where(*conditions: tuple[str, str, str, object]) -> dict[str, Any]:
    items = [
        {"filter": f"filter:tasks:{column}", "operator": operator, "type": kind, "value": value}
        for column, operator, kind, value in conditions
    ]
    return {"filters": {"conjunction": "and", "items": items}}
