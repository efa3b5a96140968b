"""Carries out what a change of settings means for the tasks that already exist."""

from collections.abc import Iterable

from backend.services import Services
from backend.store import Store
from blind_policy.assignment import can_become_blind, draw, later_cut, widen
from blind_policy.exposure import may_disclose
from blind_policy.ledger import Prediction, Task
from blind_policy.study import Study

_DELETED_AT_ONCE = 500


def settle(services: Services, uid: str, settled: int, changed: Iterable[Task]) -> None:
    """`settled` periods were dealt with before. `changed` are the tasks that were just read."""
    store = services.store
    study = store.studies.get(uid)
    then, current = study.periods[max(settled, 1) - 1], study.periods[-1]
    if current.blind_rate > then.blind_rate or current.minimum_blind_sample > then.minimum_blind_sample:
        _widen_blind_set(store, study)
    if current.display == "after_label":
        # A suggestion that was on its way during the switch turns up among the changed tasks later.
        _withdraw_suggestions(
            services, study, store.tasks.scan(uid) if settled < len(study.periods) else changed
        )


def _widen_blind_set(store: Store, study: Study) -> None:
    candidates, blind_elsewhere = [], 0
    for task in store.tasks.scan(study.uid):
        if can_become_blind(task):
            candidates.append(task.key)
        elif task.blind_from is not None and not task.deleted:
            blind_elsewhere += 1
    cut = later_cut([draw(study, key) for key in candidates], study.settings, blind_elsewhere)
    store.tasks.update(study.uid, candidates, lambda study, task: widen(study, task, cut))


def _withdraw_suggestions(services: Services, study: Study, tasks: Iterable[Task]) -> None:
    """Quick view prefills any stored prediction, so ours have to go from tasks that still need a label."""

    def ours(task: Task) -> list[Prediction]:
        return [p for p in task.predictions if not p.deleted and p.version in study.versions]

    def withdrawn(_: Study, task: Task) -> None:
        for prediction in ours(task):
            prediction.deleted = True

    open_tasks = [task for task in tasks if ours(task) and not may_disclose(task)]
    for start in range(0, len(open_tasks), _DELETED_AT_ONCE):
        batch = open_tasks[start : start + _DELETED_AT_ONCE]
        only_ours = []
        for task in batch:
            if len(ours(task)) == sum(not prediction.deleted for prediction in task.predictions):
                only_ours.append(task.id)
                continue
            for prediction in ours(task):
                services.label_studio.call("DELETE", f"/api/predictions/{prediction.id}/")
        if only_ours:
            body = {"selectedItems": {"all": False, "included": only_ours}}
            action = {"id": "delete_tasks_predictions", "project": study.project}
            services.label_studio.call("POST", "/api/dm/actions/", body, **action)
        services.store.tasks.update(study.uid, [task.key for task in batch], withdrawn)
