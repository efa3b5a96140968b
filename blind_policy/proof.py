"""The certificate as a document, worked out from task records alone so that anyone can repeat it."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from blind_policy.classification import classify
from blind_policy.errors import UserError
from blind_policy.ledger import Task, task_id
from blind_policy.rounds import Stage, certificate_of, drawn_orders, first_blind, member_state
from blind_policy.study import Evidence, Round, Study


class EarlierRound(Struct):
    round: int
    model_version: str
    threshold: float
    alpha: float
    state: str
    cuts_passed: int


class Draw(Struct):
    """The population in the order of a BLAKE2b hash keyed with `salt`.

    `order` is the part that the test used.
    """

    salt: str
    inclusion_probability: float
    order: list[int]


class Certificate(Struct):
    """`holds` is the test's verdict, and `state` says what has become of the round since."""

    claim: str
    holds: bool
    state: str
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
    format: int = 1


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
    for task in (_at_handoff(round_, task) for task in tasks if round_.number in task.rounds):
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
    claim = (
        f"With {round_.confidence:.1%} confidence, {round_.version} agrees with unassisted people on at "
        f"least {round_.threshold:.1%} of the {evidence.covered:,} tasks covered."
    )
    return Certificate(
        claim,
        evidence.certified and evidence.population == round_.passed[evidence.cut].population,
        round_.state,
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
            EarlierRound(r.number, r.version, r.threshold, r.alpha, r.state, len(r.passed))
            for r in study.rounds[: round_.number - 1]
        ],
    )


def _at_handoff(round_: Round, task: Task) -> Task:
    if not round_.handed:
        return task
    return replace(task, labels=[label for label in task.labels if label.seen_at <= round_.handed_at])
