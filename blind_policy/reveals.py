"""When a task gets a note with the model's answer, and when that comes off again."""

from blind_policy.exposure import may_disclose, record, studied_labels, was_tuned_on
from blind_policy.ledger import Task
from blind_policy.study import Study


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


def withdrawal_due(task: Task) -> bool:
    """Whether the task shows a note although it, or a twin, needs a label again."""
    return task.shows_note and not may_disclose(task)


def expose_note(study: Study, task: Task) -> str | None:
    version = reveal_due(study, task)
    if version:
        record(study, task, "note", version)
    return version
