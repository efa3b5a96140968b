"""Reads a project's tasks a page at a time, so that no request grows with the project.

Label Studio's exports are no quicker, are made in one request that a proxy may end, and leave files behind.
"""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain, islice
from typing import Any

from msgspec import Struct

from backend.clock import iso, micros
from backend.label_studio import LabelStudioError
from backend.label_studio.payloads import Moment, TaskPayload, decode
from backend.progress import progress
from backend.tuning import Tuning
from blind_policy.ledger import identity, task_id
lazy from backend.label_studio.transport import Transport

type Condition = tuple[str, str, str, object]
"""A column of the Data Manager, an operator, the column's type and a value."""

_FIRST_PAGE = 200
_PAGE_BYTES = 8 << 20
# They travel in the address, which proxies limit to a few thousand characters.
_IDS = 200
# Listing this many ids takes about as long as the requests that would narrow one deletion down.
_FEW = 300
_ATTEMPTS = 3

_WHOLE = frozendict(
    fields="all",
    include="id,annotations,predictions,data,meta,created_at,updated_at,inner_id,project,overlap,"
    "total_annotations,cancelled_annotations,total_predictions",
    # Label Studio otherwise builds a serializer for each task, which takes longer than all the rest.
    expand="annotations",
    omit="annotations.created_username,annotations.created_ago",
    # With URIs resolved, `s3://` values would come back rewritten, and be written back so.
    resolve_uri="false",
)


class Page[T](Struct):
    """`total` counts the tasks of this page and of all later ones."""

    tasks: list[T]
    total: int


class Named(Struct, gc=False):
    id: int
    created_at: Moment


class Listing:
    """GET /api/tasks/ID would call our own /predict, and so expose the task. A listing does not."""

    def __init__(self, http: Transport, project: int, tuning: Tuning) -> None:
        self._http, self._project, self._tuning = http, project, tuning

    def everything[T](self, shape: type[T], expected: int) -> Iterator[list[T]]:
        """A block at a time. About `expected` tasks are to come."""
        what, done, pages = "Reading tasks from Label Studio", 0, self._pages(shape)
        progress(what, 0, expected)
        # Label Studio works on the next page while the caller works on this one.
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(next, pages, None)
            while page := coming.result():
                coming = thread.submit(next, pages, None)
                progress(what, done, done + max(1, page.total))
                yield page.tasks
                done += len(page.tasks)
        progress(what, done, done)

    def by_id(self, ids: Sequence[int]) -> Iterator[TaskPayload]:
        for some in batched(ids, _IDS, strict=False):
            yield from _tasks(self._pages(TaskPayload, ids=some))

    def changed(self, since: int) -> list[TaskPayload] | None:
        """None if they are too many to hold, so that the caller should read everything."""
        pages = self._pages(TaskPayload, ("updated_at", "greater", "Datetime", iso(since)))
        first = next(pages)
        return None if first.total > self._tuning.listed else [*first.tasks, *_tasks(pages)]

    def untouched(self, count: int) -> list[TaskPayload]:
        """The first tasks that nobody has labelled or skipped."""
        none = [(name, "equal", "Number", 0) for name in ("total_annotations", "cancelled_annotations")]
        return list(islice(_tasks(self._pages(TaskPayload, *none, size=min(count, _FIRST_PAGE))), count))

    def unfinished_with_prediction(self, name: str) -> list[int]:
        """The ids of the tasks that are not completed and have a prediction whose version contains `name`."""
        pages = self._pages(
            Named,
            ("completed_at", "empty", "Datetime", True),
            ("predictions_model_versions", "contains", "List", [name]),
        )
        return sorted({task.id for task in _tasks(pages)})

    def count(self, *conditions: Condition, ids: Sequence[int] = ()) -> int:
        return next(self._pages(Named, *conditions, ids=ids, size=1)).total

    def missing(self, keys: Sequence[str]) -> Iterator[str]:
        """Tasks that are gone, found by halving each range of ids in which Label Studio counts fewer."""

        def within(some: Sequence[str]) -> list[Condition]:
            low, high = task_id(some[0]), task_id(some[-1])
            return [("id", "greater", "Number", low - 1), ("id", "less", "Number", high + 1)]

        def search(some: Sequence[str], theirs: int) -> Iterator[str]:
            if theirs >= len(some):
                return
            # SQLite reuses ids, and tasks of one id have to stay together.
            middle = bisect_right(some, task_id(some[len(some) // 2]), key=task_id)
            if theirs <= _FEW * (len(some) - theirs) or middle == len(some):
                # A count may be out of date, so only a listing says that a task is gone.
                listed = _tasks(self._pages(Named, *within(some)))
                yield from {*some} - {identity(task.id, micros(task.created_at)) for task in listed}
            else:
                early = self.count(*within(some[:middle]))
                yield from search(some[:middle], early)
                yield from search(some[middle:], theirs - early)

        if ordered := sorted(keys, key=task_id):
            yield from search(ordered, self.count(*within(ordered)))

    def _pages[T](
        self, shape: type[T], *conditions: Condition, ids: Sequence[int] = (), size: int = _FIRST_PAGE
    ) -> Iterator[Page[T]]:
        """At least one, and as many as the total calls for: TASK_API_PAGE_SIZE_MAX cuts a page silently."""
        query: dict[str, Any] = {"ordering": ["tasks:id"]}
        if ids:
            query["selectedItems"] = {"all": False, "included": ids}
        after, most, failures = 0, self._tuning.listed, 0
        while True:
            # Pages by number would shift as tasks come and go.
            query |= where(*conditions, ("id", "greater", "Number", after))
            try:
                content = self._get(query, size := max(1, min(size, most)), shape is not Named)
            except LabelStudioError as error:
                if error.cut_off and size > 1:
                    most = size // 4
                # It fails when its database is locked, and when a task is deleted while it is listed.
                elif error.status != 500 or (failures := failures + 1) == _ATTEMPTS:
                    raise
                continue
            page: Page[Any] = decode(content, Page[shape], "Label Studio's task list")  # type: ignore[valid-type]
            if page.total and not page.tasks:
                raise LabelStudioError(f"Label Studio counts {page.total:,} more tasks, but lists none.")
            yield page
            if page.total <= len(page.tasks):
                return
            last = page.tasks[-1]
            after, failures = last["id"] if isinstance(last, dict) else last.id, 0
            size = len(page.tasks) * min(_PAGE_BYTES, 5 * len(content)) // len(content)

    def _get(self, query: dict[str, Any], size: int, whole: bool) -> bytes:
        # With `review`, Label Studio asks no backend for predictions, whatever the project's settings say.
        params = {"project": self._project, "page_size": size, "query": json.dumps(query), "review": "true"}
        fields = _WHOLE if whole else {"include": "id,created_at", "resolve_uri": "false"}
        return self._http.get("/api/tasks/", params={**params, **fields}).content  # type: ignore[dict-item]


def _tasks[T](pages: Iterator[Page[T]]) -> Iterator[T]:
    return chain.from_iterable(page.tasks for page in pages)


def where(*conditions: Condition) -> dict[str, Any]:
    items = [
        {"filter": f"filter:tasks:{column}", "operator": operator, "type": kind, "value": value}
        for column, operator, kind, value in conditions
    ]
    return {"filters": {"conjunction": "and", "items": items}}
