"""When an answer may leave our store. Each `expose_*` records the exposure and only then gives the answer."""

from blind_policy.ledger import Answer, Exposure, Label, Task, Way
from blind_policy.study import Study


def mode_withholds(study: Study, task: Task, index: int) -> bool:
    """Whether, in that period, people were meant to label the task without a suggestion."""
    period = study.periods[index]
    if not period.connected or period.verify == "blind":
        return True
    if period.display == "blind_sample":
        return task.blind_from is not None and task.blind_from <= index
    return period.display == "after_label"


def shows_nothing(study: Study) -> bool:
    """Whether no task at all gets a suggestion now."""
    return study.periods[-1].display == "after_label" or study.periods[-1].verify == "blind"


def was_tuned_on(study: Study, task: Task, version: str) -> bool:
    """The version's answer may then be a colleague's label, and says nothing about the model."""
    return bool(task.taught and version) and study.learnt_from(study.versions[version], task.taught)


def is_withheld(study: Study, task: Task) -> bool:
    if task.drawn or task.outdated or not study.periods or not study.knows_twins:
        return True
    if task.errand == "mend" or was_tuned_on(study, task, study.version):
        return True
    # Twins can have been pinned apart, by format 1 or before an edit made them twins.
    if task.twins and task.twins.blind and study.periods[-1].display == "blind_sample":
        return True
    return mode_withholds(study, task, len(study.periods) - 1)


def lacks_labels(task: Task) -> bool:
    standing = [label for label in task.labels if not label.deleted and not label.last.skipped]
    if task.errand == "mend" and not any(label.errand == "mend" for label in standing):
        return not task.deleted
    people = {label.annotator for label in standing}
    return not task.deleted and len(people) < max(task.overlap, 2 if task.second_label else 1)


def may_disclose(task: Task) -> bool:
    """The one test for showing a withheld answer, in any way: nobody is left to label the task or a twin."""
    return not (lacks_labels(task) or (task.twins and task.twins.waiting))


def is_out(task: Task, version: str) -> bool:
    """Whether this answer has already left our store, or may."""
    return any(exposure.version == version for exposure in task.exposures) or may_disclose(task)


def _own_exposures(task: Task) -> list[Exposure]:
    """Those of today's answers, on this very task."""
    return [exposure for exposure in task.exposures if not (exposure.twin or exposure.answer)]


def record(study: Study, task: Task, way: Way, version: str) -> None:
    if not any(exposure.way == way and exposure.version == version for exposure in _own_exposures(task)):
        task.exposures.append(Exposure(way, version, len(study.periods) - 1, task.standing_labels()))


def presume_exposed(study: Study, task: Task) -> None:
    if not task.exposures:
        record(study, task, "preview", "")


def may_have_leaked(task: Task) -> bool:
    """Whether an export or the dashboard could have shown its answer, at any overlap, and left no trace."""
    return any(label.given or not label.last.skipped for label in task.labels)


def expose_suggestion(study: Study, task: Task) -> Answer | None:
    answer = task.answers.get(study.version)
    if answer is None or is_withheld(study, task):
        return None
    record(study, task, "suggestion", study.version)
    return answer


def may_preview(study: Study, task: Task) -> bool:
    """Never a blind or drawn task, even a labelled one: a prompt tuned on it would flatter its agreement."""
    if task.blind_from is not None or task.drawn or not study.knows_twins:
        return False
    return not is_withheld(study, task) or may_disclose(task)


def expose_preview(study: Study, task: Task) -> Answer | None:
    answer = task.answers.get(study.version)
    if answer is None or not may_preview(study, task):
        return None
    record(study, task, "preview", study.version)
    return answer


def expose_export(study: Study, task: Task) -> dict[str, Answer]:
    """For a file or the dashboard. An answer that nobody has seen waits until the task is fully labelled."""
    exposed = {exposure.version for exposure in _own_exposures(task)}
    if not (study.knows_twins and may_disclose(task)):
        return {} if is_withheld(study, task) else {v: a for v, a in task.answers.items() if v in exposed}
    for version in sorted(task.answers.keys() - exposed):
        record(study, task, "export", version)
    for label in task.labels:
        # From now on it is known whether the label agrees, so deleting it must change no figure.
        label.confirmed |= not label.deleted
    return task.answers


def expose_handoff(study: Study, task: Task, number: int) -> Answer | None:
    """The labels that are written complete the task and its twins, so nobody is left to be anchored."""
    version = study.rounds[number - 1].version
    if task.covered != number or task.reserved or task.deleted or task.outdated or is_labelled(task):
        return None
    if not was_handed(task) and (not study.knows_twins or (task.twins and task.twins.outside)):
        return None
    if version in task.answers:
        record(study, task, "handoff", version)
    return task.answers.get(version)


def was_handed(task: Task) -> bool:
    return any(exposure.way == "handoff" and not exposure.twin for exposure in task.exposures)


def is_labelled(task: Task) -> bool:
    return any(not label.last.skipped and (label.drawn or not label.deleted) for label in task.labels)


def studied_labels(study: Study, task: Task) -> list[Label]:
    """The labels that people gave during the study and that still stand."""
    return [
        label
        for label in task.labels
        if label.made_by == "person"
        and not (label.before_study or label.deleted or label.last.skipped)
        and study.periods[label.period].connected
    ]


def expose_to_search(study: Study, task: Task) -> bool:
    """For a search for a better prompt, whose result can tell where the model was wrong."""
    if not (study.knows_twins and may_disclose(task)):
        return False
    expose_export(study, task)
    task.taught = task.taught or len(study.periods)
    return True


def may_train_on(study: Study, task: Task) -> bool:
    """A model must not learn from the labels that test it."""
    tested = any(label.drawn or mode_withholds(study, task, label.period) for label in task.labels)
    return not (tested or task.blind_from is not None or task.covered or is_withheld(study, task))
