"""Puts each annotation in exactly one class, or excludes it with a reason."""

from typing import Literal

from msgspec import Struct

from blind_policy.exposure import mode_withholds
from blind_policy.form import Form, Result
from blind_policy.ledger import Answer, Exposure, Label, Revision, Task
from blind_policy.study import Study

REASONS = frozendict(
    skipped="the person skipped the task",
    written_by_handoff="the model's own label, written by a handoff",
    copied_from_prediction="made by Create Annotations From Predictions",
    copied_from_label="copied from another annotation",
    imported="imported with the task",
    outside_study="given before the study, or while the project was disconnected",
    deleted="deleted in Label Studio",
    repeat_label="the person had already labelled the task",
    first_version_lost="overwritten before its first version reached us",
    after_reveal="given after the model's answer had been disclosed",
    foreign_prediction="the task carried a prediction from another source",
    suggestion_late="meant to be shown, but no suggestion arrived in time",
    no_model_answer="the model has given no valid answer to compare with",
    uncertain_after_rollback="Redis lost writes, so whether the answer had been shown is not known",
    no_human_label="the row has no label from a person",
    marked_excluded="the file gives the label no arm",
)
HANDOFF_PREFIX = "blind-policy handoff "
"""Starts the model version of the predictions from which a handoff makes its annotations."""

_NOT_A_PERSON = {"import": "imported", "prediction": "copied_from_prediction", "label": "copied_from_label"}

Kind = Literal["blind", "shown", "drawn", "verify", "relabel", "excluded"]
Reaction = Literal["kept", "switched", "changed"]


class Outcome(Struct, gc=False):
    """What one annotation counts as, judged by its first version: `result` against the model's `answer`.

    `stratum` is the task's chance of being blind, set only where that chance decided the label's class.
    `reaction` is what the person did once a reveal contradicted them: anything but "kept" is a relabel.
    The kind "relabel" is for those whose first version is not known.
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


def classify(study: Study, task: Task) -> list[Outcome]:
    """One outcome for each of the task's labels, in their order."""
    outcomes = []
    counted: set[int | None] = set()
    for label in task.labels:
        reason = _not_a_first_label(study, task, label) or (label.annotator in counted and "repeat_label")
        if reason:
            outcomes.append(Outcome("excluded", reason))
            continue
        counted.add(label.annotator)
        outcome = _by_exposure(study, task, label)
        for reveal in _reveals_after(task, label):
            if reaction := _reaction(study, task, label, reveal):
                outcome.version, outcome.reaction = outcome.version or reveal.version, reaction
                if label.first is None and reaction != "kept":
                    outcome.kind, outcome.reason = "relabel", ""
                break
        outcomes.append(outcome)
    return outcomes


def handoff_name(version: str, time: str) -> str:
    """The model version under which one import of a handoff is known to Label Studio."""
    return f"{HANDOFF_PREFIX}{version} @ {time}"


def answering_version(name: str) -> str:
    """The version that gave a prediction's answer, from its model version in Label Studio."""
    return name.removeprefix(HANDOFF_PREFIX).rsplit(" @ ", 1)[0] if name.startswith(HANDOFF_PREFIX) else name


def is_machine_label(task: Task, label: Label) -> bool:
    handed = any(
        exposure.way == "handoff" and label.key not in exposure.before for exposure in task.exposures
    )
    if label.made_by != "prediction" or not handed:
        return False
    parent = (label.first or label.last).parent_prediction
    return all(p.version.startswith(HANDOFF_PREFIX) for p in task.predictions if p.id == parent)


def _not_a_first_label(study: Study, task: Task, label: Label) -> str | None:
    if label.before_study or not study.periods[label.period].connected:
        return "outside_study"
    if label.made_by != "person":
        if is_machine_label(task, label):
            return "deleted" if label.deleted else "written_by_handoff"
        return _NOT_A_PERSON[label.made_by]
    if label.last.skipped and (label.first is None or label.first.skipped):
        return "skipped"
    # Deleting disagreements must not flatter the model, after a reveal or in a round.
    if label.deleted and not label.drawn and not any(e.way == "note" for e in _reveals_after(task, label)):
        return "deleted"
    return None


def _by_exposure(study: Study, task: Task, label: Label) -> Outcome:
    first = label.first
    if first is None or first.skipped:
        return Outcome("excluded", "first_version_lost")
    earlier = [exposure for exposure in task.exposures if label.key not in exposure.before]
    if any(exposure.way in ("note", "export", "handoff") for exposure in earlier):
        return Outcome("excluded", "after_reveal")
    in_window = any(start < label.seen_at and label.created_at <= end for start, end in study.uncertain)
    if in_window or (earlier and all(exposure.presumed for exposure in earlier)):
        return Outcome("excluded", "uncertain_after_rollback")

    period = study.periods[label.period]
    by_draw = period.display == "blind_sample" and 0 < task.blind_chance < 1
    if _prediction_came_first(task, label, first):
        suggestion = _suggestion_seen(task, label, first, [e for e in earlier if e.way == "suggestion"])
        if suggestion is None:
            return Outcome("excluded", "foreign_prediction")
        outcome = Outcome("shown", version=suggestion.version, suggested=True)
        by_draw &= task.blind_from is None and study.periods[suggestion.period].display == "blind_sample"
    elif earlier or not (label.drawn or mode_withholds(study, task, label.period)):
        # Still compared, for the gap by assigned arm.
        outcome = Outcome("excluded", "suggestion_late", period.version)
        by_draw &= task.blind_from is None
    else:
        outcome = Outcome("drawn" if label.drawn else "blind", version=period.version)
    if period.verify and outcome.kind in ("blind", "shown"):
        outcome.kind = "verify"

    answer = task.answers.get(outcome.version)
    if answer is None:
        return Outcome("excluded", outcome.reason or "no_model_answer")
    outcome.result, outcome.answer = first.result, answer
    outcome.agrees = study.agree(outcome.version, first.result, answer.result)
    outcome.accepted = (
        outcome.suggested and outcome.agrees and _untouched(study.versions[outcome.version].form, first)
    )
    if by_draw and not label.drawn and not period.verify:
        outcome.stratum = round(task.blind_chance, 2)
    return outcome


def _prediction_came_first(task: Task, label: Label, first: Revision) -> bool:
    """Only Label Studio's own records count here, so both times come from one clock."""
    return (
        first.prefilled
        or label.beside_prediction
        or any(prediction.created_at <= label.created_at for prediction in task.predictions)
        or any(
            other.beside_prediction or (other.first is not None and other.first.prefilled)
            for other in task.labels
            if other.created_at < label.created_at
        )
    )


def _suggestion_seen(task: Task, label: Label, first: Revision, earlier: list[Exposure]) -> Exposure | None:
    """Which of our suggestions the person had, or None if it may have been someone else's."""
    ours = {exposure.version: exposure for exposure in earlier}
    stored = [prediction for prediction in task.predictions if prediction.created_at <= label.created_at]
    candidates = [prediction for prediction in stored if prediction.id == first.parent_prediction] or stored
    if not ours or any(prediction.version not in ours for prediction in candidates):
        return None
    return ours[candidates[-1].version] if candidates else earlier[-1]


def _untouched(form: Form, revision: Revision) -> bool:
    suggested = {control.name for control in form.controls}
    origins = {region.origin for region in revision.result if region.control in suggested}
    # Accepting a suggestion of "nothing applies" leaves no region to carry an origin.
    return origins == {"prediction"} if origins else revision.parent_prediction is not None


def _reveals_after(task: Task, label: Label) -> list[Exposure]:
    return [e for e in task.exposures if e.version in task.answers and label.key in e.before]


def _reaction(study: Study, task: Task, label: Label, reveal: Exposure) -> Reaction | None:
    version, held = reveal.version, reveal.before[label.key]
    answer = task.answers[version].result
    if held is not None and study.agree(version, held, answer):
        return None
    # People change their mind by updating the label, or by submitting a new one.
    own = [x for x in task.labels if x.annotator == label.annotator and not (x.deleted or x.last.skipped)]
    final = max((x.last for x in own), key=lambda revision: revision.at, default=label.last).result
    if held is not None and study.agree(version, final, held):
        # Only a note is put before the person, so only then is keeping the label a choice.
        return "kept" if reveal.way == "note" and task.has_note else None
    return "switched" if study.agree(version, final, answer) else "changed"
