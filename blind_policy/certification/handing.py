"""Which tasks a handoff takes, and which labels in Label Studio are a handoff's."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from blind_policy.certification.audit import audit_size
from blind_policy.certification.draws import audit_order
from blind_policy.certification.members import awaits_label, member_state
from blind_policy.certification.states import allows
from blind_policy.classification import HANDOFF_PREFIX, classify, is_corrected, is_machine_label
from blind_policy.errors import UserError
from blind_policy.exposure import is_labelled, lacks_labels, was_handed
from blind_policy.ledger import Label, Prediction, Task
from blind_policy.study import Round, Study

UNRECORDED = 0
"""Stands for the round of machine labels whose handoff the study does not know, as after a restore."""

_STATES = frozendict(handing_off="unfinished", handed_off="valid", revoked="revoked", undone="undone")


class Handed(NamedTuple):
    """A handoff that can be undone, and how many of its labels nobody has corrected."""

    round: int
    state: str
    labels: int

    def __str__(self) -> str:
        return f"round {self.round} ({self.state}, {self.labels:,} machine labels)"


def is_open(study: Study, round_: Round, cut: int, task: Task) -> bool:
    if task.rounds.get(round_.number, cut + 1) > cut:
        return False
    return member_state(round_, replace(task, covered=0), classify(study, task)) == "open"


def to_hand_over(study: Study, round_: Round, cut: int, tasks: Iterable[Task]) -> list[Task]:
    if round_.handed:
        return [t for t in tasks if t.covered == round_.number and not (t.deleted or is_labelled(t))]
    return [task for task in tasks if is_open(study, round_, cut, task)]


def may_begin(round_: Round) -> bool:
    return allows(round_, "hand_off")


def require_begun(round_: Round) -> None:
    if not allows(round_, "finish"):
        raise UserError("The certificate went stale before anything was written; run `blind-policy certify`.")


def is_finished(round_: Round) -> bool:
    """Whether its machine labels are all written, and its certificate stands."""
    return allows(round_, "revoke")


def any_unfinished(study: Study) -> bool:
    return any(allows(round_, "finish") for round_ in study.rounds)


def coverable(study: Study, round_: Round, cut: int, members: Sequence[Task]) -> list[Task]:
    """Twins go together or not at all. Those that are spelt apart can differ in answer and confidence."""
    ready = {t.key for t in members if round_.version in t.answers and is_open(study, round_, cut, t)}
    split = {task.content for task in members if task.twins and lacks_labels(task) and task.key not in ready}
    return [task for task in members if task.key in ready and not (task.twins and task.content in split)]


def draw_audit(study: Study, round_: Round, covered: Sequence[Task]) -> list[str]:
    """Task by task and not text by text, since the claim counts each twin."""
    size = audit_size(len(covered), study.settings.audit_rate)
    return audit_order(study, round_, (task.key for task in covered if awaits_label(task)), size)


def twins_held_back(covered: Sequence[Task], audit: Iterable[str]) -> int:
    """A machine label on one of these would show the answer that an audit task must be labelled without."""
    drawn = set(audit)
    contents = {task.content for task in covered if task.twins and task.key in drawn}
    return sum(task.content in contents and task.key not in drawn for task in covered)


def machine_labels(task: Task, moved: Container[str] = ()) -> list[Label]:
    """`moved` holds the keys of machine labels that were written on other tasks."""
    return [x for x in task.labels if not x.deleted and (x.key in moved or is_machine_label(task, x))]


def removable_labels(task: Task, moved: Container[str] = ()) -> list[Label]:
    return [label for label in machine_labels(task, moved) if not is_corrected(label)]


def rounds_of_labels(study: Study, tasks: Iterable[Task]) -> dict[str, int]:
    """Every machine label's round, by its key.

    Remove Duplicated Tasks moves a label to a twin and deletes its prediction, so only the record of the task
    that it was written on says what it is.
    """
    written = ((task, x) for task in tasks for x in task.labels if not x.moved_from)
    return {label.key: round_of(study, task) for task, label in written if is_machine_label(task, label)}


def is_done_by_machine(task: Task) -> bool:
    return any(not label.last.skipped for label in machine_labels(task))


def handed_predictions(task: Task) -> list[Prediction]:
    return [p for p in task.predictions if not p.deleted and p.version.startswith(HANDOFF_PREFIX)]


def may_hold_another_answer(task: Task) -> bool:
    """Whether a prediction waiting on it would be for an earlier text, or from a handoff that was lost."""
    edited = any(exposure.way == "handoff" and exposure.answer for exposure in task.exposures)
    return not is_labelled(task) and (edited or not was_handed(task))


def round_of(study: Study, task: Task) -> int:
    """The round whose handoff any machine label on the task belongs to."""
    return task.covered if task.covered and study.rounds[task.covered - 1].handed else UNRECORDED


def handoffs(study: Study, tasks: Iterable[Task]) -> list[Handed]:
    """An undone one is listed for as long as it has labels that had to stay."""
    used = [task for task in tasks if task.labels or task.predictions]
    written = rounds_of_labels(study, used)
    standing = (label.key for task in used for label in removable_labels(task, written))
    labels = Counter(written[key] for key in standing if key in written)
    unrecorded = any(round_of(study, t) == UNRECORDED and handed_predictions(t) for t in used if not t.labels)
    found = [
        Handed(r.number, "revoked" if r.revoked else _STATES[r.state], labels[r.number])
        for r in study.rounds
        if r.handed and (r.state != "undone" or labels[r.number])
    ]
    if unrecorded or labels[UNRECORDED]:
        found.insert(0, Handed(UNRECORDED, "not on this study's record", labels[UNRECORDED]))
    return found


def choose_handoff(study: Study, found: Sequence[Handed], number: int | None) -> Handed:
    """Never guesses between several: the latest is often the one that is still valid."""
    if not found:
        raise UserError(f"Project {study.project} has no handoff to undo.")
    matching = [handed for handed in found if number in (None, handed.round)]
    if len(matching) == 1:
        return matching[0]
    listed = " and ".join(map(str, found))
    if matching:
        raise UserError(
            f"Project {study.project} has {len(found)} handoffs, {listed}; choose one with `--round N`, or "
            "`?round=N` in the API."
        )
    raise UserError(f"Round {number} has no handoff to undo; project {study.project} has {listed}.")


def overlap_after_undo(study: Study, task: Task) -> int:
    """A handoff that the study does not know has left no record of the overlap that it lowered."""
    if task.overlap_before:
        return task.overlap_before
    return max(task.overlap, study.overlap) if round_of(study, task) == UNRECORDED else task.overlap


def unwritten(round_: Round, tasks: Iterable[Task]) -> int:
    """How many tasks the round's handoff sent an answer for, and that have no label."""
    sent = (task for task in tasks if task.covered == round_.number and was_handed(task))
    return sum(not (task.deleted or is_labelled(task)) for task in sent)
