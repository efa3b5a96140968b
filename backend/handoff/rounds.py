"""Opens a certification round, moves it on as labels arrive, and keeps its queue filled."""

import secrets
from typing import NamedTuple

from msgspec.structs import replace

from backend.answering.prelabel import Wanted, prelabel, require_model, unanswered
from backend.bootstrap import Services
from backend.clock import now
from backend.handoff.round_view import WAVE, Head, RoundView
from backend.label_studio.label_config import read_config
from backend.label_studio.queue_tab import fill_queue_tab, queue_link
from backend.store import Store
from backend.store.records import Orders, Queue
from backend.sync.changes import add_round, change_round
from backend.sync.reconcile import reconcile
from blind_policy.certification import advice as standing
from blind_policy.certification import rounds
from blind_policy.errors import UserError
from blind_policy.exposure import is_labelled
from blind_policy.ledger import Task, task_id
from blind_policy.report import build_report
from blind_policy.report.model import Figures, Handoff
from blind_policy.study import Round, Study
from blind_policy.tally import Cells

_RESERVED_AHEAD = 400


class Plan(NamedTuple):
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


def plan_round(
    services: Services, uid: str, partial: bool | None = None, restart: bool = False
) -> Plan | None:
    """None if a round is open already. Unless told, it chooses from the blind labels given so far."""
    store = services.store
    if not store.studies.get(uid).knows_twins:
        reconcile(services, uid)
    study, cells = store.tasks.tally(uid)
    require_model(study)
    if study.rounds and not _may_follow(RoundView(store, study, cells), study, restart):
        return None
    _require_blindness(study)
    population = rounds.population_of(store.tasks.scan(uid))
    if len(population) < rounds.SMALLEST_POPULATION:
        raise UserError(
            f"Only {len(population):,} tasks are unlabelled and never exposed, and a round needs "
            f"{rounds.SMALLEST_POPULATION}; label the rest by hand."
        )
    if partial is None:
        figures = build_report(study, cells)
        blind, drawn, threshold = figures.blind, figures.drawn, study.settings.end_human_annotation_agreement
        likely = rounds.whole_is_likely(blind.agree + drawn.agree, blind.n + drawn.n, threshold)
        partial = (
            not likely and figures.calibration is not None and len(population) >= 2 * rounds.SMALLEST_CUT
        )
    return Plan(len(population), partial, unanswered(services, study, population if partial else []))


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


def _may_follow(view: RoundView, study: Study, restart: bool) -> bool:
    state = view.round.state
    if state == "handing_off":
        raise UserError(
            f"A handoff has not finished; run `blind-policy handoff {study.project}` to resume it."
        )
    if view.audit_is_open():
        raise UserError("The last handoff's audit is still open; label the Blind queue before another round.")
    is_open = state == "collecting" or (state == "closed" and rounds.certificate_of(view.round, view.stage))
    return restart or not is_open


def open_round(services: Services, uid: str, plan: Plan) -> None:
    store = services.store
    before = store.studies.get(uid)
    prelabel(services, before, plan.wanted.keys)
    with store.claims.hold(f"round:{uid}"):
        study = store.studies.get(uid)
        if len(study.rounds) > len(before.rounds):
            return
        if study.rounds and study.rounds[-1].state == "handed_off":
            # Only the last round is ever moved on, so this is its audit's last chance to revoke.
            step_held(services, uid)
            study = store.studies.get(uid)
        _require_blindness(study)
        last = study.rounds[-1] if study.rounds else None
        population = rounds.population_of(store.tasks.scan(uid))
        confidences = {task.key: _confidence(task, study.version) for task in population}
        if last and last.state == "opening":
            round_ = last
        else:
            if last and last.state in ("collecting", "closed"):
                change_round(store, uid, last, replace(last, state="abandoned"))
            _release(store, uid, last)
            cuts = rounds.choose_cuts(confidences.values()) if plan.partial else (None,)
            round_ = replace(rounds.new_round(study, now()), cuts=cuts)
            add_round(store, uid, round_)

        def join(_: Study, task: Task) -> int | None:
            if rounds.joins_population(task):
                task.rounds.setdefault(round_.number, rounds.band_of(round_.cuts, confidences[task.key]))
            return task.rounds.get(round_.number)

        store.tasks.update(uid, confidences, join)
        # The salt is drawn only now, so that nothing about the order can have shaped the population.
        opened = replace(round_, salt=secrets.token_hex(16), state="collecting")
        bands = {
            task.key: task.rounds[round_.number]
            for task in store.tasks.scan(uid)
            if round_.number in task.rounds
        }
        store.records.save(uid, Orders(rounds.drawn_orders(study, opened, bands)), round_.number)
        change_round(store, uid, round_, opened)
        step_held(services, uid)


def _confidence(task: Task, version: str) -> float | None:
    return task.answers[version].confidence if version in task.answers else None


def step(services: Services, uid: str) -> None:
    """Leaves the round to a handoff, or to another step, that is at work on it."""
    if services.store.studies.get(uid).rounds and not services.store.claims.is_held(f"handoff:{uid}"):
        with services.store.claims.hold(f"round:{uid}"):
            step_held(services, uid)


def step_held(services: Services, uid: str) -> None:
    """For a caller that holds the round's claim."""
    store = services.store
    study, cells = store.tasks.tally(uid)
    view = RoundView(store, study, cells)
    moved = rounds.advance(view.round, view.stage)
    if moved.state == "handed_off" and view.audit().revokes:
        moved = rounds.revoked(moved)
    if moved != view.round:
        view = RoundView(store, change_round(store, uid, view.round, moved), cells)

    queue, head = store.records.get(uid, Queue), view.being_labelled()
    if head is None and queue.name and not (view.round.state == "closed" and view.round.passed):
        _release(store, uid, view.round)
        queue = Queue(queue.tab)
    elif head is None:
        queue.wave = []
    elif queue.name != head.name or not set(queue.wave) & set(head.fresh):
        # Label Studio serves a tab in its own order, so a wave has to be finished before more are added.
        _reserve(store, uid, view, head)
        queue = Queue(queue.tab, head.name, [*head.fresh[:WAVE], *head.skipped[:WAVE]])
    store.records.save(uid, queue)
    if study.connected and (queue.wave or queue.tab is not None):
        queue.tab = fill_queue_tab(
            services.label_studio, study.project, queue.tab, [*map(task_id, queue.wave)]
        )
        store.records.save(uid, queue)


def _reserve(store: Store, uid: str, view: RoundView, head: Head) -> None:
    """Far enough ahead that labelling elsewhere in the project does not expose a task before its turn."""
    keys = list(head.order[: len(head.tasks) + _RESERVED_AHEAD])
    if view.round.state == "collecting":
        keys += [
            key
            for order in view.orders.cuts[len(view.round.passed) + 1 :][:1]
            for key in order[:_RESERVED_AHEAD]
        ]

    def reserve(_: Study, task: Task) -> None:
        task.reserved |= rounds.awaits_label(task)

    store.tasks.update(uid, keys, reserve)


def _release(store: Store, uid: str, round_: Round | None) -> None:
    orders = store.records.get(uid, Orders, round_.number) if round_ else Orders()
    store.tasks.update(uid, (key for order in (*orders.cuts, orders.audit) for key in order), release)


def release(_: Study, task: Task) -> None:
    """A drawn task that has its label is never revealed, so it stays reserved."""
    task.reserved &= is_labelled(task)


def handoff_of(services: Services, study: Study, cells: Cells, figures: Figures) -> Handoff:
    handoff = _last_round(services, study, cells, figures)
    handoff.machine_labels = cells.counts("", "excluded")["written_by_handoff"]
    handoff.advice += standing.earlier_handoffs(study, handoff.machine_labels)
    return handoff


def _last_round(services: Services, study: Study, cells: Cells, figures: Figures) -> Handoff:
    if not study.rounds:
        return standing.before_any_round(study, figures)
    view = RoundView(services.store, study, cells)
    round_ = view.round
    if round_.state == "opening":
        advice = (
            f"The round is being opened. If that was interrupted, run `blind-policy certify {study.project}`."
        )
        return Handoff("collecting", advice=[advice], round=round_.number)
    if round_.state in ("stale", "abandoned"):
        return standing.when_stale(study, round_)
    if round_.handed:
        handoff = standing.after_handoff(study, round_, view.audit())
    else:
        spoilt = view.spoilt(len(round_.passed)) if round_.state == "collecting" else 0
        handoff = standing.during_round(study, round_, view.stage, spoilt)
    queue = services.store.records.get(study.uid, Queue)
    if head := view.being_labelled():
        wave = set(queue.wave)
        handoff.queue = [task_id(key) for key in (*head.fresh, *head.skipped) if key in wave]
    if handoff.queue and queue.tab is not None:
        handoff.link = queue_link(services.label_studio_url, study.project, queue.tab)
    return handoff
