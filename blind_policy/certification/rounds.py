"""When a round may open, what it freezes, and what voids it."""

from collections.abc import Container, Iterable

from markupsafe import Markup
from msgspec.structs import replace

from blind_policy.certification.draws import Orders, drawn_orders
from blind_policy.certification.members import SMALLEST_POPULATION, awaits_label, joins_population
from blind_policy.certification.states import allows, take
from blind_policy.errors import UserError
from blind_policy.exposure import is_labelled
from blind_policy.ledger import Task
from blind_policy.study import ModelVersion, Round, Study


def check_population(size: int) -> None:
    if size < SMALLEST_POPULATION:
        raise UserError(
            f"Only {size:,} tasks are unlabelled and never exposed, and a round needs "
            f"{SMALLEST_POPULATION}; label the rest by hand."
        )


def check_protected(study: Study, partial: bool, given: Container[str]) -> None:
    """A class that does not exist could be certified only by labelling nearly everything."""
    if study.settings.protected and not partial:
        raise UserError("Only a partial round can certify the classes in `protect`; leave --whole out.")
    config = Markup(study.label_config).unescape()
    for name in study.settings.protected:
        own = name.rpartition(": ")[2]
        if name not in given and f'"{own}"' not in config and f"'{own}'" not in config:
            raise UserError(f"protect names {name[:60]!r}, which is no class; spell it as the report does.")


def error_rate(confidence: float, attempt: int) -> float:
    """Rounds on the same tasks share one: 80% goes to the first, and half of the rest to each later one."""
    return (1 - confidence) * (0.8 if attempt == 1 else 0.2 / 2 ** (attempt - 1))


def new_round(study: Study, now: int, partial: bool = False, attempt: int = 0) -> Round:
    settings, number = study.settings, len(study.rounds) + 1
    frozen = (settings.rule, settings.end_human_annotation_agreement, settings.confidence)
    alpha = error_rate(settings.confidence, attempt or number)
    round_ = Round(number, now, len(study.periods) - 1, study.version, *frozen, alpha, attempt=attempt)
    if not partial:
        return round_
    bar = {"max_error": settings.max_error, "minimum_recall": settings.minimum_recall}
    return replace(round_, **bar, protect=settings.protected)


def is_stale(study: Study, round_: Round) -> bool:
    """A lower bar changes nothing for an open round, and a higher one is not what it tests."""
    settings = study.settings
    stricter = settings.max_error < round_.max_error or settings.minimum_recall > round_.minimum_recall
    return (
        any(period.version != round_.version for period in study.periods[round_.period :])
        or settings.rule != round_.rule
        or settings.end_human_annotation_agreement > round_.threshold
        or settings.confidence > round_.confidence
        or (round_.partial and stricter)
        or not set(settings.protected) <= set(round_.protect)
    )


def opened(study: Study, now: int, partial: bool = False, attempt: int = 0) -> Study:
    """With a new round in place of any that is open. An opening that was interrupted goes on instead."""
    if allows(last := study.last_round, "draw"):
        return study
    study = study.with_round(take(last, "abandon")) if last else study
    return study.with_round(new_round(study, now, partial, attempt))


def join(round_: Round, _: Study, task: Task) -> None:
    if joins_population(task):
        task.rounds.setdefault(round_.number, 0)
        task.reserved = True


def shuffled(study: Study, salt: str, members: Iterable[str]) -> tuple[Round, Orders]:
    """`salt` must be drawn after the members are fixed, so that their order cannot have shaped them."""
    round_ = take(study.rounds[-1], "draw", salt=salt)
    return round_, Orders([] if round_.partial else drawn_orders(study, round_, dict.fromkeys(members, 0)))


def is_open(round_: Round) -> bool:
    """Whether it may yet lead to a handoff."""
    return allows(round_, "void") and (bool(round_.passed) or not allows(round_, "reopen"))


def is_audited(round_: Round) -> bool:
    return allows(round_, "finish") or allows(round_, "revoke")


def running(study: Study) -> list[Round]:
    return [*filter(is_audited, study.rounds[:-1]), *study.rounds[-1:]]


def awaits_batch(study: Study) -> bool:
    """Whether tasks that have been in no round could get one now."""
    last = study.last_round
    return last is None or (allows(last, "undo") and not allows(last, "finish"))


def holders(study: Study) -> str:
    """Changes whenever `is_reserved` may, for some task: with the rounds, and after a rollback."""
    uses = ("audit" if is_audited(r) else "open" if is_open(r) else "over" for r in study.rounds)
    return ",".join((*uses, str(study.recounts)))


def is_reserved(study: Study, audits: Container[str], task: Task) -> bool:
    """No task of an open round gets a suggestion, and one that was labelled for it is never revealed."""
    in_open_round = len(study.rounds) in task.rounds and is_open(study.rounds[-1])
    if in_open_round or task.key in audits:
        return task.reserved or awaits_label(task)
    return task.reserved and is_labelled(task)


def without_open_cuts(study: Study) -> Study:
    """A partial round of format 1 stops widening. What it has certified can still be handed over."""
    if (last := study.last_round) is None or len(last.cuts) == 1:
        return study
    return study.with_round(take(last, "void" if allows(last, "draw") else "close"))


def after_change(study: Study, now: int, version: ModelVersion | None, connected: bool) -> Study:
    """Starts the period that a change calls for, and voids a round that is stale. Nothing revives it."""
    visibility, last = study.settings.verify_visibility, study.last_round
    verify = visibility if allows(last, "revoke") else ""
    # Neither a further round nor a revocation may bring suggestions back on what a handoff left.
    if visibility == "blind" and any(r.state in ("handed_off", "revoked") for r in study.rounds):
        verify = "blind"
    study = study.advanced(now, version, connected, verify)
    return study.with_round(take(last, "void")) if last and is_stale(study, last) else study
