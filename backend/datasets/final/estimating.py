"""`estimate`: draws the sample, has the stream serve it, and works the shares out."""

from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct

from backend.answering.choosing.comparing import ready_study
from backend.answering.prelabel import Wanted, prelabel, unanswered
from backend.clock import micros
from backend.handoff.errands import Errands
from backend.handoff.rounds import step_held
from backend.label_studio.client import LabelStudio
from backend.label_studio.payloads import Id, Moment
from backend.store import Store
from backend.sync.reconcile import reconcile
from blind_policy.certification.draws import Orders
from blind_policy.content import as_text, look_up, own_data
from blind_policy.errors import UserError
from blind_policy.finishing.sampling import FEWEST, Frame, check_sample, enter_sample, frame_of
from blind_policy.finishing.shares import CorpusEstimate, estimate_corpus
from blind_policy.ledger import identity
from blind_policy.study import Study

USUAL_MARGIN = 0.05


class _Data(Struct, gc=False):
    id: Id
    created_at: Moment
    data: dict[str, Any]


class SamplePlan(NamedTuple):
    size: int
    waiting: int
    wanted: Wanted

    def __str__(self) -> str:
        if not self.size:
            return "The sample will be given up. Its labels stay."
        return (
            f"The sample has {self.size:,} tasks, of which {self.waiting:,} still need a label. Label All "
            f"Tasks will serve those first, without a suggestion. {self.wanted.estimate}"
        )


def _frame(store: Store, study: Study, size: int) -> Frame:
    handed = (round_.number for round_ in study.rounds if round_.handed)
    audits = {key for number in handed for key in store.records.get(study.uid, Orders, number).audit}
    return frame_of(study, store.tasks.scan(study.uid), size, audits)


def estimate_of(
    store: Store, studio: LabelStudio, uid: str, by: str | None = None, margin: float = USUAL_MARGIN
) -> CorpusEstimate:
    if not 0.001 <= margin <= 0.5:
        raise UserError("The margin must be from 0.001 to 0.5; 0.03 means 3 points on either side.")
    study = store.studies.get(uid)
    if not study.version:
        raise UserError(f"Project {study.project} has no model version, so its classes are not known.")
    frame = _frame(store, study, store.records.get(uid, Errands).sample)
    return estimate_corpus(study, frame, margin, by, _groups(store, studio, study, by) if by else {})


def _groups(store: Store, studio: LabelStudio, study: Study, field: str) -> dict[str, str]:
    groups, fields = {}, set[str]()
    for block in studio.tasks(study.project).everything(_Data, store.tasks.read(study.uid).totals.tasks):
        for task in block:
            fields.update(data := own_data(task.data))
            value = " ".join(as_text(look_up(data, f"${field.removeprefix('data.')}")).split())
            groups[identity(task.id, micros(task.created_at))] = value[:200] or "(empty)"
    if set(groups.values()) <= {"(empty)"}:
        raise UserError(
            f"No task has the field {field[:60]!r}; their fields are {', '.join(sorted(fields)[:20])}."
        )
    return groups


def plan_sample(store: Store, uid: str, size: int) -> SamplePlan:
    if 0 < size < FEWEST:
        raise UserError(f"A sample needs at least {FEWEST} tasks.")
    study = ready_study(store, uid)
    frame = _frame(store, study, size)
    estimate_corpus(study, Frame(frame.strata[:1], 0), USUAL_MARGIN)
    if size:
        check_sample(frame)
    tasks = (task for stratum in frame.strata for unit in stratum.units for task in unit.tasks if size)
    waiting = sum(unit.next is not None for unit in frame.strata[0].sample)
    return SamplePlan(size and frame.strata[0].size, waiting, unanswered(store, study, tasks))


def draw_sample(store: Store, studio: LabelStudio, uid: str, size: int) -> str:
    reconcile(store, studio, uid)
    plan = plan_sample(store, uid, size)
    with store.claims.hold(f"round:{uid}"):
        sample = _frame(store, store.studies.get(uid), size).strata[0].sample if size else []
        # Of twins, only the one that is labelled has a label to count.
        wanted = {
            (unit.next or next((t for t in unit.tasks if t.labels), unit.tasks[0])).key for unit in sample
        }
        waiting = {unit.next.key: None for unit in sample if unit.next}
        errands = store.records.get(uid, Errands)
        errands.sample, errands.keys = size, [*dict.fromkeys([*errands.keys, *waiting])]
        store.records.save(uid, errands)
        earlier = (task.key for task in store.tasks.scan(uid) if task.sampled)
        store.tasks.update(uid, [*wanted, *earlier], partial(enter_sample, wanted, waiting))
        step_held(store, studio, uid)
    prelabel(store, store.studies.get(uid), plan.wanted.keys)
    return (
        f"The sample is drawn, and {len(waiting):,} of its tasks need a label."
        if size
        else "The sample was given up."
    )
