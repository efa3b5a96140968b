"""When a task gets a note with the model's answer, what it reports, and when it comes off again."""

from hashlib import blake2b
from typing import Literal, NamedTuple

from blind_policy.exposure import may_disclose, record, studied_labels, was_tuned_on
from blind_policy.form import Result
from blind_policy.ledger import Exposure, Label, Task
from blind_policy.noted import keep, last_save, noted, was_read
from blind_policy.study import SECOND, Study

# Quick view loads a task again right after Submit, and may ask for it twice.
_SAME_VISIT = 5 * SECOND

State = Literal["unread", "kept", "changed", "switched", "agreed"]


class Stance(NamedTuple):
    """One person's label as it stands to the note. `first` is what it said before the note."""

    label: Label
    first: Result
    state: State

    @property
    def differs(self) -> bool:
        return self.state not in ("switched", "agreed")


def reveal_due(study: Study, task: Task) -> str | None:
    """The version whose answer should now appear on the task, if any."""
    if not study.connected or study.settings.display != "after_label":
        return None
    if task.shows_note or task.reserved or not (study.knows_twins and may_disclose(task)):
        return None
    for label in studied_labels(study, task):
        period = study.periods[label.period]
        answer = task.answers.get(period.version)
        if period.display != "after_label" or answer is None or label.drawn or label.after_edit:
            continue
        if was_tuned_on(study, task, period.version):
            continue
        if not study.agree(period.version, label.last.result, answer.result):
            return period.version
    return None


def rewrite_due(study: Study, task: Task) -> str | None:
    """The version in the task's note, if labels have changed or been looked at since it was worded."""
    if not (task.shows_note and study.connected and study.knows_twins and may_disclose(task)):
        return None
    exposure = _note(task)
    return exposure.version if exposure and noted(task).said != wording(study, task) else None


def withdrawal_due(task: Task) -> bool:
    """Whether the task shows a note although it, or a twin, needs a label again."""
    return task.shows_note and not may_disclose(task)


def expose_note(study: Study, task: Task) -> str | None:
    """The version whose answer is to be written on the task now, for the first time or in other words."""
    version = reveal_due(study, task) or rewrite_due(study, task)
    if version:
        record(study, task, "note", version)
        state = noted(task)
        state.version = version
        keep(task, state)
    return version


def stances(study: Study, task: Task) -> list[Stance]:
    """Of each person's latest label. There are none without a note of ours."""
    if (exposure := _note(task)) is None:
        return []
    version, answer = exposure.version, task.answers[exposure.version].result
    latest = {x.annotator: x for x in studied_labels(study, task) if not (x.drawn or x.after_edit)}

    def stance(label: Label) -> Stance:
        first, now = exposure.before.get(label.key), label.last.result
        first = (label.given or label.last).result if first is None else first
        if study.agree(version, now, answer):
            return Stance(label, first, "agreed" if study.agree(version, first, answer) else "switched")
        if not study.agree(version, now, first):
            return Stance(label, first, "changed")
        return Stance(label, first, "kept" if was_read(task, label) else "unread")

    return [stance(label) for label in latest.values()]


def unread(study: Study, task: Task) -> list[Label]:
    """The labels whose authors have yet to see the note that the task shows."""
    shown = task.shows_note and may_disclose(task)
    return [stance.label for stance in stances(study, task) if stance.state == "unread"] if shown else []


def is_shared(task: Task) -> bool:
    """Whether quick view may open on an annotation that is not the reader's."""
    return sum(not label.deleted for label in task.labels) > 1


def wording(study: Study, task: Task) -> str:
    """Differs whenever the note has to."""
    facts = [(stance.label.key, stance.label.last.at, stance.state) for stance in stances(study, task)]
    return blake2b(repr((facts, is_shared(task))).encode(), digest_size=4).hexdigest()


def note_worded(task: Task, said: str) -> None:
    state = noted(task)
    state.said = said
    keep(task, state)


def note_opened(study: Study, task: Task, at: int) -> None:
    """Someone has loaded the task with its note on it. Label Studio never says who.

    A load right after a save is by whoever saved. Any others count once there are as many as people whose
    label differs.
    """
    if not (task.noted and (waiting := unread(study, task))):
        return
    state, newest = noted(task), max(task.labels, key=lambda label: label.seen_at)
    if last_save(task) > state.saved:
        state.saved = last_save(task)
    elif at - newest.seen_at < _SAME_VISIT:
        state.readers = [*{*state.readers, newest.annotator}]
    elif at - state.opened_at >= _SAME_VISIT:
        state.opens += 1
    state.opened_at = at
    others = [label.annotator for label in waiting if label.annotator not in state.readers]
    if state.opens >= len(others):
        state.readers, state.opens = [*state.readers, *others], 0
    keep(task, state)


def _note(task: Task) -> Exposure | None:
    """The exposure of the answer that the note holds, unless someone else wrote it."""
    ours = {e.version: e for e in task.exposures if e.way == "note" and not (e.twin or e.answer)}
    version = noted(task).version or next(filter(None, reversed(ours)), "")
    return ours.get(version) if version in task.answers else None
