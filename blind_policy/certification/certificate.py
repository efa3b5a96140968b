"""The certificate as a document, worked out from task records alone so that anyone can repeat it."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from blind_policy.certification.audit import MINIMUM, examine
from blind_policy.certification.draws import audit_order, drawn_orders
from blind_policy.certification.members import audited, first_blind, member_state
from blind_policy.certification.rounds import is_stale
from blind_policy.certification.stages import Stage, certificate_of
from blind_policy.certification.states import allows
from blind_policy.classification import classify
from blind_policy.errors import UserError
from blind_policy.exposure import was_handed
from blind_policy.ledger import Task, task_id
from blind_policy.study import Evidence, Round, Study


class EarlierRound(Struct):
    round: int
    model_version: str
    threshold: float
    alpha: float
    state: str
    cuts_passed: int
    revoked: bool


class Draw(Struct):
    """The population in the order of a BLAKE2b hash keyed with `salt`.

    `order` is the part that the test used.
    """

    salt: str
    inclusion_probability: float
    order: list[int]


class Certificate(Struct):
    """`holds` is the test's verdict, and `state` says what has become of the round since.

    It stays `revoked` when its handoff is undone.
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
    draw: Draw
    earlier_rounds: list[EarlierRound]
    follows_another_study: bool
    format: int = 1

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


def prove(study: Study, tasks: Iterable[Task]) -> Certificate:
    """For the latest round that passed a cut. `tasks` must hold its whole population."""
    round_ = next((round_ for round_ in reversed(study.rounds) if round_.passed), None)
    if round_ is None:
        raise UserError(f"Project {study.project} has no certificate; `blind-policy certify` opens a round.")
    form = study.versions[round_.version].form
    # The rule may have changed since the round.
    then = replace(study, settings=study.settings.with_rule(round_.rule))
    bands, agreed = {}, {}
    members: Counter[tuple[int, str]] = Counter()
    held_back: dict[str, bool | None] = {}
    for latest in (task for task in tasks if round_.number in task.rounds):
        if latest.covered == round_.number and not was_handed(latest):
            held_back[latest.key] = audited(study, round_, latest)
        task = _at_handoff(round_, latest)
        outcomes = classify(then, task)
        state = member_state(round_, task, outcomes)
        bands[task.key], agreed[task.key] = task.rounds[round_.number], first_blind(round_, outcomes)
        left_out = round_.handed and state == "open" and task.covered != round_.number
        members[bands[task.key], "lost" if left_out else state] += 1
    orders = drawn_orders(study, round_, bands)

    def stage(cut: int) -> Stage:
        return Stage(round_, cut, [agreed[key] for key in orders[cut]], members)

    evidence = (None if round_.handed else certificate_of(round_, stage)) or stage(
        (round_.handed or round_.passed[-1]).cut
    ).evidence()
    revoked = _was_revoked(round_) or _audit_revokes(study, round_, held_back)
    claim = (
        f"With {round_.confidence:.1%} confidence, {round_.version} agrees with unassisted people on at "
        f"least {round_.threshold:.1%} of the {evidence.covered:,} tasks covered."
    )
    return Certificate(
        claim,
        evidence.certified and evidence.population == round_.passed[evidence.cut].population,
        _state(study, round_, revoked),
        revoked,
        study.project,
        round_.number,
        round_.version,
        {control.name: control.criterion(round_.rule) for control in form.compared(round_.rule)},
        round_.threshold,
        round_.confidence,
        round_.alpha,
        round_.cuts[evidence.cut],
        bool(study.uncertain),
        evidence,
        Draw(
            round_.salt,
            evidence.n / max(evidence.population, 1),
            [*map(task_id, orders[evidence.cut][: evidence.n])],
        ),
        [
            EarlierRound(r.number, r.version, r.threshold, r.alpha, r.state, len(r.passed), _was_revoked(r))
            for r in study.rounds[: round_.number - 1]
        ],
        study.follows_another,
    )


def _was_revoked(round_: Round) -> bool:
    return round_.revoked or round_.state == "revoked"


def _audit_revokes(study: Study, round_: Round, held_back: Mapping[str, bool | None]) -> bool:
    """Format 1 did not record the audit's size. The start of an audit revokes only if all of it does."""
    order = audit_order(study, round_, held_back, max(round_.audit, MINIMUM))
    return round_.handed is not None and examine([held_back[key] for key in order], round_.threshold).revokes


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
