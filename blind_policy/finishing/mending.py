"""Which labels the suggestion most likely turned, and what a second, unassisted label on them would buy."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import prod
from typing import NamedTuple

from msgspec import Struct
from msgspec.json import encode
lazy import numpy as np

from blind_policy.certification.partial.ranking import Ranking
from blind_policy.classification import Outcome, classify
from blind_policy.estimates import Interval
from blind_policy.exposure import may_disclose
from blind_policy.ledger import Answer, Label, Task
from blind_policy.report.model import Figures
from blind_policy.rescoring import scoring
from blind_policy.study import Study

STEP = 100
_STEPS = 10
# A person's own rate of being turned counts for as much as the team's after so many would-be disagreements.
_PRIOR = 5.0


class Suspect(NamedTuple):
    """A task whose labels all took the suggestion. `seen_by` have labelled it or a twin."""

    task: Task
    chance: float
    seen_by: frozenset[int]


class Step(Struct):
    """A second label on so many of the likeliest `tasks` is expected to mend so many."""

    tasks: int
    mended: float


class Mending(Struct):
    """The suggestion `turned` so many of the `shown` labels, on balance. `reason` says why that is unknown.

    `candidates` could be sent for a second label. Of those that were, some are `waiting`, and of those
    `done`, so many were `changed`.
    """

    project: int
    shown: int
    turned: Interval | None
    reason: str | None
    candidates: int
    steps: list[Step]
    waiting: int
    done: int
    changed: int


def turned_labels(versions: Sequence[Figures]) -> Interval | None:
    """The gap is the net share of shown labels that were turned. A version without one takes the others'."""
    gaps = [(figures.gap, figures.shown.n) for figures in versions if figures.gap]
    if not gaps:
        return None
    scale = sum(figures.shown.n for figures in versions) / sum(n for _, n in gaps)
    ends = (
        max(0.0, scale * sum(getattr(gap, end) * n for gap, n in gaps)) for end in ("value", "low", "high")
    )
    return Interval(*ends)


def suspects(study: Study, tasks: Iterable[Task]) -> list[Suspect]:
    """The likeliest first. Of twins only one is named, since a person who labels it has seen them all."""
    labelled = [(task, classify(study, task)) for task in tasks if task.labels]
    seen: defaultdict[str, set[int]] = defaultdict(set)
    for task, _ in labelled:
        seen[task.content or task.key].update(x.annotator for x in task.labels if x.annotator is not None)
    found: dict[str, Suspect] = {}
    for version in sorted({o.version for _, outcomes in labelled for o in outcomes if o.kind == "shown"}):
        for task, chance in _chances(study, version, labelled):
            if may_mend(study, task) and chance > found.get(name := task.content or task.key, _NOBODY).chance:
                found[name] = Suspect(task, chance, frozenset(seen[name]))
    return sorted(found.values(), key=lambda suspect: (-suspect.chance, suspect.task.id))


_NOBODY = Suspect(Task(0, 0, 0), -1, frozenset())


def may_mend(study: Study, task: Task) -> bool:
    """Only if nothing that would show an answer has to stay on the task."""
    foreign = any(not p.deleted and p.version not in study.versions for p in task.predictions)
    spoilt = task.deleted or task.errand or task.has_note or task.preselected or task.outdated
    return may_disclose(task) and not (spoilt or foreign)


def _chances(
    study: Study, version: str, labelled: Sequence[tuple[Task, list[Outcome]]]
) -> list[tuple[Task, float]]:
    """That a label which matches the suggestion would have differed: from the task's risk and its person."""
    form, rule = study.versions[version].form, study.settings.rule
    tasks = [(task, outcomes) for task, outcomes in labelled if version in task.answers]
    answers = [task.answers[version] for task, _ in tasks]
    said = [encode(answer.result) for answer in answers]
    classes = {
        name: "|".join(sorted(form.classes(answer.result, rule)))
        for name, answer in dict(zip(said, answers, strict=True)).items()
    }
    ranking = Ranking(
        [classes[name] for name in said],
        [answer.stated if answer.confidence is None else answer.confidence for answer in answers],
        [task.words for task, _ in tasks],
    )
    blind = {
        row: o.agrees for row, (t, _) in enumerate(tasks) if (o := next(scoring(study, t, version), None))
    }
    risks = ranking.chances(
        np.array([*blind], dtype=np.intp), ~np.array([*blind.values()], dtype=bool)
    ).tolist()

    expected, seen = defaultdict[int | None, float](float), Counter[int | None]()
    for (task, outcomes), risk in zip(tasks, risks, strict=True):
        for label, outcome in zip(task.labels, outcomes, strict=True):
            if outcome.kind == "shown" and outcome.version == version:
                expected[label.annotator] += risk
                seen[label.annotator] += not outcome.agrees
    team = max(0.0, 1 - seen.total() / max(sum(expected.values()), 1e-9))

    def follows(person: int | None) -> float:
        turned = expected[person] - seen[person] + _PRIOR * team
        return min(1.0, max(0.01, turned / (expected[person] + _PRIOR)))

    def matches(label: Label, outcome: Outcome, answer: Answer) -> bool:
        compared = outcome.answer == answer and outcome.result == label.last.result
        return outcome.agrees if compared else form.agree(label.last.result, answer.result, rule)

    found = []
    for (task, outcomes), risk, answer in zip(tasks, risks, answers, strict=True):
        given = [
            (x, o) for x, o in zip(task.labels, outcomes, strict=True) if not (x.deleted or x.last.skipped)
        ]
        if given and all(
            o.kind == "shown" and o.version == version and matches(x, o, answer) for x, o in given
        ):
            turned = risk * prod(follows(label.annotator) for label, _ in given)
            found.append((task, turned / (turned + 1 - risk)))
    return found


def mending_of(study: Study, versions: Sequence[Figures], found: Sequence[Suspect], waiting: int) -> Mending:
    turned = turned_labels(versions)
    reason = None if turned else "it takes a gap, which needs 5 comparable labels in each arm"
    gains = [*accumulate(suspect.chance for suspect in found)]
    sizes = sorted({min(STEP * step, len(found)) for step in range(1, _STEPS + 1)} - {0}) if turned else []
    done, kept = sum(f.second.n for f in versions), sum(f.second.agree for f in versions)
    # The ranking may expect more than the gap has shown.
    left = max(0.0, turned.value - (done - kept)) if turned else 0
    scale = min(1.0, left / gains[-1]) if gains and gains[-1] else 0
    steps = [Step(size, round(scale * gains[size - 1], 1)) for size in sizes]
    shown = sum(figures.shown.n for figures in versions)
    return Mending(study.project, shown, turned, reason, len(found), steps, waiting, done, done - kept)
