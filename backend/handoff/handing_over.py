"""Hands over the tasks that a certificate covers."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from backend.answering.prelabel import Wanted, prelabel, require_twins, unanswered
from backend.handoff.handed_tasks import finish_tasks, still_served
from backend.handoff.machine_labels import patiently, select_our_model, write_labels
from backend.handoff.rounds import handoff_of, load_round, model_problem, step, step_held
from backend.label_studio.client import LabelStudio
from backend.store import Store
from backend.sync.changes import change_round
from backend.sync.reconcile import reconcile
from blind_policy.certification import handing
from blind_policy.certification.advice import require_certificate
from blind_policy.certification.handing import any_unfinished, is_finished
from blind_policy.certification.states import take
from blind_policy.errors import UserError
from blind_policy.ledger import Task
from blind_policy.study import Round, Study


class HandoffPlan(NamedTuple):
    """Of the `covered` tasks, the `audit` and its `twins` are held back. `wanted` answers cost money."""

    round: Round
    cut: int
    covered: int
    audit: int
    twins: int
    wanted: Wanted

    def __str__(self) -> str:
        if is_finished(self.round):
            return f"Round {self.round.number} has been handed off already, so its tasks are only checked."
        twins = f", with {self.twins:,} more that show the same content" if self.twins else ""
        return (
            f"Round {self.round.number} covers {self.covered:,} tasks: "
            f"{self.covered - self.audit - self.twins:,} get the model's label, and {self.audit:,} are held "
            f"back for the audit{twins}. {self.wanted.estimate}"
        )


def plan_handoff(store: Store, studio: LabelStudio, uid: str) -> HandoffPlan:
    """Refuses without a current certificate."""
    reconcile(store, studio, uid)
    step(store, studio, uid)
    study, cells = store.tasks.tally(uid)
    require_certificate(study, handoff_of(store, studio, study, cells))
    standing = load_round(store, study, cells, study.rounds[-1])
    round_, evidence, audit = standing.round, standing.certificate(), standing.orders.audit
    assert evidence is not None
    tasks = []
    if not is_finished(round_):
        require_twins(study)
        tasks = handing.to_hand_over(study, round_, evidence.cut, store.tasks.scan(uid))
    audit = audit if round_.handed else handing.draw_audit(study, round_, tasks)
    wanted = unanswered(store, study, tasks if study.version == round_.version else [])
    twins = handing.twins_held_back(tasks, audit)
    return HandoffPlan(round_, evidence.cut, evidence.covered, len(audit), twins, wanted)


@contextmanager
def working(store: Store, studio: LabelStudio, uid: str) -> Iterator[None]:
    """For whoever adds, repairs or removes machine labels."""
    with store.claims.hold(f"handoff:{uid}"), store.claims.hold(f"round:{uid}"):
        yield
        study = store.studies.get(uid)
        select_our_model(store, studio, study)
        if study.rounds:
            step_held(store, studio, uid)
    store.jobs.schedule("reconcile", uid)


def carry_out(store: Store, studio: LabelStudio, uid: str, plan: HandoffPlan) -> str:
    """Says what it did."""
    if is_finished(plan.round):
        return " ".join(repair_handoffs(store, studio, uid)) or "Nothing needed repair."
    # Asked first, so that a failure here cannot make a finished handoff look failed.
    storages = studio.target_storages(store.studies.get(uid).project)
    said = f"Wrote {hand_off(store, studio, uid, plan):,} machine labels."
    if unwritten := handing.unwritten(plan.round, store.tasks.scan(uid)):
        said += (
            f" {unwritten:,} tasks got none and stay with people; if Label Studio refused their answers, its "
            "log says why."
        )
    if storages:
        said += (
            f" Label Studio does not send them to the target storage {', '.join(storages)} by itself: open "
            "the project's Settings, then Cloud Storage, and press Sync Storage."
        )
    return said


def hand_off(store: Store, studio: LabelStudio, uid: str, plan: HandoffPlan) -> int:
    """Gives the number of labels written now. A round that is handed off already is only checked."""
    if not is_finished(plan.round):
        _answer_todays_texts(store, studio, uid, plan)
    with working(store, studio, uid):
        study = store.studies.get(uid)
        if is_finished(round_ := study.rounds[plan.round.number - 1]):
            finish_tasks(store, studio, study)
            return 0
        require_twins(study)
        if handing.may_begin(round_):
            study = _cover(store, study, plan.cut)
        handing.require_begun(round_ := study.rounds[plan.round.number - 1])
        # Releases the covered tasks, and takes their markers off before the stream can serve their answers.
        patiently(studio.tuning, study, partial(step_held, store, studio, uid))
        written = write_labels(store, studio, study, round_)
        written -= finish_tasks(store, studio, study).given_back
        # Had the label config come to show other fields meanwhile, some answers would have been withheld.
        require_twins(store.studies.get(uid))
        change_round(store, uid, round_, take(round_, "finish"))
        return len(written)


def _answer_todays_texts(store: Store, studio: LabelStudio, uid: str, plan: HandoffPlan) -> None:
    """Label Studio sends no webhook for an edit, and confirming and answering can take hours."""
    keys, version = plan.wanted.keys, plan.round.version
    for _ in range(2):
        prelabel(store, store.studies.get(uid), keys)
        reconcile(store, studio, uid)
        study = store.studies.get(uid)
        tasks = handing.to_hand_over(study, plan.round, plan.cut, store.tasks.scan(uid))
        keys = [t.key for t in tasks if version not in t.answers and version not in t.failures]
        if not keys or study.version != version:
            return


def _cover(store: Store, study: Study, cut: int) -> Study:
    """Fixes the exact set, tests it once more, and draws the audit from it."""
    uid, round_ = study.uid, study.rounds[-1]
    members = [task for task in store.tasks.scan(uid) if round_.number in task.rounds]
    chosen = {task.key for task in handing.coverable(study, round_, cut, members)}

    def cover(study: Study, task: Task) -> Task:
        covered = task.key in chosen and handing.is_open(study, round_, cut, task)
        task.covered = round_.number if covered else 0
        if covered and task.errand == "sample":
            # From now on the audit is the sample of these tasks.
            task.errand, task.sampled = "", False
        return task

    marked = store.tasks.update(uid, (task.key for task in members), cover)
    covered = [task for task in marked.values() if task.covered]
    at = store.now()
    cells = store.tasks.tally(uid)[1]
    standing = load_round(store, study, cells, round_)
    evidence = standing.evidence(cut, len(covered))
    if evidence.certified:
        audit = handing.draw_audit(study, round_, covered)
        store.records.save(uid, replace(standing.orders, audit=audit), round_.number)
        begun = take(round_, "hand_off", handed=evidence, handed_at=at, audit=len(audit))
        study = change_round(store, uid, round_, begun)
    if not study.rounds[-1].handed:
        store.tasks.update(uid, (task.key for task in covered), lambda _, task: setattr(task, "covered", 0))
    lacking = sum(round_.version not in t.answers and handing.is_open(study, round_, cut, t) for t in members)
    if lacking and not evidence.certified:
        cause = model_problem(store, study, cells) or "it has not been asked yet"
        raise UserError(
            f"Nothing was written: the model has no answer for {lacking:,} of the certified tasks, because "
            f"{cause}. The certificate stands; run `blind-policy handoff {study.project}` again."
        )
    if not evidence.certified:
        raise UserError(
            f"The certificate does not hold for the {len(covered):,} tasks that are left, so nothing was "
            "written; have people label some more."
        )
    return study


def handoff_problems(store: Store, studio: LabelStudio, study: Study) -> Iterator[str]:
    """For `doctor`."""
    under_way = any_unfinished(study) or store.claims.is_held(f"handoff:{study.uid}")
    if not under_way and (count := len(still_served(studio, study))):
        yield f"Label Studio still serves {count:,} tasks that were handed off and show the model's answer."


def repair_handoffs(store: Store, studio: LabelStudio, uid: str) -> list[str]:
    """Gives what changed. An unfinished handoff is left to be resumed, since it needs its predictions."""
    study = store.studies.get(uid)
    if any_unfinished(study) or not still_served(studio, study):
        return []
    with working(store, studio, uid):
        study = store.studies.get(uid)
        return [] if any_unfinished(study) else finish_tasks(store, studio, study).sentences()
