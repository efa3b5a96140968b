"""Which labels from before the study may pass for unassisted, if the team declares that they are."""

from blind_policy.form import Result
from blind_policy.ledger import Label, Revision, Task
from blind_policy.study import Study


def earlier_labels(study: Study, task: Task) -> dict[str, Result]:
    """What each of them said when the study began, by the label's key."""
    found: dict[str, Result] = {}
    people: set[int | None] = set()
    for label in task.labels:
        revision = _at_the_start(study, label)
        if revision is None or revision.skipped or _has_trace(study, task, label, revision):
            continue
        # An import credits all its labels to one account.
        if label.made_by == "import" or label.annotator not in people:
            found[label.key] = revision.result
        people.add(label.annotator)
    return found


def _at_the_start(study: Study, label: Label) -> Revision | None:
    if not label.before_study or label.moved_from or label.made_by not in ("person", "import"):
        return None
    unchanged = not study.periods or label.last.at < study.periods[0].start
    return label.given or (label.last if unchanged else None)


def _has_trace(study: Study, task: Task, label: Label, revision: Revision) -> bool:
    # An import gives its labels and predictions new times, which say nothing of their order.
    predicted = any(label.made_by == "import" or p.created_at <= revision.at for p in task.predictions)
    exposed = any(
        label.key not in exposure.before or (exposure.presumed and study.follows_another)
        for exposure in task.exposures
    )
    beside = any(other.had_prediction for other in task.labels if other.created_at <= revision.at)
    return predicted or exposed or beside or revision.prefilled or label.preselected
