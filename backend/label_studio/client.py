"""Label Studio's API, through its SDK."""

import re
import time
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from email.utils import parsedate_to_datetime
from functools import cached_property
from math import ceil
from typing import Any
from urllib.parse import unquote

import msgspec
lazy import httpx

from backend.clock import micros
from backend.environment import Environment
from backend.label_studio import TITLE, LabelStudioError
from backend.label_studio.listing import Listing, where
from backend.label_studio.payloads import Project, User, decode
from backend.tuning import Tuning
from blind_policy.ledger import Prediction, task_id
from blind_policy.study import Study
lazy from backend.label_studio.sdk import LabelStudio as Sdk
lazy from backend.label_studio.transport import Transport

_BULK_SECONDS = 3600
_WATCHED = 100
_STORAGES = ("s3", "gs", "azure-blob")
# With our token, any other path of Label Studio could hand its API to the model.
_FILE_PATH = re.compile(r"/(data/upload/[^?]+|data/local-files/?|storage-data/uploaded/?)\Z")
_ESCAPES = re.compile(r"(?i)(^|/)\.\.(/|$)|\\|%2e|%2f")


class NotAFile(Exception):
    pass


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

    def tasks(self, project: int) -> Listing:
        return Listing(self.http, project, self.tuning)

    def import_predictions(self, project: int, predictions: Sequence[dict[str, Any]], version: str) -> bool:
        """False if they are too many for one request. They may then still arrive, under that version."""
        body = msgspec.json.encode([one | {"model_version": version} for one in predictions])
        if len(body) > self.tuning.import_bytes:
            return False
        path, headers = f"/api/projects/{project}/import/predictions", {"Content-Type": "application/json"}
        try:
            self.http.post(path, content=body, headers=headers, timeout=_BULK_SECONDS)
        except LabelStudioError as error:
            if error.status == 413:
                return False
            if not error.cut_off:
                raise
            ids = [one["task"] for one in predictions[:: -ceil(len(predictions) / _WATCHED)]]
            # It stores them all at once, and then recounts the whole project, which would overwrite the
            # counts of labels that we made meanwhile.
            self._await(project, lambda: all(self._arrived(project, ids, version, counted=True)))
            return any(self._arrived(project, ids, version, counted=False))
        return True

    def _arrived(self, project: int, ids: Sequence[int], version: str, counted: bool) -> Iterator[bool]:
        for task in self.tasks(project).by_id(ids):
            stored = any(prediction.model_version == version for prediction in task.predictions)
            yield stored and (not counted or task.total_predictions == len(task.predictions))

    def annotate_from_predictions(self, project: int, ids: Sequence[int], version: str) -> None:
        """Passes over any task that has been labelled since the caller last looked."""
        unlabelled = ("total_annotations", "equal", "Number", 0)
        try:
            self.act("predictions_to_annotations", project, ids, model_version=version, **where(unlabelled))
        except LabelStudioError as error:
            tasks = self.tasks(project)
            if not (error.cut_off and self._await(project, lambda: not tasks.count(unlabelled, ids=ids))):
                raise

    def _await(self, project: int, done: Callable[[], bool]) -> bool:
        """Label Studio goes on with a request that a proxy has ended, unless its own server ends it too."""
        deadline = time.monotonic() + self.tuning.outlast * (1 + self.tasks(project).count() / 10_000)
        while not (finished := done()) and time.monotonic() < deadline:
            time.sleep(1)
        return finished

    def target_storages(self, project: int) -> list[str]:
        """Their titles."""
        storages = self.http.get("/api/storages/export", params={"project": project}).json()
        return [storage.get("title") or storage["type"] for storage in storages]

    def delete_only_annotation(self, project: int, ids: Sequence[int], author: int | None) -> None:
        """Passes over any task that has a second annotation or a draft, which the action would delete too."""
        alone = [("draft_exists", "equal", "Boolean", False), ("total_annotations", "less", "Number", 2)]
        self.act("delete_tasks_annotations", project, ids, annotator=author, **where(*alone))

    def annotations_with_drafts(self, task: int) -> set[int]:
        """Anyone's drafts. A listing of tasks shows only those of the token's owner."""
        return {draft["annotation"] for draft in self.http.get(f"/api/tasks/{task}/drafts").json()} - {None}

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
        if not url.host and url.path.startswith("upload/"):
            # So it names an upload that it keeps in a bucket.
            url = httpx.URL("/storage-data/uploaded/", params={"filepath": url.path})
        own = httpx.URL(self.http.url)
        elsewhere = url.host and (url.scheme, url.host, url.port) != (own.scheme, own.host, own.port)
        # LABEL_STUDIO_HOST puts a host and a path before its files, and no route of its API tells which.
        if (file := _FILE_PATH.search(url.path)) is None or _ESCAPES.search(url.path):
            if elsewhere:
                return None
            raise NotAFile
        response = self._open(str(httpx.URL(path=file[0], query=url.query or None)))
        if elsewhere and response.is_error:
            response.close()
            return None
        return response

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
        tasks = (listing := self.tasks(project)).by_id(listing.unfinished_with_prediction(TITLE))
        markers = [stored.id for task in tasks for stored in task.predictions if stored.is_marker]
        for marker in markers:
            self.sdk.predictions.delete(marker)
        return len(markers)

    def stamp(self, task: int) -> None:
        """Moves the task's `updated_at`, and changes nothing else."""
        self.change_task(task)

    def _open(self, path: str) -> httpx.Response:
        return self.http.send(self.http.build_request("GET", path), stream=True)
