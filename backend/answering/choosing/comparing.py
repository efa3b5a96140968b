"""`compare`: says what it will cost, has the candidates answer, and keeps the result for `adopt`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from backend.answering.answers import Answers
from backend.answering.choosing.bench import Bench, Held, answers_in, commonest_reason, held_by
from backend.answering.choosing.candidates import Candidate
from backend.answering.prelabel import require_model, require_twins
from backend.answering.spending import Estimate, estimate
from backend.label_studio.client import LabelStudio
from backend.store import Store
from blind_policy.certification.members import attempt_at, next_population
from blind_policy.certification.routes import prospect_of
from blind_policy.comparing.cases import Case, cases_of, fair_part
from blind_policy.comparing.comparison import Comparison, Entry, Scores, compare
from blind_policy.errors import UserError
from blind_policy.study import Study


class Compared(Struct):
    """The last comparison. Its `candidates` can hold an address's password, so only the result is shown."""

    at: int
    result: Comparison
    candidates: list[Candidate]


class ComparePlan(NamedTuple):
    labels: int
    estimates: dict[str, Estimate]

    @property
    def calls(self) -> int:
        return sum(own.tasks for own in self.estimates.values())

    def __str__(self) -> str:
        costs = [f"{name}: {own}" for name, own in self.estimates.items() if own.tasks]
        lead = f"The candidates will be scored on {self.labels:,} unassisted labels."
        return "\n".join([lead, *(costs or ["All their answers are known, so this costs nothing."])])


def ready_study(store: Store, uid: str) -> Study:
    require_model(study := store.studies.get(uid))
    require_twins(study)
    return study


def plan_comparison(store: Store, uid: str, candidates: Sequence[Candidate]) -> ComparePlan:
    study = ready_study(store, uid)
    trials = [candidate.applied_to(study) for candidate in candidates]
    cases, estimates, seen = _cases(store, study, trials), {}, set[str]()
    for candidate, trial in zip(candidates, trials, strict=True):
        held = held_by(store, trial, cases)
        lengths = [c.task.length for c in cases if c.task.question not in held and trial.version not in seen]
        estimates[candidate.name] = estimate(store, trial, lengths)
        seen.add(trial.version)
    return ComparePlan(sum(len(case.labels) for case in cases), estimates)


def run_comparison(
    store: Store, studio: LabelStudio, answers: Answers, uid: str, candidates: Sequence[Candidate]
) -> str:
    study = ready_study(store, uid)
    trials = [candidate.applied_to(study) for candidate in candidates]
    cases = _cases(store, study, trials)
    result = scored(store, study, cases, candidates, Bench(store, studio, answers, study).run(trials, cases))
    store.records.save(uid, Compared(store.now(), result, [*candidates]))
    return result.verdict


def _cases(store: Store, study: Study, trials: Sequence[Study]) -> list[Case]:
    versions = [trial.versions[trial.version] for trial in trials]
    if cases := fair_part(cases_of(study, store.tasks.scan(study.uid), versions)):
        return cases
    raise UserError(
        f"Project {study.project} has no unassisted label to score on yet; have people label some blind "
        "tasks, or set earlier_labels=unassisted if its labels from before were given without suggestions."
    )


def scored(
    store: Store,
    study: Study,
    cases: Sequence[Case],
    candidates: Sequence[Candidate],
    held: Mapping[str, Held],
) -> Comparison:
    trials = [candidate.applied_to(study) for candidate in candidates]
    entries = [
        Entry(candidate.name, trial.versions[trial.version], answers_in(held[trial.version]))
        for candidate, trial in zip(candidates, trials, strict=True)
    ]
    population = next_population(study, store.tasks.scan(study.uid))
    attempt = attempt_at(study, population, len(study.rounds) + 1)
    prospect = prospect_of(*store.tasks.tally(study.uid))._replace(
        population=len(population), attempt=attempt
    )
    result = compare(study, cases, entries, prospect)
    for scores, candidate, trial in zip(result.candidates, candidates, trials, strict=True):
        scores.problem = commonest_reason(held[trial.version])
        # The project's prices are those of the model in use.
        same_model = trial.versions[trial.version].source == study.versions[study.version].source
        _add_usage(store, trial, scores, priced=same_model or "input_price" in candidate.settings)
    return result


def _add_usage(store: Store, trial: Study, scores: Scores, priced: bool) -> None:
    calls, *tokens, milliseconds = store.trials.used(trial.uid, trial.version)
    if calls:
        scores.seconds = milliseconds / calls / 1000
    if calls and any(tokens):
        scores.tokens = round(1000 * sum(tokens) / calls)
        scores.cost = trial.settings.cost(*(1000 * count / calls for count in tokens)) if priced else None


def last_comparison(store: Store, uid: str) -> Compared:
    if (last := store.records.find(uid, Compared)) is None:
        raise UserError("Nothing has been compared yet.")
    return last
