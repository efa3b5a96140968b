"""Which tasks belong to a round, and what each of them says about the model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from blind_policy.classification import Outcome, classify
from blind_policy.exposure import is_labelled, lacks_labels
from blind_policy.ledger import Task
from blind_policy.study import Round, Study

MemberState = Literal["open", "agree", "disagree", "lost"]
Members = Mapping[tuple[int, str], int]
"""How many of a round's tasks are in each (band, state)."""
SMALLEST_POPULATION = 20


class Slot(NamedTuple):
    """A task to be labelled. It is `open` while it can get its first blind label.

    It is `met` once someone has labelled or skipped it, and `unfinished` while its overlap asks for more.
    """

    key: str
    agrees: bool | None = None
    open: bool = True
    met: bool = False
    awaits_answer: bool = False
    unfinished: bool = False
    people: frozenset[int | None] = frozenset()


def joins_population(task: Task) -> bool:
    """Its exposures include those of its twins, deleted ones too."""
    touched = task.exposures or task.predictions or task.labels or task.covered or task.taught
    return not (task.deleted or task.preselected or touched)


def population_of(tasks: Iterable[Task], joins: Callable[[Task], bool] = joins_population) -> list[Task]:
    """A task whose twin stays with people could never be handed over, and would only cost the round power."""
    joining, staying = [], set()
    for task in tasks:
        if joins(task):
            joining.append(task)
        elif task.twins and lacks_labels(task):
            staying.add(task.content)
    return [task for task in joining if task.content not in staying]


def is_leftover(study: Study, task: Task) -> bool:
    """Whether a handoff left it to people, which makes it harder than most."""
    return any(study.rounds[number - 1].handed for number in task.rounds)


def next_population(study: Study, tasks: Iterable[Task]) -> list[Task]:
    """Leftovers get another round only when there is no new batch, whose round they would spoil."""
    tasks = [task for task in tasks if task.twins or joins_population(task)]
    batch = population_of(tasks, lambda task: joins_population(task) and not is_leftover(study, task))
    return batch if len(batch) >= SMALLEST_POPULATION else population_of(tasks)


def attempt_at(study: Study, tasks: Iterable[Task], number: int) -> int:
    """Round `number` comes after the latest attempt that any of its tasks was part of."""
    earlier = (study.rounds[n - 1] for n in {n for task in tasks for n in task.rounds if n < number})
    return 1 + max((round_.attempt or round_.number for round_ in earlier), default=0)


def was_picked(study: Study, task: Task) -> bool:
    """Of a partial round's tasks, only those of its first draw are a fair sample."""
    round_ = study.rounds[max(task.rounds) - 1] if task.rounds else None
    return bool(round_ and round_.partial and not (round_.draws and task.key in round_.draws[0].keys))


def first_unassisted(round_: Round, outcomes: Iterable[Outcome]) -> Outcome | None:
    return next((o for o in outcomes if o.kind in ("blind", "drawn") and o.version == round_.version), None)


def first_blind(round_: Round, outcomes: Iterable[Outcome]) -> bool | None:
    return outcome.agrees if (outcome := first_unassisted(round_, outcomes)) else None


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
    met, people = bool(task.labels), frozenset(label.annotator for label in task.labels)
    return Slot(task.key, agrees, awaits_label(task), met, met and unanswered, lacks_labels(task), people)
