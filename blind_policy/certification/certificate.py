"""The certificate as a document, worked out from task records alone so that anyone can repeat it."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from blind_policy.certification.audit import MINIMUM, examine
from blind_policy.certification.draws import audit_order, drawn_orders
from blind_policy.certification.members import attempt_at, audited, first_blind, member_state
from blind_policy.certification.partial.betting import draws_are_fair, errors_allowed
from blind_policy.certification.rounds import is_stale
from blind_policy.certification.standing import claimed_agreement
from blind_policy.certification.states import allows
from blind_policy.certification.whole.stages import Stage, certificate_of
from blind_policy.classification import classify
from blind_policy.errors import UserError
from blind_policy.exposure import was_handed
from blind_policy.ledger import Task, task_id
from blind_policy.study import Evidence, Outlook, Round, Study
lazy from blind_policy.certification.partial.sheet import sheet_of


class EarlierRound(Struct):
    round: int
    model_version: str
    threshold: float
    alpha: float
    state: str
    cuts_passed: int
    revoked: bool


class Order(Struct):
    """The population in the order of a BLAKE2b hash keyed with `salt`.

    `order` is the part that the test used. A partial round draws several times, each with a salt of its own.
    """

    salt: str
    inclusion_probability: float | None
    order: list[int]


class Certificate(Struct):
    """`holds` is the test's verdict, and `state` says what has become of the round since.

    It stays `revoked` when its handoff is undone. A partial round certifies `errors_allowed`, and a recall of
    `minimum_recall` for the `protected` classes. What it has `estimated` is no part of the claim.
    """

    claim: str
    holds: bool
    state: str
    revoked: bool
    project: int
    round: int
    model_version: str
    rule: dict[str, str]
    threshold: float
    confidence: float
    alpha: float
    confidence_cut: float | None
    rolled_back: bool
    counts: Evidence
    draw: Order
    earlier_rounds: list[EarlierRound]
    follows_another_study: bool
    format: int = 1
    errors_allowed: int | None = None
    minimum_recall: float | None = None
    protected: tuple[str, ...] = ()
    estimated: Outlook | None = None

    def require_valid(self) -> None:
        if self.revoked:
            raise UserError("The certificate is revoked.")
        if not self.holds:
            raise UserError(
                "The labels do not support the claim. An export proves it only once its drawn tasks have "
                "all their labels."
            )
        if self.state in ("stale", "abandoned"):
            raise UserError(f"The certificate is {self.state}.")


def prove(study: Study, tasks: Iterable[Task], number: int | None = None) -> Certificate:
    """For round `number`, or the latest that passed. `tasks` must hold its whole population."""
    round_ = next((r for r in reversed(study.rounds) if r.passed and number in (None, r.number)), None)
    if round_ is None:
        whose = f"Project {study.project}" if number is None else f"Round {number} of project {study.project}"
        raise UserError(f"{whose} has no certificate; `blind-policy certify` opens a round.")
    members = [task for task in tasks if round_.number in task.rounds]
    held_back = [task for task in members if task.covered == round_.number and not was_handed(task)]
    # The rule may have changed since the round.
    then = replace(study, settings=study.settings.with_rule(round_.rule))
    weigh = _weigh_partial if round_.partial else _weigh_whole
    evidence, order = weigh(then, round_, [_at_handoff(round_, task) for task in members])
    fits = evidence.population == round_.passed[evidence.cut].population
    fits &= (round_.attempt or round_.number) >= attempt_at(study, members, round_.number)
    tested = replace(round_, handed=round_.handed and evidence)
    revoked = _was_revoked(round_) or _audit_revokes(
        study, tested, {t.key: audited(study, round_, t) for t in held_back}
    )
    rule = {
        c.name: c.criterion(round_.rule) for c in study.versions[round_.version].form.compared(round_.rule)
    }
    certificate = Certificate(
        claim_of(round_, evidence),
        evidence.certified and fits,
        _state(study, round_, revoked),
        revoked,
        study.project,
        round_.number,
        round_.version,
        rule,
        round_.threshold,
        round_.confidence,
        round_.alpha,
        round_.cuts[evidence.cut],
        bool(study.uncertain),
        evidence,
        order,
        [
            EarlierRound(r.number, r.version, r.threshold, r.alpha, r.state, len(r.passed), _was_revoked(r))
            for r in study.rounds[: round_.number - 1]
        ],
        study.follows_another,
    )
    if round_.partial:
        certificate.errors_allowed = errors_allowed(round_, evidence.population)
        certificate.minimum_recall, certificate.protected = round_.minimum_recall, round_.protect
        certificate.estimated = round_.outlook
    return certificate


def claim_of(round_: Round, evidence: Evidence) -> str:
    sure, population = f"With {round_.confidence:.1%} confidence", evidence.population
    if not round_.partial:
        return (
            f"{sure}, {round_.version} agrees with unassisted people on at least {round_.threshold:.1%} of "
            f"the {evidence.covered:,} tasks covered."
        )
    recall = f" Recall is at least {round_.minimum_recall:.1%} for {', '.join(round_.protect)}."
    return (
        f"{sure}, at most {errors_allowed(round_, population):,} of the round's {population:,} tasks end "
        f"with a label of {round_.version} that an unassisted person would not have "
        f"given.{recall * bool(round_.protect)}"
    )


def _states(study: Study, round_: Round, members: Iterable[Task]) -> Counter[tuple[int, str]]:
    states: Counter[tuple[int, str]] = Counter()
    for task in members:
        state = member_state(round_, task, classify(study, task))
        left_out = round_.handed and state == "open" and task.covered != round_.number
        states[task.rounds[round_.number], "lost" if left_out else state] += 1
    return states


def _weigh_whole(study: Study, round_: Round, members: list[Task]) -> tuple[Evidence, Order]:
    agreed = {task.key: first_blind(round_, classify(study, task)) for task in members}
    orders = drawn_orders(study, round_, {task.key: task.rounds[round_.number] for task in members})
    states = _states(study, round_, members)

    def stage(cut: int) -> Stage:
        return Stage(round_, cut, [agreed[key] for key in orders[cut]], states)

    evidence = None if round_.handed else certificate_of(round_, stage)
    evidence = evidence or stage((round_.handed or round_.passed[-1]).cut).evidence()
    used = [*map(task_id, orders[evidence.cut][: evidence.n])]
    return evidence, Order(round_.salt, evidence.n / max(evidence.population, 1), used)


def _weigh_partial(study: Study, round_: Round, members: list[Task]) -> tuple[Evidence, Order]:
    sheet, covered = sheet_of(study, round_, members), _states(study, round_, members)[0, "open"]
    bands = {case.key: band for case, band in zip(sheet.cases, sheet.band.tolist(), strict=True)}
    if not draws_are_fair(round_, bands):
        raise UserError(f"The draws of round {round_.number} are not those that its salts and tasks give.")
    evidence = sheet.evidence(round_, covered)
    used = [task_id(key) for draw in round_.draws for key in draw.keys][: evidence.n]
    return evidence, Order(round_.salt, None, used)


def _was_revoked(round_: Round) -> bool:
    return round_.revoked or round_.state == "revoked"


def _audit_revokes(study: Study, round_: Round, held_back: Mapping[str, bool | None]) -> bool:
    """Format 1 did not record the audit's size. The start of an audit revokes only if all of it does."""
    order = audit_order(study, round_, held_back, max(round_.audit, MINIMUM))
    return (
        round_.handed is not None
        and examine([held_back[key] for key in order], claimed_agreement(round_)).revokes
    )


def _state(study: Study, round_: Round, revoked: bool) -> str:
    """The stored state, unless the labels or the study's history give a worse one."""
    if allows(round_, "void"):
        superseded = round_.number < len(study.rounds)
        return "abandoned" if superseded else "stale" if is_stale(study, round_) else round_.state
    return "revoked" if revoked and round_.state != "undone" else round_.state


def _at_handoff(round_: Round, task: Task) -> Task:
    if not round_.handed:
        return task
    return replace(task, labels=[label for label in task.labels if label.seen_at <= round_.handed_at])
