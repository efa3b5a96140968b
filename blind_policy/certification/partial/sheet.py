"""All that a partial round knows of its tasks, and of the labelled tasks that it learns from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.json import encode
lazy import numpy as np
lazy from numpy.typing import NDArray

from blind_policy.certification.members import awaits_label, first_unassisted
from blind_policy.certification.partial.betting import (
    Test,
    bands_of_drawn,
    errors_allowed,
    implied_agreement,
    misses_allowed,
    strength,
)
from blind_policy.certification.partial.ranking import Ranking
from blind_policy.classification import classify
from blind_policy.form import Result
from blind_policy.ledger import Task
from blind_policy.rescoring import scoring
from blind_policy.study import Evidence, Round, Study

OUTSIDE = -1
"""The band of a task that is not in the round."""


class Case(NamedTuple):
    """A task as the model answered it. `twins` is the same for tasks that show the same content."""

    key: str
    classes: frozenset[str]
    confidence: float | None
    words: bytes = b""
    twins: str = ""


class Sheet:
    """One row for each case. A `spent` task can no longer stay in the pool, and an `awaited` one will soon be
    labelled. `given`, `missed` and `said` list rows by class: people gave it, only people did, the model did.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        self.cases, self.rows = cases, {case.key: row for row, case in enumerate(cases)}
        self.keys = np.array([*self.rows], dtype=object)
        self.said: defaultdict[str, list[int]] = defaultdict(list)
        for row, case in enumerate(cases):
            for name in case.classes:
                self.said[name].append(row)
        _, self.twins = np.unique([case.twins or f"/{case.key}" for case in cases], return_inverse=True)
        self.reset()

    def reset(self) -> None:
        self.band = np.zeros(len(self.cases), dtype=np.intp)
        self.spent, self.awaited, self.labelled, self.wrong = np.zeros((4, len(self.cases)), dtype=bool)
        self.given: defaultdict[str, list[int]] = defaultdict(list)
        self.missed: defaultdict[str, list[int]] = defaultdict(list)

    def label(self, row: int, agrees: bool, classes: frozenset[str]) -> None:
        """With the task's first unassisted label."""
        self.spent[row] = self.labelled[row] = True
        self.wrong[row], self.awaited[row] = not agrees, False
        for name in classes:
            self.given[name].append(row)
            # A rule that allows some distance can make different classes agree.
            if not agrees and name not in self.cases[row].classes:
                self.missed[name].append(row)

    def marks(self, rows: Mapping[str, list[int]], classes: Sequence[str]) -> NDArray[np.bool_]:
        marked = np.zeros(len(self.cases), dtype=bool)
        marked[[row for name in classes for row in rows.get(name, ())]] = True
        return marked

    def errors(self, classes: Sequence[str]) -> NDArray[np.bool_]:
        """Where the model is known to have missed one of the `classes` or, without any, to be wrong."""
        return self.marks(self.missed, classes) if classes else self.wrong

    def known(self, classes: Sequence[str]) -> int:
        """How many of the round's tasks people have given one of the classes."""
        return int((self.marks(self.given, classes) & (self.band != OUTSIDE)).sum())

    def by_band(self, weights: NDArray[Any]) -> dict[int, float]:
        inside = self.band != OUTSIDE
        return dict(enumerate(np.bincount(self.band[inside], weights[inside]).tolist()))

    def tests(self, round_: Round) -> list[Test]:
        """Of the errors, and then of each protected class."""
        rows = {key: self.rows[key] for draw in round_.draws for key in draw.keys}
        # A task whose text was edited is in the first band, and its label says nothing of what was drawn.
        rows = {key: row for key, row in rows.items() if self.labelled[row] and self.band[row] != 1}
        allowed = [errors_allowed(round_, int((self.band != OUTSIDE).sum()))]
        allowed += [misses_allowed(round_, self.known([name])) for name in round_.protect]
        errors = [self.wrong, *(self.errors([name]) for name in round_.protect)]
        return [
            Test(index, allowed[index], {key: bool(own[row]) for key, row in rows.items()}, self.by_band(own))
            for index, own in enumerate(errors)
        ]

    def evidence(self, round_: Round, covered: int) -> Evidence:
        """Of the weakest test. `low` is the agreement that the claim implies for the `covered` tasks."""
        tests, population = self.tests(round_), int((self.band != OUTSIDE).sum())
        value, n, misses, *_ = strength(round_, tests, covered)
        seen, low = round(sum(tests[0].found.values())), implied_agreement(round_, population, covered)
        return Evidence(0, population, covered, seen, n, misses, value, value * round_.alpha >= 1, low)

    @cached_property
    def ranking(self) -> Ranking:
        labels = ["|".join(sorted(case.classes)) for case in self.cases]
        return Ranking(labels, [case.confidence for case in self.cases], [case.words for case in self.cases])


def sheet_of(study: Study, round_: Round, tasks: Iterable[Task]) -> Sheet:
    """Of the round's tasks, and of all others that have an unassisted label to learn from."""
    form, drawn = study.versions[round_.version].form, bands_of_drawn(round_)
    known: dict[bytes, frozenset[str]] = {}

    def classes(result: Result) -> frozenset[str]:
        if (name := encode(result)) not in known:
            known[name] = form.classes(result, round_.rule)
        return known[name]

    cases, states, words, stated = [], [], dict[str, bytes](), dict[str, float | None]()
    for task in tasks:
        band, answer = task.rounds.get(round_.number, OUTSIDE), task.answers.get(round_.version)
        outcome = first_unassisted(round_, classify(study, task)) if task.labels else None
        if band == OUTSIDE and task.labels and not outcome:
            outcome = next(scoring(study, task, round_.version), None)
        if task.twins and task.words:
            words[task.content] = task.words
        if outcome or band != OUTSIDE:
            said, confidence = (classes(answer.result), answer.confidence) if answer else (frozenset(), None)
            cases.append(Case(task.key, said, confidence, task.words, task.content if task.twins else ""))
            stated[task.key] = answer.stated if answer else None
            spent = bool(task.labels) or answer is None or not awaits_label(task)
            states.append((band or drawn.get(task.key, 0), spent, outcome))
    # The two are on different scales, so the ranking takes whichever most answers have.
    if sum(x is not None for x in stated.values()) > sum(case.confidence is not None for case in cases):
        cases = [case._replace(confidence=stated[case.key]) for case in cases]
    # Only the twin that the model was asked about has the words.
    sheet = Sheet([case._replace(words=words.get(case.twins, b"")) if case.twins else case for case in cases])
    for row, (band, spent, outcome) in enumerate(states):
        sheet.band[row], sheet.spent[row] = band, spent
        if outcome:
            sheet.label(row, outcome.agrees, classes(outcome.result))
    return sheet
