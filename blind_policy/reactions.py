"""What became of a label after the model's answer had left our store."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from blind_policy.ledger import Exposure, Label, Revision, Task
from blind_policy.noted import was_read
from blind_policy.study import Study

Reaction = Literal["kept", "switched", "changed"]


class Response(NamedTuple):
    """The `reaction` is to the answer of `version`, and `by` names whoever made it in the person's place."""

    changed: bool = False
    reaction: Reaction | None = None
    version: str = ""
    by: int | None = None


def response(study: Study, task: Task, label: Label, later: Sequence[Exposure]) -> Response:
    """`later` are the exposures that came after the label."""
    found = Response()
    for exposure in later:
        reaction, held = _reaction(study, task, label, exposure), exposure.before[label.key]
        # A label that agreed with the answer has no reaction, but may have been changed all the same.
        same = held is None or study.agree(exposure.version, label.last.result, held)
        if reaction in ("switched", "changed") or not same:
            found = found._replace(changed=True)
        # An export or the dashboard puts nothing before the person, so it is no reveal.
        if reaction and not found.reaction and exposure.way in ("note", "suggestion") and not exposure.twin:
            # Quick view opens on a colleague's annotation, and lets anyone overwrite it.
            by = None if reaction == "kept" else _final(task, label).by
            by = None if by == label.annotator else by
            found = found._replace(reaction=reaction, version=exposure.version, by=by)
    return found


def _reaction(study: Study, task: Task, label: Label, reveal: Exposure) -> Reaction | None:
    version, held = reveal.version, reveal.before[label.key]
    answer = task.answers[version].result
    if held is not None and study.agree(version, held, answer):
        return None
    final = _final(task, label).result
    if held is not None and study.agree(version, final, held):
        # Keeping a label is a choice only with the note in view. Older records cannot tell whether it was.
        read = task.has_note and (not task.noted or was_read(task, label))
        return "kept" if reveal.way == "note" and read else None
    return "switched" if study.agree(version, final, answer) else "changed"


def _final(task: Task, label: Label) -> Revision:
    """People change their mind by updating the label, or by submitting a new one."""
    own = [x for x in task.labels if x.annotator == label.annotator and not (x.deleted or x.last.skipped)]
    return max((x.last for x in own), key=lambda revision: revision.at, default=label.last)
