"""Where the version in use is wrong, apart from where people cannot agree either."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from blind_policy.comparing.cases import Case, people_agree
from blind_policy.exposure import may_disclose
from blind_policy.form import Form, Result
from blind_policy.study import Study


class Sorted(NamedTuple):
    """Of `n` cases. `confused` are by what people and the model said, the commonest first."""

    n: int
    confused: dict[tuple[str, str], list[Case]]
    contested: list[Case]


def sort_out(study: Study, cases: Iterable[Case]) -> Sorted:
    """Even a count by the model's label could give an answer away, so it takes only what may be disclosed."""
    version, rule = study.versions[study.version], study.settings.rule
    confused: defaultdict[tuple[str, str], list[Case]] = defaultdict(list)
    contested, n = [], 0
    for case in cases:
        answer = case.task.answers.get(study.version)
        if answer is None or not (study.knows_twins and may_disclose(case.task)):
            continue
        n, given = n + 1, case.labels[0].result
        if not people_agree(study, version, case.labels):
            contested.append(case)
        elif not version.form.agree(given, answer.result, rule):
            confused[_sides(study, version.form, given, answer.result)].append(case)
    return Sorted(n, dict(sorted(confused.items(), key=lambda pair: (-len(pair[1]), pair[0]))), contested)


def _sides(study: Study, form: Form, people: Result, model: Result) -> tuple[str, str]:
    """Only the controls on which they differ. Spans and texts hardly ever repeat, so they are one group."""
    rule, first, second = study.settings.rule, form.read(people), form.read(model)
    differing = [c for c in form.compared(rule) if not c.same(first[c.name], second[c.name], rule)]

    def words(values: dict[str, object], otherwise: str) -> str:
        parts = ((c.name, c.words(values[c.name]) if c.classifies else otherwise) for c in differing)
        return "; ".join(f"{name}: {said}" if len(form.controls) > 1 else said for name, said in parts)

    return words(first, "one answer"), words(second, "another")
