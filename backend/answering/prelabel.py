"""Has the model answer many tasks, into our store alone.

Workers make the calls, since only they are sure to have the model. They are fed a few hundred tasks at a
time, so stopping the feeding stops the spending.
"""

import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from backend.answering.answers import worth_asking
from backend.answering.rationales import await_rationales
from backend.answering.spending import Estimate, estimate
from backend.label_studio.client import LabelStudio
from backend.progress import progress
from backend.store import Store
from backend.suggesters import HALTING, REASONS, NoAnswer, prompt
from backend.suggesters.files import Files
from backend.sync.intake import refresh
from blind_policy.errors import UserError
from blind_policy.exposure import expose_preview, is_labelled, may_preview
from blind_policy.ledger import Task
from blind_policy.study import Study

_QUEUED = 400
_PASSES = 3
_STALLED_SECONDS = 600


class Wanted(NamedTuple):
    keys: list[str]
    estimate: Estimate


class Trial(NamedTuple):
    task: int
    message: str
    answer: str


def require_model(study: Study) -> None:
    if not study.connected:
        raise UserError(f"Project {study.project} is disconnected; run `blind-policy connect` first.")
    if not study.version:
        raise UserError(f"Project {study.project} has no model that can answer; run `blind-policy doctor`.")


def require_twins(study: Study) -> None:
    if not study.knows_twins:
        raise UserError(
            f"The tasks of project {study.project} are still being read again, to find those that show the "
            "same content; try again in a minute."
        )


def unanswered(store: Store, study: Study, tasks: Iterable[Task]) -> Wanted:
    require_model(study)
    found = sorted((t.id, t.key, t.question, t.length) for t in tasks if worth_asking(t, study.version))
    lengths = {question: length for *_, question, length in found}
    return Wanted([key for _, key, *_ in found], estimate(store, study, [*lengths.values()]))


def unlabelled(store: Store, study: Study) -> Wanted:
    tasks = store.tasks.scan(study.uid)
    return unanswered(store, study, (task for task in tasks if not task.deleted and not is_labelled(task)))


def prelabel(store: Store, study: Study, keys: Sequence[str]) -> Counter[str]:
    """Gives the number of tasks left without an answer, by reason."""
    failed: dict[str, str] = {}
    todo, answered = list(keys), 0
    for _ in range(_PASSES):
        again = []
        for key, task in _attempted(store, study, todo):
            failed.pop(key, None)
            if study.version in task.answers:
                answered += 1
            elif failure := task.failures.get(study.version):
                failed[key] = failure.reason
                again += [key] * (worth_asking(task, study.version))
            progress("Answering", answered, len(keys))
        todo = again
    return Counter(failed.values())


def _attempted(store: Store, study: Study, keys: Sequence[str]) -> Iterable[tuple[str, Task]]:
    jobs, uid = store.jobs, study.uid
    waiting, moved_at = deque(keys), time.monotonic()
    queued: list[str] = []
    halted: deque[str] = deque(maxlen=100)
    try:
        while waiting or queued:
            if len(queued) <= _QUEUED // 2:
                more = [waiting.popleft() for _ in range(min(len(waiting), _QUEUED // 2))]
                jobs.schedule("prelabel", uid, more)
                queued += more
            time.sleep(0.05)
            pending = jobs.pending("prelabel", uid, queued)
            now, _, tasks = store.tasks.read(uid, list(set(queued) - set(pending)))
            queued, moved_at = pending, time.monotonic() if tasks else moved_at
            if now.version != study.version or not now.connected:
                raise UserError(
                    "The model version changed or the project was disconnected meanwhile; start again."
                )
            if time.monotonic() - moved_at > _STALLED_SECONDS:
                raise UserError("No answer has come for ten minutes; run `blind-policy doctor`.")
            for key, task in tasks.items():
                failure = task.failures.get(study.version)
                halted.append(failure.reason if failure and failure.reason in HALTING else "")
                yield key, task
            _check_halt(halted, done=not (waiting or queued))
    finally:
        jobs.cancel("prelabel", uid, queued)


def _check_halt(reasons: Sequence[str], done: bool) -> None:
    """A dropped connection or two is no reason to give up."""
    last = [reason for reason in reasons if reason]
    if "budget_spent" in last or (last and len(last) == len(reasons) and (done or len(last) >= 10)):
        reason = "budget_spent" if "budget_spent" in last else last[-1]
        raise UserError(f"Stopped, because {REASONS[reason]}. The answers so far are kept.")


def try_prompt(store: Store, studio: LabelStudio, study: Study, count: int) -> list[Trial]:
    """Seeing an answer is an exposure like any other, so only tasks that would get a suggestion are used."""
    require_model(study)
    version = study.versions[study.version]
    tasks = [task for task in store.tasks.scan(study.uid) if not task.deleted and may_preview(study, task)]
    # The tasks of an open round stay unexposed for as long as others will do.
    tasks.sort(key=lambda task: (len(study.rounds) in task.rounds and not task.labels, task.id))
    keys = [task.key for task in tasks[:count]]
    if not keys:
        raise UserError(
            "Every task is blind or still waits for a blind label, so no answer may be shown yet."
        )
    prelabel(store, study, keys)
    answered = store.tasks.read(study.uid, keys).tasks.values()
    terse = (t.key for t in answered if study.version in t.answers and t.answers[study.version].unexplained)
    await_rationales(store, study.uid, ((key, study.version) for key in terse), _STALLED_SECONDS)
    payloads = {key: payload for key, (_, payload) in refresh(store, studio, study, keys).items()}
    answers = store.tasks.update(
        study.uid, payloads, lambda s, task: (expose_preview(s, task), task.failures.get(s.version))
    )
    trials = []
    for key in (key for key in keys if key in answers):
        payload, (answer, failure) = payloads[key], answers[key]
        try:
            message = prompt.question(
                version.form, payload.data, partial(Files(studio).fetch, payload.id)
            ).text
        except NoAnswer as error:
            message = f"({REASONS[error.reason]})"
        said = f"No answer: {REASONS[failure.reason] if failure else 'it is withheld now'}."
        if answer:
            # If Redis ever loses the exposure, this trace is what keeps the task from counting as blind.
            studio.stamp(payload.id)
            sure = "" if answer.confidence is None else f" (confidence {answer.confidence:.2f})"
            said = f"{version.form.for_task(payload.data).words(answer.result)}{sure}. {answer.rationale}"
        trials.append(Trial(payload.id, message, said))
    return trials
