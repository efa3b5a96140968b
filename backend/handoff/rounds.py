"""Opens a certification round, moves it on as labels arrive, and keeps its queue filled."""

import secrets
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from backend.answering.prelabel import Wanted, prelabel, require_model, unanswered
from backend.label_studio.client import LabelStudio
from backend.label_studio.label_config import read_config
from backend.label_studio.tabs import fill_queue_tab, queue_link
from backend.store import Store
from backend.store.records import Queue
from backend.sync.changes import change_round, edit_study
from backend.sync.reconcile import reconcile
from blind_policy.cells import Cells, ExcludedCell, RoundCell
from blind_policy.certification import advice
from blind_policy.certification import rounds
from blind_policy.certification.draws import Orders, choose_cuts
from blind_policy.certification.members import Slot, population_of, release, reserve, slot_of
from blind_policy.certification.standing import Standing, Wave
from blind_policy.certification.status import Handoff
from blind_policy.errors import UserError
from blind_policy.ledger import task_id
from blind_policy.report import build_report, prospect_of
from blind_policy.report.model import Figures
from blind_policy.study import Study


class RoundPlan(NamedTuple):
    """`wanted` are the answers that a partial round needs first, for their confidence."""

    population: int
    partial: bool
    wanted: Wanted

    def __str__(self) -> str:
        if not self.partial:
            return (
                f"The round will try to certify all {self.population:,} tasks that are unlabelled and "
                "unexposed."
            )
        return (
            f"The round will certify as many of the {self.population:,} unlabelled tasks as it can, starting "
            f"with those where the model is most confident. {self.wanted.estimate}"
        )


def load_round(store: Store, study: Study, cells: Cells) -> Standing:
    round_ = study.rounds[-1]

    def read(keys: Sequence[str]) -> Iterator[Slot]:
        tasks = store.tasks.read(study.uid, keys).tasks
        return (slot_of(study, round_, tasks[key]) for key in keys)

    members = {(c.band, c.state): n for c, n in cells.of(RoundCell) if c.number == round_.number}
    return Standing(study, store.records.get(study.uid, Orders, round_.number), members, read)


def plan_round(
    store: Store, studio: LabelStudio, uid: str, partial: bool | None = None, restart: bool = False
) -> RoundPlan | None:
    """None if a round is open already. Unless told, it chooses from the blind labels given so far."""
    if not store.studies.get(uid).knows_twins:
        reconcile(store, studio, uid)
    study, cells = store.tasks.tally(uid)
    require_model(study)
    if study.rounds and not load_round(store, study, cells).may_be_followed(restart):
        return None
    _require_blindness(study)
    population = population_of(store.tasks.scan(uid))
    rounds.check_population(len(population))
    if partial is None:
        partial = prospect_of(build_report(study, cells)).favours_partial(study, len(population))
    return RoundPlan(len(population), partial, unanswered(store, study, population if partial else []))


def require_twins(study: Study) -> None:
    if not study.knows_twins:
        raise UserError(
            f"The tasks of project {study.project} are still being read again, to find those that show the "
            "same content; try again in a minute."
        )


def _require_blindness(study: Study) -> None:
    require_twins(study)
    if problems := read_config(study.label_config).preselected:
        raise UserError(f"No round can open. {problems[0]}")


def open_round(store: Store, studio: LabelStudio, uid: str, plan: RoundPlan) -> None:
    before = store.studies.get(uid)
    prelabel(store, before, plan.wanted.keys)
    with store.claims.hold(f"round:{uid}"):
        study = store.studies.get(uid)
        if len(study.rounds) > len(before.rounds):
            return
        if study.rounds:
            # Only the last round is ever moved on, so this is an audit's last chance to revoke.
            step_held(store, studio, uid)
        _require_blindness(study)
        population = {
            t.key: rounds.confidence_of(t, study.version) for t in population_of(store.tasks.scan(uid))
        }
        cuts = choose_cuts(population.values()) if plan.partial else (None,)
        study = edit_study(store, uid, lambda study: rounds.opened(study, store.now(), cuts))
        number = len(study.rounds)
        store.tasks.update(uid, store.records.get(uid, Orders, number - 1).drawn(), release)
        store.tasks.update(uid, population, partial(rounds.join, study.rounds[-1]))
        bands = [(task.key, task.rounds[number]) for task in store.tasks.scan(uid) if number in task.rounds]
        round_, orders = rounds.shuffled(study, secrets.token_hex(16), bands)
        store.records.save(uid, orders, number)
        change_round(store, uid, study.rounds[-1], round_)
        step_held(store, studio, uid)


def step(store: Store, studio: LabelStudio, uid: str) -> None:
    """Leaves the round to a handoff, or to another step, that is at work on it."""
    if store.studies.get(uid).rounds and not store.claims.is_held(f"handoff:{uid}"):
        with store.claims.hold(f"round:{uid}"):
            step_held(store, studio, uid)


def step_held(store: Store, studio: LabelStudio, uid: str) -> None:
    """For a caller that holds the round's claim."""
    study, cells = store.tasks.tally(uid)
    standing = load_round(store, study, cells)
    if (moved := standing.moved()) != standing.round:
        standing = load_round(store, change_round(store, uid, standing.round, moved), cells)
    queue = store.records.get(uid, Queue)
    wave = standing.wave_after(Wave(queue.name, queue.wave))
    store.tasks.update(uid, wave.release, release)
    store.tasks.update(uid, wave.reserve, reserve)
    store.records.save(uid, queue := Queue(queue.tab, wave.name, [*wave.keys]))
    if study.connected and (queue.wave or queue.tab is not None):
        queue.tab = fill_queue_tab(studio, study.project, queue.tab, [*map(task_id, queue.wave)])
        store.records.save(uid, queue)


def handoff_of(store: Store, studio: LabelStudio, study: Study, cells: Cells, figures: Figures) -> Handoff:
    queue = store.records.get(study.uid, Queue)
    if study.rounds:
        handoff = advice.of_round(load_round(store, study, cells), queue.wave)
    else:
        handoff = advice.before_any_round(study, prospect_of(figures).is_ready(study))
    if handoff.queue and queue.tab is not None:
        handoff.link = queue_link(studio.public_url, study.project, queue.tab)
    handoff.machine_labels = cells[ExcludedCell("written_by_handoff")]
    handoff.advice += advice.earlier_handoffs(study, handoff.machine_labels)
    return handoff
