"""Hands over the tasks that a certificate covers, and undoes that."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from backend.clock import now
from backend.label_studio.installation import Installation
from backend.services import Services
from backend.store.records import Link, Orders
from backend.study.certification import handoff_of, release, step, step_held
from backend.study.changes import change_round
from backend.study.machine_labels import remove_labels, write_labels
from backend.study.prelabel import Wanted, prelabel, unanswered
from backend.study.reconcile import read_project, reconcile
from backend.study.round_view import RoundView
from blind_policy import rounds
from blind_policy.audit import audit_size
from blind_policy.classification import classify
from blind_policy.errors import UserError
from blind_policy.ledger import Task
from blind_policy.report import build_report
from blind_policy.report.model import Handoff
from blind_policy.study import Round, Study


class Plan(NamedTuple):
    """`audit` of the `covered` tasks are held back. `wanted` are the answers still to be paid for."""

    round: Round
    cut: int
    covered: int
    audit: int
    wanted: Wanted

    def __str__(self) -> str:
        return (
            f"Round {self.round.number} covers {self.covered:,} tasks: {self.covered - self.audit:,} get the "
            f"model's label, and {self.audit:,} are held back for the audit. {self.wanted.estimate}"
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
    if round_.handed:
        return Plan(
            round_,
            round_.handed.cut,
            round_.handed.covered,
            len(view.orders.audit),
            unanswered(services, study, []),
        )
    certificate = rounds.certificate_of(round_, view.stage)
    assert certificate is not None
    tasks = (task for task in store.tasks.scan(uid) if _is_open(study, round_, certificate.cut, task))
    audit = audit_size(certificate.covered, study.settings.audit_rate)
    return Plan(round_, certificate.cut, certificate.covered, audit, unanswered(services, study, tasks))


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


def _is_open(study: Study, round_: Round, cut: int, task: Task) -> bool:
    if task.rounds.get(round_.number, cut + 1) > cut:
        return False
    return rounds.member_state(round_, replace(task, covered=0), classify(study, task)) == "open"


@contextmanager
def _working(services: Services, uid: str) -> Iterator[None]:
    with services.store.claims.hold(f"handoff:{uid}"), services.store.claims.hold(f"round:{uid}"):
        yield
        # Importing or deleting predictions can switch the project's selected model.
        link, study = services.store.records.find(uid, Link), services.store.studies.get(uid)
        if link and link.tab is not None:
            Installation(services.label_studio, read_project(services, study)[0]).ensure_project(link.tab)
        step_held(services, uid)
    services.store.jobs.schedule("reconcile", uid)


def hand_off(services: Services, uid: str, plan: Plan) -> int:
    """Gives the number of labels written now."""
    store = services.store
    prelabel(services, store.studies.get(uid), plan.wanted.keys)
    with _working(services, uid):
        study = store.studies.get(uid)
        if study.rounds[-1].number == plan.round.number and study.rounds[-1].state in (
            "collecting",
            "closed",
        ):
            study = _cover(services, study, plan.cut)
        round_ = study.rounds[-1]
        if round_.state == "handed_off":
            return 0
        if round_.state != "handing_off":
            raise UserError(
                "The certificate went stale before anything was written; run `blind-policy certify`."
            )
        written = write_labels(services, study, round_)
        change_round(store, uid, round_, replace(round_, state="handed_off"))
        return written


def _cover(services: Services, study: Study, cut: int) -> Study:
    """Fixes the exact set, tests it once more, and draws the audit from it."""
    store, uid, round_ = services.store, study.uid, study.rounds[-1]
    members = [task.key for task in store.tasks.scan(uid) if round_.number in task.rounds]

    def cover(study: Study, task: Task) -> Task:
        covered = _is_open(study, round_, cut, task) and round_.version in task.answers
        task.covered = round_.number if covered else 0
        return task

    covered = [task for task in store.tasks.update(uid, members, cover).values() if task.covered]
    at = now()
    view = RoundView(store, *store.tasks.tally(uid))
    evidence = view.stage(cut).evidence(len(covered))
    if evidence.certified:
        size = audit_size(len(covered), study.settings.audit_rate)
        audit = rounds.audit_order(
            study, round_, (task.key for task in covered if rounds.awaits_label(task)), size
        )
        store.records.save(uid, Orders(view.orders.cuts, audit), round_.number)
        held_back = set(audit)
        drawn = {key for order in view.orders.cuts for key in order}
        store.tasks.update(uid, held_back, lambda _, task: setattr(task, "reserved", True))
        store.tasks.update(uid, drawn - held_back, release)
        study = change_round(
            store, uid, round_, replace(round_, state="handing_off", handed=evidence, handed_at=at)
        )
    if study.rounds[-1].state != "handing_off":
        store.tasks.update(uid, (task.key for task in covered), lambda _, task: setattr(task, "covered", 0))
    if not evidence.certified:
        raise UserError(
            f"The certificate does not hold for the {len(covered):,} tasks that are left and that the "
            "model answered; nothing was written. Label more of the Blind queue, or run "
            "`blind-policy prelabel` for the rest."
        )
    return study


def undo_handoff(services: Services, uid: str) -> tuple[int, int]:
    """Gives the number of labels removed, and of those kept because a person has edited them."""
    store = services.store
    study = store.studies.get(uid)
    round_ = next((r for r in reversed(study.rounds) if r.handed and r.state != "undone"), None)
    if round_ is None:
        raise UserError(f"Project {study.project} has no handoff to undo.")
    with _working(services, uid):
        counts = remove_labels(services, study, round_)
        current = store.studies.get(uid).rounds[round_.number - 1]
        change_round(store, uid, current, replace(current, state="undone"))
        return counts
