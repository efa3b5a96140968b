"""What holds in every study that these rules have run, and so in any unchanged export of one."""

from itertools import pairwise
from math import isclose

from blind_policy.certification.rounds import error_rate
from blind_policy.certification.states import STATES, allows
from blind_policy.classification import is_machine_label
from blind_policy.errors import UserError
from blind_policy.exposure import was_handed
from blind_policy.ledger import Task
from blind_policy.settings import Settings
from blind_policy.study import Round, Study

_LONGEST_SALT = 64


class Contradiction(Exception):
    """Its text is a clause that says what does not fit."""


def check_rounds(study: Study) -> None:
    for number, round_ in enumerate(study.rounds, 1):
        if fault := _round_fault(study, number, round_):
            raise Contradiction(f"round {number} {fault}")


def _round_fault(study: Study, number: int, round_: Round) -> str | None:
    if round_.number != number:
        return f"calls itself round {round_.number}"
    if round_.state not in STATES:
        return "is in a state that no round has"
    try:
        bar = {"confidence": round_.confidence, "end_human_annotation_agreement": round_.threshold}
        if round_.partial:
            bar |= {"max_error": round_.max_error, "minimum_recall": round_.minimum_recall}
        Settings().changed({**bar, "protect": ",".join(round_.protect)})
    except UserError:
        return "has a confidence or a threshold that no study can set"
    alpha = error_rate(round_.confidence, min(max(round_.attempt, 0), number) or number)
    if not isclose(round_.alpha, alpha):
        return f"has an alpha of {round_.alpha:.6g}, where its confidence and number give {alpha:.6g}"
    if not 0 <= round_.period < len(study.periods) or study.periods[round_.period].version != round_.version:
        return "names a model version that was not in use when it opened"
    levels = [cut for cut in round_.cuts if cut is not None]
    if round_.cuts != (*levels, None) or any(higher <= lower for higher, lower in pairwise(levels)):
        return "has cuts that are out of order"
    if round_.partial and levels:
        return "has cuts, which a partial round has not"
    passed = [evidence.cut for evidence in round_.passed]
    if passed != [*range(len(round_.cuts))][: len(passed)]:
        return "passed cuts that it does not have"
    if passed and not 0 < len(round_.salt.encode()) <= _LONGEST_SALT:
        return "has no valid salt"
    if (round_.handed is not None) != allows(round_, "undo"):
        return f"is {round_.state}, but has {'a' if round_.handed else 'no'} handoff"
    if round_.handed and (round_.handed.cut not in passed or round_.handed_at < round_.opened_at):
        return "handed over tasks that it had not certified"
    return None


def check_record(study: Study, task: Task) -> None:
    """For a study that has passed `check_rounds`."""
    cuts = {r.number: len(r.draws) + 2 if r.partial else len(r.cuts) for r in study.rounds}
    if not all(0 <= band < cuts.get(number, 0) for number, band in task.rounds.items()):
        raise Contradiction(f"task {task.id} is in a round or a cut that the study does not have")
    if not all(0 <= label.period < len(study.periods) for label in task.labels):
        raise Contradiction(f"task {task.id} has a label from a period that the study does not have")
    if not task.covered:
        return
    if task.covered not in task.rounds:
        raise Contradiction(f"task {task.id} is covered by a round that it was not in")
    round_ = study.rounds[task.covered - 1]
    if was_handed(task) and (round_.handed is None or task.rounds[task.covered] > round_.handed.cut):
        raise Contradiction(f"task {task.id} was handed over, which round {round_.number} does not allow")
    form, answer = study.versions[round_.version].form, task.answers.get(round_.version)
    standing = (label for label in task.labels if not (label.deleted or label.moved_from))
    written = (label.first for label in standing if label.first and is_machine_label(task, label))
    if answer and any(form.read(first.result) != form.read(answer.result) for first in written):
        raise Contradiction(f"the machine label of task {task.id} is not the model's answer")
