"""Writes the model's labels for the tasks that a certificate covers, and takes them out again.

Label Studio has no bulk route for annotations, so each goes in as a prediction and is then converted. That
conversion passes over a prediction that already has its annotation, which is what makes a rerun safe.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from backend.clock import now
from backend.label_studio.installation import Installation
from backend.services import Progress, Services
from backend.store.records import Link, Orders
from backend.study.certification import handoff_of, release, step, step_held
from backend.study.changes import change_round
from backend.study.intake import observe_listing
from backend.study.prelabel import Wanted, prelabel, unanswered
from backend.study.preparation import fetch
from backend.study.reconcile import read_project, reconcile
from backend.study.round_view import RoundView
from backend.study.settle import withdraw
from blind_policy import rounds
from blind_policy.audit import audit_size
from blind_policy.classification import HANDOFF_PREFIX, classify, is_machine_label
from blind_policy.errors import UserError
from blind_policy.exposure import expose_handoff, is_labelled
from blind_policy.ledger import Label, Prediction, Task
from blind_policy.report import build_report
from blind_policy.report.model import Handoff
from blind_policy.study import Round, Study

# Label Studio recounts the whole project after each import, so imports have to be few.
_BATCH_IMPORTED = 20_000
_BATCH = 500
_BATCH_UNDONE = 200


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


def hand_off(services: Services, uid: str, plan: Plan, progress: Progress) -> int:
    """Gives the number of labels written now."""
    store = services.store
    prelabel(services, store.studies.get(uid), plan.wanted.keys, progress)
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
        todo = [
            t
            for t in store.tasks.scan(uid)
            if t.covered == round_.number and not t.reserved and not is_labelled(t)
        ]
        todo.sort(key=lambda task: task.id)
        written = 0
        for start in range(0, len(todo), _BATCH_IMPORTED):
            progress("Writing labels", written, len(todo))
            for count in _write(services, study, round_, todo[start : start + _BATCH_IMPORTED]):
                progress("Writing labels", written := written + count, len(todo))
        progress("Writing labels", len(todo), len(todo))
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


def _write(services: Services, study: Study, round_: Round, batch: Sequence[Task]) -> Iterator[int]:
    """Gives the number of labels after each step."""
    store, label_studio = services.store, services.label_studio
    # An interrupted run may have got further than it knew.
    _refresh(services, study, [task.key for task in batch if any(e.way == "handoff" for e in task.exposures)])
    exposed = store.tasks.update(
        study.uid,
        (task.key for task in batch),
        lambda study, task: (task, expose_handoff(study, task, round_.number)),
    )
    answered = [(task, answer) for task, answer in exposed.values() if answer]
    name, form = HANDOFF_PREFIX + round_.version, study.versions[round_.version].form
    predictions = [
        {
            "task": task.id,
            "result": form.items(answer.result),
            "score": answer.confidence,
            "model_version": name,
        }
        for task, answer in answered
        if not _handed_predictions(task)
    ]
    label_studio.import_predictions(study.project, predictions)
    for start in range(0, len(answered), _BATCH):
        tasks = store.tasks.read(study.uid, [task.key for task, _ in answered[start : start + _BATCH]]).tasks
        ids = [task.id for task in tasks.values() if not is_labelled(task)]
        label_studio.annotate_from_predictions(study.project, ids, name)
        yield len(ids)


def _refresh(services: Services, study: Study, keys: Sequence[str]) -> dict[str, Task]:
    asked_at = now()
    found = fetch(services, study, keys)
    return observe_listing(services.store, study, (found[key] for key in keys if key in found), asked_at)


def _handed_predictions(task: Task) -> list[Prediction]:
    return [p for p in task.predictions if not p.deleted and p.version.startswith(HANDOFF_PREFIX)]


def undo_handoff(services: Services, uid: str, progress: Progress) -> tuple[int, int]:
    """Gives the number of labels removed, and of those kept because a person has edited them."""
    store = services.store
    study = store.studies.get(uid)
    round_ = next((r for r in reversed(study.rounds) if r.handed and r.state != "undone"), None)
    if round_ is None:
        raise UserError(f"Project {study.project} has no handoff to undo.")
    with _working(services, uid):
        covered = (
            task for task in store.tasks.scan(uid) if task.covered == round_.number and not task.deleted
        )
        keys = [task.key for task in covered if any(exposure.way == "handoff" for exposure in task.exposures)]
        removed = kept = 0
        for start in range(0, len(keys), _BATCH_UNDONE):
            progress("Removing labels", start, len(keys))
            tasks = list(_refresh(services, study, keys[start : start + _BATCH_UNDONE]).values())
            ours = [label for task in tasks for label in _machine_labels(task)]
            edited = sum(label.update is not None for label in ours)
            removed, kept = removed + len(ours) - edited, kept + edited
            _remove(services, study, tasks)
        progress("Removing labels", len(keys), len(keys))
        current = store.studies.get(uid).rounds[round_.number - 1]
        change_round(store, uid, current, replace(current, state="undone"))
        return removed, kept


def _machine_labels(task: Task) -> list[Label]:
    return [label for label in task.labels if not label.deleted and is_machine_label(task, label)]


def _remove(services: Services, study: Study, tasks: Sequence[Task]) -> None:
    """In bulk where a task holds nothing but what we wrote, and one by one elsewhere."""
    label_studio = services.label_studio
    doomed = {task.key: [label for label in _machine_labels(task) if label.update is None] for task in tasks}
    only_ours: dict[int | None, list[int]] = {}
    for task in tasks:
        if len(doomed[task.key]) == 1 == sum(not label.deleted for label in task.labels):
            only_ours.setdefault(doomed[task.key][0].annotator, []).append(task.id)
            continue
        for label in doomed[task.key]:
            label_studio.call("DELETE", f"/api/annotations/{label.id}/")
    for author, ids in only_ours.items():
        label_studio.act("delete_tasks_annotations", study.project, ids, annotator=author)

    def mark(_: Study, task: Task) -> None:
        for label in task.labels:
            label.deleted |= any(label.key == gone.key for gone in doomed[task.key])

    services.store.tasks.update(study.uid, doomed, mark)
    unedited = [task for task in tasks if len(doomed[task.key]) == len(_machine_labels(task))]
    withdraw(services, study, unedited, _handed_predictions)
