"""An unassisted label belongs to no model version, so it scores each one that answers its task."""

from collections.abc import Iterable, Iterator

from blind_policy.classification import Outcome, against, classify, may_score
from blind_policy.exposure import studied_labels, was_tuned_on
from blind_policy.ledger import Label, Task
from blind_policy.study import Study


def unassisted(study: Study, task: Task) -> list[tuple[Label, Outcome]]:
    # Most labels of a study began as a suggestion, and classifying them would only confirm that.
    if all(label.given and label.given.prefilled for label in task.labels):
        return []
    return [pair for pair in zip(task.labels, classify(study, task), strict=True) if pair[1].unassisted]


def is_fair(outcome: Outcome, picked: bool) -> bool:
    """A task that a round `picked` by its risk is no fair sample of how a model does."""
    return outcome.kind in ("blind", "earlier") or (outcome.kind == "drawn" and not picked)


def rescored(
    study: Study, task: Task, labels: Iterable[tuple[Label, Outcome]]
) -> Iterator[tuple[Label, Outcome]]:
    """The labels again, for each version but the one that their own outcome names."""
    for label, outcome in labels:
        for version in sorted(task.answers.keys() - {outcome.version}):
            if other := against(study, task, label, outcome, version):
                yield label, other


def scoring(study: Study, task: Task, version: str) -> Iterator[Outcome]:
    """The task's unassisted labels, as they score that version."""
    for label, outcome in unassisted(study, task):
        if own := outcome if outcome.version == version else against(study, task, label, outcome, version):
            yield own


def answers_owed(study: Study, task: Task) -> set[str]:
    """The versions whose answer a label is waiting to be compared with."""
    if not (study.periods and task.labels) or task.outdated:
        return set()
    versions = {study.periods[label.period].version for label in studied_labels(study, task)}
    if study.connected and study.version and study.version not in task.answers and not task.deleted:
        current = study.versions[study.version]
        if any(may_score(study, task, label, current) for label, _ in unassisted(study, task)):
            versions.add(study.version)
    return {v for v in versions - task.answers.keys() - {""} if not was_tuned_on(study, task, v)}
