"""Whether the model gives answers that validate, from its latest work or from one task that is tried."""

from functools import partial
from itertools import islice

from backend.answering.spending import meter
from backend.label_studio.payloads import TaskPayload
from backend.store import Store
from backend.store.records import ModelHealth
from backend.store.trials import Trial
from backend.suggesters import HALTING, OF_THE_TASK, NoAnswer
from backend.suggesters.registry import Sources
from backend.sync.intake import refresh
from blind_policy.ledger import Task
from blind_policy.study import Study
from blind_policy.words import hash_words

_LOOKED_AT = 2000
_CANDIDATES = 8
_PAID_TRIES = 2


def claim_name(uid: str, version: str, task: Task) -> str:
    return f"answer:{uid}:{version}:{task.question}"


def note_outcome(store: Store, study: Study, version: str, reason: str) -> None:
    """Of a call to the model. Without a `reason`, it gave an answer."""
    if reason in OF_THE_TASK:
        return
    before = store.records.get(study.uid, ModelHealth)
    answered = version * (not reason) if version == study.version else before.answered
    if (health := ModelHealth(reason * (reason in HALTING), answered)) != before:
        store.records.save(study.uid, health)
        if health.problem and not before.problem and study.settings.notify_url:
            store.jobs.schedule("doctor", study.uid, delay=5)


def try_a_task(store: Store, sources: Sources, study: Study) -> bool:
    """False if there is no task to try. Raises NoAnswer, and shows the answer to nobody.

    It prefers a task that lacks an answer, which then need not be paid for again.
    """
    present = (t for t in islice(store.tasks.scan(study.uid), _LOOKED_AT) if not (t.deleted or t.outdated))
    tasks = sorted(present, key=lambda task: task.id)
    tried = store.trials.get(study.uid, study.version, [task.question for task in tasks])
    tasks.sort(key=lambda t: (study.version in t.failures, study.version in t.answers or t.question in tried))
    failures: list[NoAnswer] = []
    for task, payload in refresh(store, sources.studio, study, [t.key for t in tasks[:_CANDIDATES]]).values():
        try:
            _ask(store, sources, study, task, payload)
        except NoAnswer as error:
            failures.append(error)
            of_model = [failure for failure in failures if failure.reason not in OF_THE_TASK]
            if error.reason in HALTING or len(of_model) >= _PAID_TRIES:
                break
        else:
            note_outcome(store, study, study.version, "")
            return True
    if not failures:
        return False
    worst = max(reversed(failures), key=lambda failure: failure.reason not in OF_THE_TASK)
    note_outcome(store, study, study.version, worst.reason)
    raise worst


def _ask(store: Store, sources: Sources, study: Study, task: Task, payload: TaskPayload) -> None:
    uid, name, version = study.uid, study.version, study.versions[study.version]
    with store.claims.hold(claim_name(uid, name, task), guards_writes=False):
        now = store.tasks.read(uid, [task.key]).tasks.get(task.key, task)
        if name in now.answers and name not in task.answers:
            return
        answer = sources.of(study, name).answer(study, version, payload, partial(meter, store, study, name))
        if name not in now.answers:
            words = hash_words(version.form.text(payload.data))
            store.trials.put(uid, name, {task.question: Trial(answer, words)})
