"""The report of a live study."""

import time

from msgspec import Struct

from backend.answering.spending import usage_of
from backend.clock import iso
from backend.handoff.errands import Errands
from backend.handoff.rounds import handoff_of, load_rounds, step
from backend.label_studio.client import LabelStudio
from backend.progress import progress
from backend.store import Store
from backend.store.records import Diagnosis, Names, Progress
from backend.sync.notes import ask_for_rationales
from backend.sync.reconcile import reconcile
from blind_policy.cells import Cells
from blind_policy.classification import classify
from blind_policy.exposure import expose_export, may_disclose
from blind_policy.ledger import Task
from blind_policy.report import Report, build_report
from blind_policy.report.guidance import guide
from blind_policy.rescoring import answers_owed
from blind_policy.study import Study

_AWAITED, _QUIET_SECONDS, _LONGEST_SECONDS = 2000, 5, 20


class Disagreement(Struct):
    task: int
    annotator: str
    person: str
    model: str
    rationale: str


def live_report(store: Store, studio: LabelStudio, uid: str) -> Report:
    return report_of(store, studio, *store.tasks.tally(uid))


def report_of(store: Store, studio: LabelStudio, study: Study, cells: Cells) -> Report:
    uid = study.uid
    checked_at = store.records.get(uid, Progress).checked_at
    report = build_report(study, cells, store.records.get(uid, Names).by_id)
    report.handoff = handoff_of(store, studio, study, cells)
    report.usage = usage_of(store, study)
    report.checked_at = iso(checked_at) if checked_at else None
    audited = (
        load_rounds(store, study, cells) if report.handoff.queue and not report.handoff.collecting else []
    )
    broken = {finding.check for finding in store.records.get(uid, Diagnosis).findings}
    errands = bool(store.records.get(uid, Errands).keys)
    guide(study, cells, report, any(standing.audit_is_open() for standing in audited), broken, errands)
    return report


def bring_up_to_date(store: Store, studio: LabelStudio, uid: str) -> None:
    reconcile(store, studio, uid)
    _await_answers(store, uid)
    step(store, studio, uid)


def _await_answers(store: Store, uid: str) -> None:
    """Gives the worker a moment for labels that lack an answer, and longer while it is getting on."""
    keys = store.jobs.waiting("answer", uid)[:_AWAITED] if store.jobs.worker_runs() else []
    total, began = len(keys), time.monotonic()
    moved_at = began
    while keys and time.monotonic() < min(moved_at + _QUIET_SECONDS, began + _LONGEST_SECONDS):
        study, _, tasks = store.tasks.read(uid, keys)
        left = [key for key, task in tasks.items() if answers_owed(study, task) - task.failures.keys()]
        moved_at, keys = time.monotonic() if len(left) < len(keys) else moved_at, left
        if keys or time.monotonic() > began + 0.1:
            progress("Scoring the model on the labels", total - len(keys), total)
        time.sleep(0.1 * bool(keys))


def disagreements(store: Store, uid: str, count: int = 20) -> list[Disagreement]:
    """The latest. Showing one is an exposure, and is recorded as one."""
    names, unexplained = store.records.get(uid, Names).by_id, set[tuple[str, str]]()

    def disclose(study: Study, task: Task) -> list[Disagreement]:
        if task.deleted or not (study.knows_twins and may_disclose(task)):
            return []
        answers, found = expose_export(study, task), []
        for label, outcome in zip(task.labels, classify(study, task), strict=True):
            answer, person = answers.get(outcome.version), str(label.annotator)
            if answer and outcome.answer and not outcome.agrees and outcome.kind != "excluded":
                words = study.versions[outcome.version].form.words
                sides = words(outcome.result), words(answer.result)
                found.append(Disagreement(task.id, names.get(person, person), *sides, answer.rationale))
                unexplained.update([(task.key, outcome.version)] * answer.unexplained)
        return found

    listed = store.tasks.update(uid, store.records.disagreements(uid, count), disclose)
    ask_for_rationales(store, uid, unexplained)
    return [disagreement for found in listed.values() for disagreement in found]
