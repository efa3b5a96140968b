"""Puts each annotation in exactly one class: blind, shown, or excluded with a reason."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from blind_policy.exposure import is_withheld
from blind_policy.form import Form
from blind_policy.ledger import Exposure, Label, Revision, Task
from blind_policy.study import Study

REASONS = {
    "skipped": "the person skipped the task",
    "copied_from_prediction": "made by Create Annotations From Predictions",
    "copied_from_label": "copied from another annotation",
    "imported": "imported with the task",
    "outside_study": "given before the study, or while the project was disconnected",
    "deleted": "deleted in Label Studio",
    "repeat_label": "the person had already labelled the task",
    "first_version_lost": "overwritten before its first version reached us",
    "after_reveal": "given when the model's note was already on the task",
    "foreign_prediction": "the task carried a prediction from another source",
    "suggestion_late": "meant to be shown, but no suggestion arrived in time",
    "no_model_answer": "the model has given no valid answer to compare with",
}
_NOT_A_PERSON = {"import": "imported", "prediction": "copied_from_prediction", "label": "copied_from_label"}

Reaction = Literal["kept", "switched", "changed"]


class Outcome(Struct, gc=False):
    """What one annotation counts as, judged by its first version.

    `stratum` is the task's chance of being blind, set only where that chance decided the label's class.
    `reaction` is what the person did once a reveal contradicted them: anything but "kept" is a relabel.
    """

    task: str
    kind: Literal["blind", "shown", "excluded"]
    reason: str = ""
    version: str = ""
    agrees: bool = False
    accepted: bool = False
    stratum: float | None = None
    reaction: Reaction | None = None


def classify(study: Study, task: Task) -> Iterator[Outcome]:
    counted: set[int | None] = set()
    for label in task.labels:
        reason = _not_a_first_label(study, task, label) or (label.annotator in counted and "repeat_label")
        if reason:
            yield Outcome(task.key, "excluded", reason)
            continue
        counted.add(label.annotator)
        outcome = _by_exposure(study, task, label)
        if reveal := _reveal_after(task, label):
            outcome.version = outcome.version or reveal.version
            outcome.reaction = _reaction(study, task, label, reveal)
        yield outcome


def _not_a_first_label(study: Study, task: Task, label: Label) -> str | None:
    if label.before_study or not study.periods[study.period_at(label.created_at)].connected:
        return "outside_study"
    if label.made_by != "person":
        return _NOT_A_PERSON[label.made_by]
    if label.last.skipped and (label.first is None or label.first.skipped):
        return "skipped"
    # Only disagreements are revealed, so dropping those deleted afterwards would flatter the model.
    if label.deleted and not _reveal_after(task, label):
        return "deleted"
    return None


def _by_exposure(study: Study, task: Task, label: Label) -> Outcome:
    def excluded(reason: str) -> Outcome:
        return Outcome(task.key, "excluded", reason)

    first = label.first
    if first is None or first.skipped:
        return excluded("first_version_lost")
    earlier = [exposure for exposure in task.exposures if label.key not in exposure.before]
    if any(exposure.way == "note" for exposure in earlier):
        return excluded("after_reveal")

    index = study.period_at(label.created_at)
    period = study.periods[index]
    by_draw = period.display == "blind_sample" and 0 < task.blind_chance < 1
    kind: Literal["blind", "shown"]
    if _prediction_came_first(task, label, first):
        suggestion = _suggestion_seen(task, label, first, earlier)
        if suggestion is None:
            return excluded("foreign_prediction")
        kind, version = "shown", suggestion.version
        by_draw &= task.blind_from is None
        by_draw &= study.periods[study.period_at(suggestion.at)].display == "blind_sample"
    elif earlier or not is_withheld(study, task, index):
        return excluded("suggestion_late")
    else:
        kind, version = "blind", period.version

    answer = task.answers.get(version)
    if answer is None:
        return excluded("no_model_answer")
    form = study.versions[version].form
    agrees = form.agree(first.result, answer.result)
    accepted = kind == "shown" and agrees and _untouched(form, first)
    stratum = round(task.blind_chance, 2) if by_draw else None
    return Outcome(task.key, kind, "", version, agrees, accepted, stratum)


def _prediction_came_first(task: Task, label: Label, first: Revision) -> bool:
    """Only Label Studio's own records count here, so both times come from one clock."""
    return (
        first.prefilled
        or label.beside_prediction
        or any(prediction.created_at <= label.created_at for prediction in task.predictions)
        or any(
            other.beside_prediction or (other.first or other.last).prefilled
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
    compared = {control.name for control in form.controls}
    origins = {region.origin for region in revision.result if region.control in compared}
    # Accepting a suggestion of "nothing applies" leaves no region to carry an origin.
    return origins == {"prediction"} if origins else revision.parent_prediction is not None


def _reveal_after(task: Task, label: Label) -> Exposure | None:
    return next((e for e in task.exposures if e.way == "note" and e.version and label.key in e.before), None)


def _reaction(study: Study, task: Task, label: Label, reveal: Exposure) -> Reaction | None:
    form, answer = study.versions[reveal.version].form, task.answers[reveal.version].result
    held = reveal.before[label.key]
    if not task.has_note or form.agree(held, answer):
        return None
    # People change their mind by updating the label, or by submitting a new one.
    own = [x for x in task.labels if x.annotator == label.annotator and not (x.deleted or x.last.skipped)]
    final = max((x.last for x in own), key=lambda revision: revision.at, default=label.last).result
    return "kept" if form.agree(final, held) else "switched" if form.agree(final, answer) else "changed"
