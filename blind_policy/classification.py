"""Puts each annotation in exactly one class, or excludes it with a reason."""

from typing import Literal

from msgspec import Struct

from blind_policy.earlier import earlier_labels
from blind_policy.exposure import mode_withholds, was_tuned_on
from blind_policy.form import Form, Result
from blind_policy.ledger import Answer, Exposure, Label, Revision, Task
from blind_policy.reactions import Reaction, response
from blind_policy.study import ModelVersion, Study
from blind_policy.views import read_by

REASONS = frozendict(
    skipped="the person skipped the task",
    written_by_handoff="the model's own label, written by a handoff",
    corrected_machine_label="a person's correction of a label that a handoff wrote",
    copied_from_prediction="made by Create Annotations From Predictions",
    copied_from_label="copied from another annotation",
    imported="imported with the task",
    outside_study="given before the study, or while the project was disconnected",
    deleted="deleted in Label Studio before any report had counted it",
    repeat_label="the person had already labelled the task",
    first_version_lost="overwritten before its first version reached us",
    after_reveal="given after the model's answer had been disclosed",
    twin_exposed="an answer had been shown on a task with the same content",
    earlier_study="an earlier study of the project may have shown the answer",
    preselected="the task opened with a choice already made",
    text_edited="the task's text was edited after its first label, so the answer is for another text",
    foreign_prediction="the task carried a prediction from another source",
    suggestion_late="meant to be shown, but no suggestion arrived in time",
    adjudicated="given to settle a conflict, beside the other labels",
    seen_before="a second label from someone who had seen the task, a twin or the suggestion",
    tuned_on="the prompt was tuned on the task or a twin, so the model's answer proves nothing",
    no_model_answer="the model has given no valid answer to compare with",
    uncertain_after_rollback="Redis lost writes, so whether the answer had been shown is not known",
    no_human_label="the row has no label from a person",
    marked_excluded="the file gives the label no arm",
)
UNCOUNTED = ("moved", "cancelled_skip")
"""Reasons of records that stand for no label: a copy of one that counts on a twin, and a cancelled skip."""
HANDOFF_PREFIX = "blind-policy handoff "
"""Starts the model version of the predictions from which a handoff makes its annotations."""

_NOT_A_PERSON = {"import": "imported", "prediction": "copied_from_prediction", "label": "copied_from_label"}

Kind = Literal["blind", "shown", "drawn", "verify", "relabel", "earlier", "second", "excluded"]


class Outcome(Struct, gc=False):
    """What one annotation counts as, judged by its first version: `result` against the model's `answer`.

    `stratum` is the task's chance of being blind, set only where that chance decided the label's class.
    `reaction` is what the person, or else the `reactor`, did once a reveal contradicted them: anything but
    "kept" is a relabel. The kind "relabel" is for those whose first version is not known. A label is
    `changed_later` if its last version differs from what it was when the answer left our store, in whatever
    way. `unassisted` is the kind under which it scores any version that answers its task.
    """

    kind: Kind
    reason: str = ""
    version: str = ""
    result: Result = ()
    answer: Answer | None = None
    agrees: bool = False
    suggested: bool = False
    accepted: bool = False
    stratum: float | None = None
    reaction: Reaction | None = None
    changed_later: bool = False
    unassisted: Kind | None = None
    reactor: int | None = None


def classify(study: Study, task: Task) -> list[Outcome]:
    """One outcome for each of the task's labels, in their order."""
    outcomes = []
    counted: set[int | None] = set()
    declared = study.periods and study.settings.earlier_labels == "unassisted"
    earlier = earlier_labels(study, task) if declared else {}
    for label in task.labels:
        if label.key in earlier:
            outcome = Outcome("earlier", version=study.periods[0].version, result=earlier[label.key])
            outcomes.append(_compared(study, task, label, outcome))
            continue
        reason = _not_a_first_label(study, task, label) or (label.annotator in counted and "repeat_label")
        if reason:
            outcomes.append(Outcome("excluded", reason))
            continue
        counted.add(label.annotator)
        outcome = _by_exposure(study, task, label)
        since = response(study, task, label, _exposures_after(task, label))
        outcome.changed_later, outcome.reaction, outcome.reactor = since.changed, since.reaction, since.by
        outcome.version = outcome.version or since.version
        if label.first is None and since.reaction not in (None, "kept"):
            outcome.kind, outcome.reason = "relabel", ""
        outcomes.append(outcome)
    return outcomes


def handoff_name(version: str, time: str) -> str:
    """The model version under which one import of a handoff is known to Label Studio."""
    return f"{HANDOFF_PREFIX}{version} @ {time}"


def answering_version(name: str) -> str:
    """The version that gave a prediction's answer, from its model version in Label Studio."""
    return name.removeprefix(HANDOFF_PREFIX).rsplit(" @ ", 1)[0] if name.startswith(HANDOFF_PREFIX) else name


def is_machine_label(task: Task, label: Label) -> bool:
    """Whether a handoff wrote it, even if a person has corrected it since or Redis has lost the handoff."""
    if label.made_by != "prediction":
        return False
    parent = (label.first or label.last).parent_prediction
    if names := [prediction.version for prediction in task.predictions if prediction.id == parent]:
        return names[-1].startswith(HANDOFF_PREFIX)
    return any(e.way == "handoff" and not e.twin and label.key not in e.before for e in task.exposures)


def is_corrected(label: Label) -> bool:
    """Whether a person has changed what it says. Saving it as it was changes only origins."""
    if label.update is None or label.first is None:
        return label.update is not None
    first, last = (
        [(r.control, r.value) for r in revision.result] for revision in (label.first, label.update)
    )
    return first != last


def _not_a_first_label(study: Study, task: Task, label: Label) -> str | None:
    if label.moved_from:
        return "moved"
    if is_machine_label(task, label):
        standing = "corrected_machine_label" if is_corrected(label) else "written_by_handoff"
        return "deleted" if label.deleted else standing
    if label.before_study or not study.periods[label.period].connected:
        return "outside_study"
    if label.made_by != "person":
        return _NOT_A_PERSON[label.made_by]
    # Taking a disagreement back must not flatter the model, once it is known or in a round.
    held = label.drawn or any(e.way != "preview" for e in _exposures_after(task, label))
    if label.last.skipped and not (held and label.given):
        return "cancelled_skip" if label.deleted else "skipped"
    return "deleted" if label.deleted and not (held or label.confirmed) else None


def _by_exposure(study: Study, task: Task, label: Label) -> Outcome:
    first = label.given
    if first is None:
        return Outcome("excluded", "first_version_lost")
    if label.errand == "settle":
        return Outcome("excluded", "adjudicated")
    if label.errand == "mend":
        return _second(study, task, label, first)
    given_at, index = (
        (first.at, study.period_at(first.at)) if label.resumed else (label.created_at, label.period)
    )
    exposures = [exposure for exposure in task.exposures if not _came_before(label, exposure)]
    earlier = [exposure for exposure in exposures if not exposure.twin]
    if any(exposure.way in ("note", "export", "handoff") for exposure in earlier):
        return Outcome("excluded", "after_reveal")
    seen_at = max(label.seen_at, first.at) if label.resumed else label.seen_at
    if any(start < seen_at and label.created_at <= end for start, end in study.uncertain):
        return Outcome("excluded", "uncertain_after_rollback")
    if exposures and all(exposure.presumed for exposure in earlier or exposures):
        # Before a study's first period, only an earlier study can have shown anything.
        return Outcome("excluded", "earlier_study" if exposures[0].period < 0 else "uncertain_after_rollback")

    if label.after_edit:
        return Outcome("excluded", "text_edited")

    period, answer = study.periods[index], None
    by_draw = period.display == "blind_sample" and 0 < task.blind_chance < 1
    if _prediction_came_first(task, label, first, given_at):
        suggestion = _suggestion_seen(task, given_at, first, [e for e in earlier if e.way == "suggestion"])
        if suggestion is None:
            return Outcome("excluded", "foreign_prediction")
        # A suggestion that was withdrawn before the label leaves it shown, but could not be accepted.
        offered = first.prefilled or label.beside_prediction or not all(p.deleted for p in task.predictions)
        outcome, answer = Outcome("shown", version=suggestion.version, suggested=offered), suggestion.answer
        by_draw &= task.blind_from is None and study.periods[suggestion.period].display == "blind_sample"
    elif exposures and not earlier:
        return Outcome("excluded", "twin_exposed")
    elif label.preselected:
        return Outcome("excluded", "preselected")
    elif earlier or not (label.drawn or mode_withholds(study, task, index)):
        # Still compared, for the gap by assigned arm.
        outcome = Outcome("excluded", "suggestion_late", period.version)
        by_draw &= task.blind_from is None
    else:
        outcome = Outcome("drawn" if label.drawn else "blind", version=period.version)
    if period.verify and outcome.kind in ("blind", "shown"):
        outcome.kind = "verify"

    outcome.result, outcome.answer = first.result, answer
    if by_draw and not label.drawn and not period.verify:
        outcome.stratum = round(task.blind_chance, 2)
    outcome = _compared(study, task, label, outcome)
    outcome.accepted = (
        outcome.suggested and outcome.agrees and _untouched(study.versions[outcome.version].form, first)
    )
    return outcome


def _second(study: Study, task: Task, label: Label, first: Revision) -> Outcome:
    """The task was chosen for its first label, so a second is never blind and scores no version."""
    shown = next((e for e in task.exposures if e.way == "suggestion" and not e.twin), None)
    stored = any(p.created_at <= label.created_at and not p.deleted for p in task.predictions)
    # Once it is in, the stream serves the task no more, and quick view shows the others' labels.
    late = any(
        x.errand == "mend" and x.given and x.created_at < label.created_at and not x.deleted
        for x in task.labels
    )
    if (
        shown is None
        or stored
        or late
        or label.had_prediction
        or first.prefilled
        or label.annotator in task.seen_by
    ):
        return Outcome("excluded", "seen_before")
    outcome = Outcome("second", version=shown.version, result=first.result, answer=shown.answer)
    return _compared(study, task, label, outcome)


def _compared(study: Study, task: Task, label: Label, outcome: Outcome) -> Outcome:
    """With its own version's answer. An unassisted label that lacks it takes the latest other's."""
    if was_tuned_on(study, task, outcome.version):
        return Outcome("excluded", "tuned_on")
    outcome.unassisted = outcome.kind if outcome.kind in ("blind", "drawn", "earlier") else None
    if answer := outcome.answer or task.answers.get(outcome.version):
        outcome.answer, outcome.agrees = answer, study.agree(outcome.version, outcome.result, answer.result)
        return outcome
    if not outcome.unassisted:
        return Outcome("excluded", outcome.reason or "no_model_answer")
    others = (against(study, task, label, outcome, version) for version in reversed(study.versions))
    unanswered = Outcome("excluded", "no_model_answer", result=outcome.result, unassisted=outcome.unassisted)
    return next(filter(None, others), unanswered)


def against(study: Study, task: Task, label: Label, outcome: Outcome, version: str) -> Outcome | None:
    """An unassisted label as it scores a version that was not in use when it was given, if it can.

    It has no stratum, since that version's suggestions were shown on other tasks, at another time.
    """
    answer = task.answers.get(version)
    if not (answer and outcome.unassisted and may_score(study, task, label, study.versions[version])):
        return None
    agrees = study.agree(version, outcome.result, answer.result)
    return Outcome(
        outcome.unassisted, "", version, outcome.result, answer, agrees, unassisted=outcome.unassisted
    )


def may_score(study: Study, task: Task, label: Label, version: ModelVersion) -> bool:
    """Whether the person saw what that version is given, and had the choices that it has."""
    if study.learnt_from(version, task.taught):
        return False
    then = study.versions.get(study.periods[label.period].version)
    if then and then.form == version.form:
        return True
    if task.outdated or (then and read_by(then.form) != read_by(version.form)):
        return False
    had = {control.name: control for control in then.form.controls} if then else {}
    given = {region.control for region in (label.given or label.last).result}
    return all(
        (type(own), own.offers()) == (type(control), control.offers())
        if (own := had.get(control.name))
        else control.name in given
        for control in version.form.compared(study.settings.rule)
    )


def _came_before(label: Label, exposure: Exposure) -> bool:
    if label.resumed:
        # Format 1 listed skips among the labels that came before.
        return exposure.before.get(label.key) in (label.resumed.result, label.last.result)
    return label.key in exposure.before


def _prediction_came_first(task: Task, label: Label, first: Revision, given_at: int) -> bool:
    """Only Label Studio's own records count here, so both times come from one clock."""
    return (
        first.prefilled
        or label.had_prediction
        or any(prediction.created_at <= given_at for prediction in task.predictions)
        or any(x.had_prediction for x in task.labels if x.created_at < given_at and not x.moved_from)
    )


def _suggestion_seen(task: Task, given_at: int, first: Revision, earlier: list[Exposure]) -> Exposure | None:
    """Which of our suggestions the person had, or None if it may have been someone else's."""
    ours = {exposure.version: exposure for exposure in earlier}
    stored = [prediction for prediction in task.predictions if prediction.created_at <= given_at]
    parents = [prediction for prediction in stored if prediction.id == first.parent_prediction]
    candidates = parents or stored
    if not ours or any(prediction.version not in ours for prediction in candidates):
        return None
    if first.parent_prediction and not parents and earlier[-1].version not in {p.version for p in stored}:
        # Its prediction was deleted before we had listed it.
        return earlier[-1]
    return ours[candidates[-1].version] if candidates else earlier[-1]


def _untouched(form: Form, revision: Revision) -> bool:
    suggested = {control.name for control in form.controls}
    origins = {region.origin for region in revision.result if region.control in suggested}
    # Accepting a suggestion of "nothing applies" leaves no region to carry an origin.
    return origins == {"prediction"} if origins else revision.parent_prediction is not None


def _exposures_after(task: Task, label: Label) -> list[Exposure]:
    return [e for e in task.exposures if e.version in task.answers and _came_before(label, e)]
