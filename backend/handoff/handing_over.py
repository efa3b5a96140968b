"""Hands over the tasks that a certificate covers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from backend.answering.prelabel import Wanted, prelabel, unanswered
from backend.bootstrap import Services
from backend.clock import now
from backend.handoff.handed_tasks import finish_tasks, still_served
from backend.handoff.machine_labels import select_our_model, write_labels
from backend.handoff.round_view import RoundView
from backend.handoff.rounds import handoff_of, release, require_twins, step, step_held
from backend.store.records import Orders
from backend.sync.changes import change_round
from backend.sync.reconcile import reconcile
from blind_policy.certification import handing, rounds
from blind_policy.errors import UserError
from blind_policy.exposure import is_labelled
from blind_policy.ledger import Task
from blind_policy.report import build_report
from blind_policy.report.model import Handoff
from blind_policy.study import Round, Study


class Plan(NamedTuple):
    """Of the `covered` tasks, the `audit` and its `twins` are held back. `wanted` answers cost money."""

    round: Round
    cut: int
    covered: int
    audit: int
    twins: int
    wanted: Wanted

    def __str__(self) -> str:
        if self.round.state == "handed_off":
            return f"Round {self.round.number} has been handed off already, so its tasks are only checked."
        twins = f", with {self.twins:,} more that show the same content" if self.twins else ""
        return (
            f"Round {self.round.number} covers {self.covered:,} tasks: "
            f"{self.covered - self.audit - self.twins:,} get the model's label, and {self.audit:,} are held "
            f"back for the audit{twins}. {self.wanted.estimate}"
        )


def plan_handoff(services: Services, uid: str) -> Plan:
    """Refuses without a current certificate."""
    store = services.store
    reconcile(services, uid)
    step(services, uid)
    study, cells = store.tasks.tally(uid)
    status = handoff_of(services, study, cells, build_report(study, cells))
    if status.status not in ("certified", "handed_off"):
        raise UserError(f"Project {study.project} has no current certificate: {_missing(study, status)}")
    view = RoundView(store, study, cells)
    round_ = view.round
    evidence = round_.handed or rounds.certificate_of(round_, view.stage)
    assert evidence is not None
    if round_.state == "handed_off":
        nothing = unanswered(services, study, [])
        return Plan(round_, evidence.cut, evidence.covered, len(view.orders.audit), 0, nothing)
    require_twins(study)
    tasks = _to_hand_over(services, study, round_, evidence.cut)
    audit = view.orders.audit if round_.handed else handing.draw_audit(study, round_, tasks)
    wanted = unanswered(services, study, tasks if study.version == round_.version else [])
    twins = handing.twins_held_back(tasks, audit)
    return Plan(round_, evidence.cut, evidence.covered, len(audit), twins, wanted)


def _missing(study: Study, status: Handoff) -> str:
    if status.status == "not_started":
        return f"run `blind-policy certify {study.project}`, and label its Blind queue."
    if status.status == "collecting" and status.threshold:
        more = (
            f"about {status.labels_expected:,} more are expected"
            if status.labels_expected
            else "more are needed"
        )
        return (
            f"round {status.round} has {status.labels:,} blind labels and a lower bound of {status.low:.0%}, "
            f"against {status.threshold:.0%}; {more} from the Blind queue."
        )
    return status.advice[0][0].lower() + status.advice[0][1:]


def _to_hand_over(services: Services, study: Study, round_: Round, cut: int) -> list[Task]:
    tasks = services.store.tasks.scan(study.uid)
    if round_.handed:
        return [t for t in tasks if t.covered == round_.number and not (t.deleted or is_labelled(t))]
    return [task for task in tasks if handing.is_open(study, round_, cut, task)]


@contextmanager
def working(services: Services, uid: str) -> Iterator[None]:
    """For whoever adds, repairs or removes machine labels."""
    store = services.store
    with store.claims.hold(f"handoff:{uid}"), store.claims.hold(f"round:{uid}"):
        yield
        study = store.studies.get(uid)
        select_our_model(services, study)
        if study.rounds:
            step_held(services, uid)
    store.jobs.schedule("reconcile", uid)


def hand_off(services: Services, uid: str, plan: Plan) -> int:
    """Gives the number of labels written now. A round that is handed off already is only checked."""
    store = services.store
    if plan.round.state != "handed_off":
        _answer_todays_texts(services, uid, plan)
    with working(services, uid):
        study = store.studies.get(uid)
        round_ = study.rounds[plan.round.number - 1]
        if round_.state == "handed_off":
            finish_tasks(services, study)
            return 0
        require_twins(study)
        if round_.state in ("collecting", "closed"):
            study = _cover(services, study, plan.cut)
            round_ = study.rounds[plan.round.number - 1]
        if round_.state != "handing_off":
            raise UserError(
                "The certificate went stale before anything was written; run `blind-policy certify`."
            )
        written = write_labels(services, study, round_)
        written -= finish_tasks(services, study).given_back
        # Had the label config come to show other fields meanwhile, some answers would have been withheld.
        require_twins(store.studies.get(uid))
        change_round(store, uid, round_, replace(round_, state="handed_off"))
        return len(written)


def _answer_todays_texts(services: Services, uid: str, plan: Plan) -> None:
    """Label Studio sends no webhook for an edit, and confirming and answering can take hours."""
    keys, version = plan.wanted.keys, plan.round.version
    for _ in range(2):
        prelabel(services, services.store.studies.get(uid), keys)
        reconcile(services, uid)
        study = services.store.studies.get(uid)
        tasks = _to_hand_over(services, study, plan.round, plan.cut) if study.version == version else []
        if not (keys := [t.key for t in tasks if version not in t.answers and version not in t.failures]):
            return


def _cover(services: Services, study: Study, cut: int) -> Study:
    """Fixes the exact set, tests it once more, and draws the audit from it."""
    store, uid, round_ = services.store, study.uid, study.rounds[-1]
    members = [task for task in store.tasks.scan(uid) if round_.number in task.rounds]
    chosen = {task.key for task in handing.coverable(study, round_, cut, members)}

    def cover(study: Study, task: Task) -> Task:
        covered = task.key in chosen and handing.is_open(study, round_, cut, task)
        task.covered = round_.number if covered else 0
        return task

    marked = store.tasks.update(uid, (task.key for task in members), cover)
    covered = [task for task in marked.values() if task.covered]
    at = now()
    view = RoundView(store, *store.tasks.tally(uid))
    evidence = view.stage(cut).evidence(len(covered))
    if evidence.certified:
        audit = handing.draw_audit(study, round_, covered)
        store.records.save(uid, Orders(view.orders.cuts, audit), round_.number)
        held_back = set(audit)
        drawn = {key for order in view.orders.cuts for key in order}
        # A run that was interrupted here may have reserved other tasks for its audit.
        drawn.update(view.orders.audit)
        store.tasks.update(uid, held_back, lambda _, task: setattr(task, "reserved", True))
        store.tasks.update(uid, drawn - held_back, release)
        begun = replace(round_, state="handing_off", handed=evidence, handed_at=at, audit=len(audit))
        study = change_round(store, uid, round_, begun)
    if study.rounds[-1].state != "handing_off":
        store.tasks.update(uid, (task.key for task in covered), lambda _, task: setattr(task, "covered", 0))
    if not evidence.certified:
        raise UserError(
            f"The certificate does not hold for the {len(covered):,} tasks that are left and that the "
            "model answered; nothing was written. Label more of the Blind queue, or run "
            "`blind-policy prelabel` for the rest."
        )
    return study


def handoff_problems(services: Services, study: Study) -> Iterator[str]:
    """For `doctor`."""
    under_way = _is_unfinished(study) or services.store.claims.is_held(f"handoff:{study.uid}")
    if not under_way and (count := len(still_served(services, study))):
        yield f"Label Studio still serves {count:,} tasks that were handed off and show the model's answer."


def repair_handoffs(services: Services, uid: str) -> list[str]:
    """Gives what changed. An unfinished handoff is left to be resumed, since it needs its predictions."""
    study = services.store.studies.get(uid)
    if _is_unfinished(study) or not still_served(services, study):
        return []
    with working(services, uid):
        study = services.store.studies.get(uid)
        return [] if _is_unfinished(study) else finish_tasks(services, study).sentences()


def _is_unfinished(study: Study) -> bool:
    return any(round_.state == "handing_off" for round_ in study.rounds)
