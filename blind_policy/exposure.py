"""When an answer may leave our store. Each `expose_*` records the exposure and only then gives the answer."""

from blind_policy.ledger import Answer, Exposure, Label, Task
from blind_policy.study import Study


def is_withheld(study: Study, task: Task, period: int = -1) -> bool:
    """Whether people are meant to label the task without a suggestion, by default in the current period."""
    if not study.periods or not study.periods[period].connected:
        return True
    display = study.periods[period].display
    if display == "blind_sample":
        return task.blind_from is not None and task.blind_from <= period % len(study.periods)
    return display == "after_label"


def may_disclose(task: Task) -> bool:
    """The one test for showing a withheld answer, in any way: nobody is left to label the task."""
    people = {label.annotator for label in task.labels if not label.deleted and not label.last.skipped}
    return len(people) >= max(task.overlap, 1)


def expose_suggestion(study: Study, task: Task, now: int) -> Answer | None:
    answer = task.answers.get(study.version)
    if answer is None or is_withheld(study, task):
        return None
    if not any(e.way == "suggestion" and e.version == study.version for e in task.exposures):
        task.exposures.append(Exposure("suggestion", study.version, now, task.standing_labels()))
    return answer


def reveal_due(study: Study, task: Task) -> str | None:
    """The version whose answer should now appear on the task, if any."""
    if not study.connected or study.settings.display != "after_label":
        return None
    if task.has_note or not may_disclose(task):
        return None
    for label in studied_labels(study, task):
        period = study.periods[study.period_at(label.created_at)]
        answer = task.answers.get(period.version)
        if period.display != "after_label" or answer is None:
            continue
        if not study.versions[period.version].form.agree(label.last.result, answer.result):
            return period.version
    return None


def expose_note(study: Study, task: Task, now: int) -> str | None:
    version = reveal_due(study, task)
    if version and not any(e.way == "note" and e.version == version for e in task.exposures):
        task.exposures.append(Exposure("note", version, now, task.standing_labels()))
    return version


def studied_labels(study: Study, task: Task) -> list[Label]:
    """The labels that people gave during the study and that still stand."""
    return [
        label
        for label in task.labels
        if label.made_by == "person"
        and not (label.before_study or label.deleted or label.last.skipped)
        and study.periods[study.period_at(label.created_at)].connected
    ]


def answers_owed(study: Study, task: Task) -> set[str]:
    """The versions whose answer a label is waiting to be compared with."""
    if not study.periods:
        return set()
    versions = {study.periods[study.period_at(x.created_at)].version for x in studied_labels(study, task)}
    return versions - task.answers.keys() - {""}
