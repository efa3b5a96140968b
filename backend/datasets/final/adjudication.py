"""`adjudicate`: lists the tasks on which people disagree in a tab of Label Studio, for a lead to settle."""

from typing import Any, NamedTuple

from backend.answering.choosing.comparing import ready_study
from backend.datasets.final.rows import Final, finals_of_project
from backend.handoff.errands import Errands, remove_tab
from backend.label_studio.client import LabelStudio
from backend.label_studio.note import tab
from backend.store import Store
from backend.sync.reconcile import reconcile
from blind_policy.exposure import lacks_labels, may_disclose
from blind_policy.ledger import Task
from blind_policy.study import Study

TAB_TITLE = "To adjudicate"
# The tab has a filter for each task, since Label Studio's filter for a list of ids blanks its Data Manager.
_LISTED = 100


class Conflicts(NamedTuple):
    """`listed` has the ties first."""

    ties: int
    others: int
    listed: list[Task]

    def __str__(self) -> str:
        if not self.listed:
            return "People's labels are in conflict on no task that has all its labels."
        return (
            f"People disagree on {self.ties + self.others:,} tasks, of which {self.ties:,} have no "
            f"majority. The tab {TAB_TITLE!r} in Label Studio lists {len(self.listed):,} of them at a time, "
            "ties first."
        )


def conflicts_of(store: Store, studio: LabelStudio, uid: str) -> Conflicts:
    """A task waits while it or a twin lacks labels, since whoever settles it sees the others' labels."""

    def is_ready(final: Final) -> bool:
        return final.resolved.contested and may_disclose(final.task)

    ready_study(store, uid)
    found = [
        (final.resolved.label is not None, final.task)
        for final in filter(is_ready, finals_of_project(store, studio, uid))
    ]
    found.sort(key=lambda pair: (pair[0], pair[1].id))
    others = sum(has_majority for has_majority, _ in found)
    return Conflicts(len(found) - others, others, [task for _, task in found[:_LISTED]])


def list_conflicts(store: Store, studio: LabelStudio, uid: str) -> str:
    reconcile(store, studio, uid)
    conflicts, project = conflicts_of(store, studio, uid), store.studies.get(uid).project

    def mark(_: Study, task: Task) -> None:
        task.errand = task.errand if lacks_labels(task) else "settle"

    with store.claims.hold(f"round:{uid}"):
        store.tasks.update(uid, (task.key for task in conflicts.listed), mark)
        errands = store.records.get(uid, Errands)
        # A tab keeps the tasks that it first listed, so it is made anew.
        remove_tab(studio, project, errands)
        if conflicts.listed:
            view: Any = studio.sdk.views.create(project=project, data=_tab(conflicts.listed))
            errands.tab = view.id
        store.records.save(uid, errands)
    return str(conflicts)


def tab_link(store: Store, studio: LabelStudio, study: Study) -> str | None:
    known = store.records.get(study.uid, Errands).tab
    return None if known is None else f"{studio.stream_link(study.project)}?tab={known}"


def _tab(tasks: list[Task]) -> dict[str, Any]:
    items = [
        {"filter": "filter:tasks:id", "operator": "equal", "type": "Number", "value": t.id} for t in tasks
    ]
    return tab(TAB_TITLE, {"conjunction": "or", "items": items})
