"""The report of a live study."""

from msgspec import Struct

from backend.answering.spending import usage_of
from backend.clock import comes_true, iso
from backend.handoff.rounds import handoff_of, step
from backend.label_studio.client import LabelStudio
from backend.store import Store
from backend.store.records import Names, Progress
from backend.sync.reconcile import reconcile
from blind_policy.classification import classify
from blind_policy.exposure import answers_owed, expose_export, may_disclose
from blind_policy.ledger import Task
from blind_policy.report import Report, build_report
from blind_policy.study import Study


class Disagreement(Struct):
    task: int
    annotator: str
    person: str
    model: str
    rationale: str


def live_report(store: Store, studio: LabelStudio, uid: str) -> Report:
    checked_at = store.records.get(uid, Progress).checked_at
    study, cells = store.tasks.tally(uid)
    report = build_report(study, cells, store.records.get(uid, Names).by_id)
    report.handoff = handoff_of(store, studio, study, cells)
    report.usage = usage_of(store, study)
    report.checked_at = iso(checked_at) if checked_at else None
    return report


def bring_up_to_date(store: Store, studio: LabelStudio, uid: str) -> None:
    reconcile(store, studio, uid)
    _await_answers(store, uid, seconds=5)
    step(store, studio, uid)


def _await_answers(store: Store, uid: str, seconds: float) -> None:
    """Gives the worker a moment for labels that were only just found, and whose answers it lacks."""
    keys = store.jobs.waiting("answer", uid) if store.jobs.worker_runs() else []

    def answered() -> bool:
        study, _, tasks = store.tasks.read(uid, keys)
        return not any(answers_owed(study, task) - task.failures.keys() for task in tasks.values())

    comes_true(answered, seconds, 0.1)


def disagreements(store: Store, uid: str, count: int = 20) -> list[Disagreement]:
    """The latest. Showing one is an exposure, and is recorded as one."""
    names = store.records.get(uid, Names).by_id

    def disclose(study: Study, task: Task) -> list[Disagreement]:
        if task.drawn or task.deleted or not (study.knows_twins and may_disclose(task)):
            return []
        answers, found = expose_export(study, task), []
        for label, outcome in zip(task.labels, classify(study, task), strict=True):
            answer, person = answers.get(outcome.version), str(label.annotator)
            if answer and outcome.answer and not outcome.agrees and outcome.kind != "excluded":
                words = study.versions[outcome.version].form.words
                sides = words(outcome.result), words(answer.result)
                found.append(Disagreement(task.id, names.get(person, person), *sides, answer.rationale))
        return found

    listed = store.tasks.update(uid, store.records.disagreements(uid, count), disclose)
    return [disagreement for found in listed.values() for disagreement in found]
