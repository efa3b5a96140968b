"""The tasks that have unassisted labels, with twins gathered into one case."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from blind_policy.assignment import keyed_draw
from blind_policy.certification.members import was_picked
from blind_policy.classification import Kind, may_score
from blind_policy.exposure import may_disclose
from blind_policy.form import Result
from blind_policy.ledger import Task
from blind_policy.rescoring import unassisted
from blind_policy.study import ModelVersion, Study


class Given(NamedTuple):
    """An unassisted label. It is `picked` if a round chose its task for its risk."""

    task: int
    annotator: int | None
    kind: Kind
    result: Result
    picked: bool


class Case(NamedTuple):
    """The labels of a task and of the twins that share its answer. The model is asked about `task`."""

    task: Task
    labels: list[Given]

    @property
    def cluster(self) -> str:
        return self.task.content or self.task.key


def cases_of(study: Study, tasks: Iterable[Task], versions: Sequence[ModelVersion]) -> list[Case]:
    """With the labels that can score all those versions. A text that was deleted cannot be asked about."""
    asked: dict[str, Task] = {}
    labels: defaultdict[str, list[Given]] = defaultdict(list)
    for task in (task for task in tasks if (task.labels or task.twins) and not task.outdated):
        if not task.deleted and task.id <= asked.get(task.question, task).id:
            asked[task.question] = task
        labels[task.question] += [
            Given(task.id, label.annotator, o.unassisted, o.result, was_picked(study, task))
            for label, o in unassisted(study, task)
            if o.unassisted and all(may_score(study, task, label, version) for version in versions)
        ]
    found = (Case(task, sorted(labels[name], key=lambda given: given.task)) for name, task in asked.items())
    return sorted((case for case in found if case.labels), key=lambda case: case.task.id)


def fair_part(cases: Iterable[Case]) -> list[Case]:
    """A round picks the tasks on which the version in use is likeliest to fail, which favours any other."""
    parts = (case._replace(labels=[x for x in case.labels if not x.picked]) for case in cases)
    return [case for case in parts if case.labels]


def split(study: Study, cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """The part that a search may see, and the part on which its winner is reported. Each is in random order.

    A hash of the content decides, so twins stay together and a second search has the same parts.
    """

    def is_for_tuning(case: Case) -> bool:
        return bool(case.task.taught) or keyed_draw(study.salt, f"tuning/{case.cluster}") < 0.5

    shuffled = sorted(cases, key=lambda case: keyed_draw(study.salt, f"order/{case.cluster}"))
    tuning = [case for case in shuffled if is_for_tuning(case) and may_disclose(case.task)]
    return tuning, fair_part(case for case in shuffled if not is_for_tuning(case))


def people_agree(study: Study, version: ModelVersion, labels: Sequence[Given]) -> bool:
    return all(version.form.agree(labels[0].result, x.result, study.settings.rule) for x in labels[1:])
