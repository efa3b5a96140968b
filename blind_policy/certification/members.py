"""Which tasks belong to a round, and what each of them says about the model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from blind_policy.classification import Outcome, classify
from blind_policy.exposure import is_labelled, lacks_labels
from blind_policy.ledger import Task
from blind_policy.study import Round, Study

MemberState = Literal["open", "agree", "disagree", "lost"]
Members = Mapping[tuple[int, str], int]
"""How many of a round's tasks are in each (band, state). A task's band is the first cut that it is above."""


class Slot(NamedTuple):
    """A drawn task. It is `open` while it can still get a blind label, and `met` once someone was at it."""

    key: str
    agrees: bool | None = None
    open: bool = True
    met: bool = False
    awaits_answer: bool = False


def joins_population(task: Task) -> bool:
    """Its exposures include those of its twins, deleted ones too."""
    touched = task.exposures or task.predictions or task.labels or task.covered
    return not (task.deleted or task.preselected or touched)


def population_of(tasks: Iterable[Task]) -> list[Task]:
    """A task whose twin stays with people could never be handed over, and would only cost the round power."""
    joining, staying = [], set()
    for task in tasks:
        if joins_population(task):
            joining.append(task)
        elif task.twins and lacks_labels(task):
            staying.add(task.content)
    return [task for task in joining if task.content not in staying]


def first_blind(round_: Round, outcomes: Iterable[Outcome]) -> bool | None:
    blind = (o.agrees for o in outcomes if o.kind in ("blind", "drawn") and o.version == round_.version)
    return next(blind, None)


def audited(study: Study, round_: Round, task: Task) -> bool | None:
    """Compared with the answer that was certified, whatever model or rule has come since.

    A label that may have seen the answer counts only if it disagrees. Otherwise, restoring a backup would
    take back the disagreements that revoked a certificate.
    """
    answer, form = task.answers.get(round_.version), study.versions[round_.version].form
    if answer is None:
        return None
    for label, outcome in zip(task.labels, classify(study, task), strict=True):
        if outcome.kind == "drawn":
            return form.agree(outcome.result, answer.result, round_.rule)
        doubted = label.given if label.drawn and outcome.reason == "uncertain_after_rollback" else None
        if doubted and not form.agree(doubted.result, answer.result, round_.rule):
            return False
    return None


def awaits_label(task: Task) -> bool:
    """Whether a person could still give the task its first blind label."""
    spoilt = task.exposures or task.predictions or task.preselected or task.outdated
    return not (task.deleted or spoilt or is_labelled(task))


def member_state(round_: Round, task: Task, outcomes: Sequence[Outcome]) -> MemberState:
    """An "open" task could be handed over. A "lost" one cannot, and says nothing about the model either."""
    if task.covered == round_.number:
        return "open"
    agrees = first_blind(round_, outcomes)
    if agrees is not None:
        return "agree" if agrees else "disagree"
    failure = task.failures.get(round_.version)
    unanswerable = task.outdated or (failure and failure.paid)
    # Its machine label would show the answer to whoever labels a twin that the round cannot hand over.
    tied = task.twins and round_.number not in task.twins.rounds
    return "lost" if task.deleted or is_labelled(task) or unanswerable or tied else "open"


def slot_of(study: Study, round_: Round, task: Task) -> Slot:
    """After a handoff, the drawn tasks that matter are the audit's."""
    agrees = audited(study, round_, task) if round_.handed else first_blind(round_, classify(study, task))
    failure = task.failures.get(round_.version)
    unanswered = round_.version not in task.answers and not (failure and failure.paid)
    return Slot(task.key, agrees, awaits_label(task), bool(task.labels), bool(task.labels) and unanswered)


def reserve(_: Study, task: Task) -> None:
    task.reserved |= awaits_label(task)


def release(_: Study, task: Task) -> None:
    """A drawn task that has its label is never revealed, so it stays reserved."""
    task.reserved &= is_labelled(task)
