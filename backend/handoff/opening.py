"""`plan` and `certify`: weighs the routes to a finished dataset, and opens a round."""

import secrets
from functools import partial
from typing import NamedTuple

from backend.answering.prelabel import Wanted, prelabel, require_model, require_twins, unanswered
from backend.answering.spending import estimate
from backend.handoff.rounds import load_round, load_rounds, step_held
from backend.label_studio.client import LabelStudio
from backend.label_studio.label_config import read_config
from backend.store import Store
from backend.suggesters import REASONS
from backend.sync.changes import change_round, edit_study
from backend.sync.reconcile import reconcile
from blind_policy.cells import Cells
from blind_policy.certification import rounds
from blind_policy.certification.members import attempt_at, is_leftover, next_population
from blind_policy.certification.routes import Plan, Prospect, best_round, plan_of, prospect_of
from blind_policy.errors import UserError
from blind_policy.ledger import Task
from blind_policy.study import Study

_UNANSWERED = 0.1


class RoundPlan(NamedTuple):
    """`wanted` are the answers that a partial round needs first, to rank its tasks."""

    population: int
    partial: bool
    wanted: Wanted

    def __str__(self) -> str:
        tasks = f"{self.population:,} tasks that are unlabelled and unexposed"
        if not self.partial:
            return f"The round will try to certify all {tasks}."
        return (
            f"The round will certify as many as it can of the {tasks}, while people label the riskiest. "
            f"{self.wanted.estimate}"
        )


def plan_routes(store: Store, uid: str) -> Plan:
    study, cells = store.tasks.tally(uid)
    require_model(study)
    population = next_population(study, store.tasks.scan(uid))
    plan = plan_of(study, _prospect(study, cells, population))
    lengths = {task.question: task.length for task in population}
    costs = {"label_everything": 0, "better_model": estimate(store, study, [*lengths.values()]).cost}
    still_to_pay = unanswered(store, study, population).estimate.cost
    for route in plan.routes:
        route.cost = costs.get(route.name, still_to_pay)
    return plan


def _prospect(study: Study, cells: Cells, population: list[Task]) -> Prospect:
    attempt = attempt_at(study, population, len(study.rounds) + 1)
    return prospect_of(study, cells)._replace(population=len(population), attempt=attempt)


def plan_round(
    store: Store, studio: LabelStudio, uid: str, partial: bool | None = None, restart: bool = False
) -> RoundPlan | None:
    """None if a round is open already. Unless told, it takes the kind that should need fewer labels."""
    if not store.studies.get(uid).knows_twins:
        reconcile(store, studio, uid)
    study, cells = store.tasks.tally(uid)
    require_model(study)
    if study.rounds and not load_round(store, study, cells, study.rounds[-1]).may_be_followed(restart):
        return None
    _require_blindness(study)
    population = next_population(study, store.tasks.scan(uid))
    if all(is_leftover(study, task) for task in population):
        for standing in load_rounds(store, study, cells):
            standing.require_audit()
    rounds.check_population(len(population))
    prospect = _prospect(study, cells, population)
    if partial is None:
        partial = best_round(study, prospect).name == "partial_round"
    rounds.check_protected(study, partial, prospect.found)
    return RoundPlan(len(population), partial, unanswered(store, study, population if partial else []))


def _require_blindness(study: Study) -> None:
    require_twins(study)
    if problems := read_config(study.label_config).preselected:
        raise UserError(f"No round can open. {problems[0]}")


def open_round(store: Store, studio: LabelStudio, uid: str, plan: RoundPlan) -> None:
    before = store.studies.get(uid)
    failed = prelabel(store, before, plan.wanted.keys)
    # Tasks without an answer go to people, so a model that is merely down must not shape the round.
    if failed.total() > _UNANSWERED * plan.population:
        raise UserError(
            f"No round was opened: {failed.total():,} tasks have no answer, because "
            f"{REASONS[failed.most_common(1)[0][0]]}. The other answers are kept."
        )
    with store.claims.hold(f"round:{uid}"):
        study = store.studies.get(uid)
        if len(study.rounds) > len(before.rounds):
            return
        _require_blindness(study)
        population = next_population(study, store.tasks.scan(uid))
        attempt = attempt_at(study, population, len(study.rounds) + 1)
        study = edit_study(store, uid, lambda study: rounds.opened(study, store.now(), plan.partial, attempt))
        opening = study.rounds[-1]
        store.tasks.update(uid, (task.key for task in population), partial(rounds.join, opening))
        members = [task.key for task in store.tasks.scan(uid) if opening.number in task.rounds]
        round_, orders = rounds.shuffled(study, secrets.token_hex(16), members)
        store.records.save(uid, orders, round_.number)
        change_round(store, uid, opening, round_)
        step_held(store, studio, uid)
