"""`adopt`: puts a candidate in use, with the answers that it has already given."""

from functools import partial
from itertools import batched

from backend.answering.choosing.candidates import Candidate, of_answers
from backend.answering.choosing.comparing import last_comparison, ready_study
from backend.progress import progress
from backend.store import Store
from backend.store.trials import Trial
from backend.sync.changes import change_study
from backend.sync.intake import revise
from blind_policy.certification.rounds import is_open
from blind_policy.errors import UserError
from blind_policy.ledger import Task
from blind_policy.study import Study

_AT_ONCE = 2000


def chosen(store: Store, uid: str, name: str | None) -> Candidate:
    """Of the last comparison. Without a name, its winner."""
    study, last = ready_study(store, uid), last_comparison(store, uid)
    others = {candidate.name: candidate for candidate in last.candidates[1:]}
    names = ", ".join(others) or "there is none"
    if (name := name or last.result.winner) is None:
        raise UserError(f"No candidate was clearly better; to adopt one all the same, name it ({names}).")
    if name not in others:
        raise UserError(f"The last comparison has no candidate {name[:60]!r} ({names}).")
    scores = next(own for own in last.result.candidates if own.name == name)
    if others[name].applied_to(study).version != scores.model_version:
        raise UserError(f"The project has changed since {name} was scored; compare again.")
    return others[name]


def of_taken_answers(store: Store, uid: str, source_file: str) -> Candidate:
    candidate = of_answers(source_file)
    version = candidate.applied_to(ready_study(store, uid)).version
    for tasks in batched(store.tasks.scan(uid), _AT_ONCE, strict=False):
        if any(version in t.answers for t in tasks) or store.trials.get(
            uid, version, [t.question for t in tasks]
        ):
            return candidate
    raise UserError(
        f"The answers {source_file[:80]!r} are not held for this label config; read their file again."
    )


def describe_adoption(store: Store, uid: str, candidate: Candidate) -> str:
    study = ready_study(store, uid)
    trial = candidate.applied_to(study)
    if trial.version == study.version:
        return f"{candidate.name} is in use already."
    changed = [
        name for name in candidate.settings if getattr(study.settings, name) != getattr(trial.settings, name)
    ]
    voided = study.last_round and is_open(study.last_round)
    return (
        f"{candidate.name} will answer from now on, as the model version {trial.version}. That changes the "
        f"setting{'s' * (len(changed) > 1)} {', '.join(changed)}"
        + (f", and voids round {len(study.rounds)}." if voided else ".")
    )


def adopt(store: Store, uid: str, candidate: Candidate) -> str:
    """The switch is one write. An answer that has not been moved yet is found when it is needed."""
    candidate.applied_to(ready_study(store, uid))
    version = change_study(store, uid, candidate.settings, None, **candidate.facts()).version
    total, done = store.tasks.read(uid).totals.records, 0
    for tasks in batched(store.tasks.scan(uid), _AT_ONCE, strict=False):
        trials = store.trials.get(uid, version, [task.question for task in tasks])
        keys = [task.key for task in tasks if task.question in trials]
        revise(store, uid, keys, partial(_take, version, trials))
        store.trials.drop(uid, version, [name for name, trial in trials.items() if trial.answer])
        progress("Storing its answers", done := done + len(tasks), max(done, total))
    return f"{candidate.name} is in use, as the model version {version}."


def _take(version: str, trials: dict[str, Trial], _: Study, task: Task) -> None:
    trial = trials.get(task.question)
    if trial and trial.answer and not task.outdated:
        task.answers.setdefault(version, trial.answer)
        task.failures.pop(version, None)
        task.words = trial.words
