"""The commonest confusions of the version in use, with some tasks of each. Listing one exposes it."""

from collections.abc import Sequence

from msgspec import Struct

from backend.answering.choosing.comparing import ready_study
from backend.answering.rationales import await_rationales
from backend.label_studio.client import LabelStudio
from backend.store import Store
from backend.store.records import Names
from backend.sync.intake import refresh
from blind_policy.comparing.cases import Case, cases_of
from blind_policy.comparing.confusions import sort_out
from blind_policy.exposure import expose_export, may_disclose
from blind_policy.ledger import Answer, Task
from blind_policy.study import Study

_CONFUSIONS = 10
_LONGEST_TEXT = 300


class PersonsLabel(Struct):
    annotator: str
    label: str


class Listed(Struct):
    task: int
    text: str
    people: list[PersonsLabel]
    model: str
    rationale: str


class Confusion(Struct):
    """People said one thing and the model another on `n` tasks, of which some are listed."""

    people: str
    model: str
    n: int
    tasks: list[Listed]


class Confusions(Struct):
    """Among `n` fully labelled tasks, with twins as one. On `contested` of them people disagree."""

    project: int
    model_version: str
    n: int
    wrong: int
    confusions: list[Confusion]
    contested: int
    contested_tasks: list[Listed]


def confusions_of(
    store: Store, studio: LabelStudio, uid: str, each: int = 5, seconds: float = 20
) -> Confusions:
    """It waits so many `seconds` for the rationales that have not been fetched yet."""
    study = ready_study(store, uid)
    found = sort_out(study, cases_of(study, store.tasks.scan(uid), [study.versions[study.version]]))
    commonest = [*found.confused.items()][:_CONFUSIONS]
    shown = [case for cases in (*dict(commonest).values(), found.contested) for case in cases[:each]]
    unexplained = (case.task for case in shown if case.task.answers[study.version].unexplained)
    await_rationales(store, uid, ((task.key, study.version) for task in unexplained), seconds)
    listed = _disclosed(store, studio, study, shown)

    def some(cases: Sequence[Case]) -> list[Listed]:
        return [listed[case.task.key] for case in cases[:each] if case.task.key in listed]

    return Confusions(
        study.project,
        study.version,
        found.n,
        sum(map(len, found.confused.values())),
        [Confusion(*sides, len(cases), some(cases)) for sides, cases in commonest],
        len(found.contested),
        some(found.contested),
    )


def _disclosed(store: Store, studio: LabelStudio, study: Study, cases: Sequence[Case]) -> dict[str, Listed]:
    def disclose(now: Study, task: Task) -> Answer | None:
        return expose_export(now, task).get(study.version) if may_disclose(task) else None

    found = refresh(store, studio, study, [case.task.key for case in cases])
    answers = store.tasks.update(study.uid, found, disclose)
    names, listed = store.records.get(study.uid, Names).by_id, {}
    for task, labels in cases:
        if answer := answers.get(task.key):
            data = found[task.key][1].data
            form = study.versions[study.version].form.for_task(data)
            people = [
                PersonsLabel(names.get(who := str(x.annotator), who), form.words(x.result)) for x in labels
            ]
            text = " ".join(form.text(data).split())
            text = text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 1]}…"
            listed[task.key] = Listed(task.id, text, people, form.words(answer.result), answer.rationale)
    return listed
