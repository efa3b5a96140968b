"""Moves rounds on as labels arrive, and says how the handoff stands."""

import secrets
from collections.abc import Iterator, Mapping, Sequence

from backend.handoff.errands import Errands, open_errands
from backend.handoff.stream import serve
from backend.label_studio.client import LabelStudio
from backend.store import Store
from backend.store.records import ModelHealth, Queue
from backend.suggesters import REASONS
from backend.sync.changes import change_round
from blind_policy.cells import Cells, ExcludedCell, FailureCell, RoundCell
from blind_policy.certification import advice, rounds
from blind_policy.certification.draws import Orders
from blind_policy.certification.members import Slot, slot_of
from blind_policy.certification.routes import found_by_class, prospect_of
from blind_policy.certification.standing import Standing, stream_for
from blind_policy.certification.status import Handoff
from blind_policy.ledger import Task, task_id
from blind_policy.study import Round, Study


def load_round(store: Store, study: Study, cells: Cells, round_: Round) -> Standing:
    def read(keys: Sequence[str]) -> Iterator[Slot]:
        tasks = store.tasks.read(study.uid, keys).tasks
        return (slot_of(study, round_, tasks[key]) for key in keys)

    members = {(c.band, c.state): n for c, n in cells.of(RoundCell) if c.number == round_.number}
    orders = store.records.get(study.uid, Orders, round_.number)
    return Standing(study, round_, orders, members, read, found_by_class(cells, round_.version))


def load_rounds(store: Store, study: Study, cells: Cells) -> list[Standing]:
    """The earlier rounds whose audit stands, and then the last round."""
    return [load_round(store, study, cells, round_) for round_ in rounds.running(study)]


def step(store: Store, studio: LabelStudio, uid: str) -> None:
    """Leaves the round to a handoff, or to another step, that is at work on it."""
    records = store.records
    has_work = store.studies.get(uid).rounds or records.get(uid, Queue).wave or records.get(uid, Errands).keys
    if has_work and not store.claims.is_held(f"handoff:{uid}"):
        with store.claims.hold(f"round:{uid}"):
            step_held(store, studio, uid)


def step_held(store: Store, studio: LabelStudio, uid: str) -> None:
    """For a caller that holds the round's claim."""
    standings = load_rounds(store, *store.tasks.tally(uid))
    if [standing for standing in standings if _move(store, standing)]:
        standings = load_rounds(store, *store.tasks.tally(uid))
    study = standings[-1].study if standings else store.studies.get(uid)
    if standings:
        keep_reserved(store, study)
    if study.connected:
        keys = [*stream_for(standings, store.tasks.scan(uid)), *open_errands(store, study)]
        serve(store, studio, study, [*dict.fromkeys(keys)])


def _move(store: Store, standing: Standing) -> bool:
    uid, round_ = standing.study.uid, standing.round
    if (moved := standing.moved()) != round_:
        change_round(store, uid, round_, moved)
        return True
    if not standing.review_is_due():
        return False
    review, orders = standing.reviewed(store.tasks.scan(uid), secrets.token_hex(16))

    def leave_pool(bands: Mapping[str, int]) -> None:
        def leave(_: Study, task: Task) -> None:
            task.rounds[round_.number] = task.rounds[round_.number] or bands[task.key]

        store.tasks.update(uid, bands, leave)

    # In this order, the records show the pool of every draw wherever the work is interrupted.
    store.records.save(uid, orders, round_.number)
    leave_pool({key: band for key, band in review.bands.items() if band == len(round_.draws) + 1})
    change_round(store, uid, round_, review.round)
    leave_pool(review.bands)
    return True


def keep_reserved(store: Store, study: Study) -> None:
    """Withholds suggestions from the tasks that rounds need, and gives them back to the others."""
    uid, queue = study.uid, store.records.get(study.uid, Queue)
    if queue.name == rounds.holders(study):
        return
    audited = filter(rounds.is_audited, study.rounds)
    audits = {key for round_ in audited for key in store.records.get(uid, Orders, round_.number).audit}

    def reserve(_: Study, task: Task) -> None:
        task.reserved = rounds.is_reserved(study, audits, task)

    wrong = [t.key for t in store.tasks.scan(uid) if t.reserved != rounds.is_reserved(study, audits, t)]
    store.tasks.update(uid, wrong, reserve)
    queue.name = rounds.holders(study)
    store.records.save(uid, queue)


def handoff_of(store: Store, studio: LabelStudio, study: Study, cells: Cells) -> Handoff:
    standings, handoff = load_rounds(store, study, cells), Handoff()
    if standings:
        handoff = advice.of_round(standings[-1], model_problem(store, study, cells))
    handoff.queue = [task_id(key) for standing in standings for key in standing.queue()]
    handoff.link = studio.stream_link(study.project) if handoff.queue else None
    handoff.machine_labels = cells[ExcludedCell("written_by_handoff")]
    if rounds.awaits_batch(study):
        handoff.advice += advice.next_round(study, prospect_of(study, cells))
    handoff.advice += advice.earlier_handoffs(study, handoff.machine_labels)
    return handoff


def model_problem(store: Store, study: Study, cells: Cells) -> str:
    """What stops every call or, failing that, the commonest reason why a task has no answer."""
    failures = {cell.reason: count for cell, count in cells.of(FailureCell, study.version)}
    commonest = max(failures, key=failures.__getitem__, default="")
    return REASONS.get(store.records.get(study.uid, ModelHealth).problem or commonest, "")
