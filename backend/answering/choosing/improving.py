"""`improve`: searches on one part of the unassisted labels, and scores the winner on the rest."""

from collections.abc import Sequence
from hashlib import sha256
from importlib.util import find_spec
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from backend.answering.answers import Answers
from backend.answering.choosing.bench import Bench, Held
from backend.answering.choosing.candidates import Candidate, require_language_model
from backend.answering.choosing.comparing import Compared, ready_study, scored
from backend.answering.choosing.search import Lesson, Prompt, Searcher
from backend.answering.spending import Estimate, estimate
from backend.label_studio.client import LabelStudio
from backend.progress import as_part_of
from backend.store import Store
from backend.suggesters import HALTING, REASONS, NoAnswer
from blind_policy.comparing.cases import Case, cases_of, split
from blind_policy.comparing.comparison import Search
from blind_policy.comparing.prompts import diff
from blind_policy.errors import UserError
from blind_policy.exposure import expose_to_search
from blind_policy.study import ModelVersion

FEWEST_CALLS, MOST_CALLS = 200, 1_000_000
_FEWEST_TASKS = 10
_CALLS_A_TASK, _USUAL_MOST = 10, 3000


class Effort(Struct, forbid_unknown_fields=True):
    """`calls` bounds all that the search and its report ask for. The `teacher` model rewrites the prompt."""

    calls: Annotated[int, Meta(ge=FEWEST_CALLS, le=MOST_CALLS)] | None = None
    teacher: Annotated[str, Meta(max_length=200)] = ""


class Unfinished(Struct):
    """The tasks that an interrupted search saw, since it would not retrace its steps on others."""

    version: str = ""
    calls: int = 0
    keys: list[str] = []


class ImprovePlan(NamedTuple):
    tuning: list[Case]
    held_out: list[Case]
    calls: int
    estimate: Estimate

    def __str__(self) -> str:
        money = "set input_price and output_price to see the cost"
        if self.estimate.cost is not None:
            money = f"about {self.estimate.cost:,.2f} at most"
        return (
            f"The search will learn from {len(self.tuning):,} tasks, and its winner will be scored on "
            f"{len(self.held_out):,} others. It asks the model at most {self.calls:,} times; {money}. The "
            "tasks that it learns from will not score any prompt that is written afterwards."
        )


def plan_improvement(store: Store, uid: str, effort: Effort) -> ImprovePlan:
    if not find_spec("gepa"):
        raise UserError(
            "This installation lacks gepa, the library that searches; `uv pip install gepa` adds it."
        )
    study = ready_study(store, uid)
    require_language_model(study, {})
    version, unfinished = study.versions[study.version], store.records.get(uid, Unfinished)
    # A prompt that is still to be written can learn from the tasks that the one in use was tuned on.
    untuned = ModelVersion(version.source, "", version.form)
    tuning, held_out = split(study, cases_of(study, store.tasks.scan(uid), [untuned]))
    if min(len(tuning), len(held_out)) < _FEWEST_TASKS:
        raise UserError(
            f"A search needs {_FEWEST_TASKS} fully labelled tasks with unassisted labels to learn from, and "
            f"as many to be scored on. There are {len(tuning):,} and {len(held_out):,}; have people label "
            "more."
        )
    calls = effort.calls or min(
        max(_CALLS_A_TASK * (len(tuning) + len(held_out)), 2 * FEWEST_CALLS), _USUAL_MOST
    )
    if unfinished.version == study.version and effort.calls in (None, unfinished.calls):
        tuning, calls = [case for case in tuning if case.task.key in unfinished.keys], unfinished.calls
    tuning, held_out = tuning[: calls // 8], held_out[: calls // 4]
    # The prompts that are tried are longer than the one in use, by about four tasks.
    length = sum(case.task.length for case in tuning) // max(len(tuning), 1)
    return ImprovePlan(tuning, held_out, calls, estimate(store, study, [5 * length + 500] * calls))


def improve(store: Store, studio: LabelStudio, answers: Answers, uid: str, effort: Effort) -> str:
    plan, study = plan_improvement(store, uid, effort), store.studies.get(uid)
    bench, form = Bench(store, studio, answers, study), study.versions[study.version].form
    listed = [*bench.payloads(plan.tuning)]
    store.records.save(uid, Unfinished(study.version, plan.calls, [case.task.key for case, _ in listed]))

    def answer(prompt: Prompt, cases: Sequence[Case], calls: int) -> Held:
        trial = Candidate("", {**prompt}).applied_to(study)
        with as_part_of("Searching, in calls to the model", max(calls - len(cases), 0), plan.calls):
            held = bench.run([trial], cases)[trial.version]
        _require_answers(bench)
        return held

    def reflect(request: str) -> str:
        digest = sha256(f"{effort.teacher} {study.version} {request}".encode(errors="replace")).hexdigest()[
            :32
        ]
        if (reply := store.trials.reflection(uid, digest)) is None:
            try:
                reply = answers.write(study, effort.teacher, request)
            except NoAnswer as error:
                if error.reason in HALTING:
                    raise UserError(f"The search stopped, because {REASONS[error.reason]}.") from None
                reply = ""
            store.trials.keep_reflection(uid, digest, reply)
        return reply

    # The answers come first, since only those that exist are recorded as exposed.
    seed = {"instructions": study.settings.instructions, "examples": study.settings.examples}
    answer(seed, [case for case, _ in listed], len(listed))
    allowed = store.tasks.update(uid, (case.task.key for case, _ in listed), expose_to_search)
    lessons = [Lesson(case, form.text(payload.data)) for case, payload in listed if allowed[case.task.key]]
    reserved = len(plan.held_out) + sum(study.version not in case.task.answers for case in plan.held_out)
    found = Searcher(study, lessons, answer, reflect).run(plan.calls - reserved)

    candidates = [Candidate("current"), *[Candidate("improved", {**found.prompt})] * (found.prompt != seed)]
    held = bench.run(
        [own.applied_to(study) for own in candidates], plan.held_out, "Scoring on the other tasks"
    )
    _require_answers(bench)
    result = scored(store, study, plan.held_out, candidates, held)
    changes = [line for name in seed for line in diff(name, seed[name], found.prompt[name])]
    calls = found.calls + reserved - len(plan.held_out) * (found.prompt == seed)
    result.search = Search(len(lessons), found.tried, calls, plan.calls, changes)
    if found.prompt == seed:
        result.verdict = f"The search found no prompt that does better on its own tasks. {result.verdict}"
    store.records.save(uid, Compared(store.now(), result, candidates))
    store.records.drop(uid, Unfinished)
    return result.verdict


def _require_answers(bench: Bench) -> None:
    for reason in bench.halted.values():
        raise UserError(
            f"The search stopped, because {REASONS[reason]}. It resumes when it is started again."
        )
