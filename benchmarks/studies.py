"""Large studies, written straight into the store."""

import random

from backend.clock import iso, now
from blind_policy.exposure import expose_suggestion
from blind_policy.form import Region
from blind_policy.ledger import Answer, Label, Prediction, Revision, Task, identity, task_id
from blind_policy.study import SECOND
from tests.support.exports import LABELS
from tests.support.wire import WireStudy, task

_CREATED = 1_798_909_763 * SECOND
FIRST = 10_000_000
RATIONALE = "The reviewer says that it broke within a week and asks for a refund."


def payload(number):
    return task(number=FIRST + number, created_at=iso(_CREATED))


def large_study(stack, size, labelled=False, **settings):
    """Every task is answered, and every fifth is blind.

    `labelled` may be a share of the tasks. Labels are by 12 simulated annotators, over 60 days.
    """
    study, rng, started = WireStudy(stack.services, stack.url, **settings), random.Random(0), now()

    def create(state, key):
        number = task_id(key)
        record = Task(number, _CREATED, 1, None if number % 5 else 0, 0.2)
        text = f"text {number}"
        record.content, record.length, record.stated_at = (
            state.views[0].key({"text": text}),
            len(text),
            started,
        )
        answer = rng.choice(LABELS)
        record.answers[state.version] = Answer(
            (Region("label", {"choices": [answer]}),), RATIONALE, rng.random()
        )
        if number - FIRST < labelled * size:
            at, shown = started + rng.randrange(60 * 86_400) * SECOND, expose_suggestion(state, record)
            record.predictions += [Prediction(number, at - SECOND, state.version)] * bool(shown)
            given = answer if rng.random() < (0.85 if shown else 0.65) else rng.choice(LABELS)
            result = (Region("label", {"choices": [given]}, "prediction" if shown else "manual"),)
            first = Revision(at, result, False, number if shown else None, rng.lognormvariate(2, 0.5))
            record.labels.append(Label(number, at, rng.randint(1, 12), "person", first, seen_at=at))
        return record

    stack.store.tasks.update(
        study.uid, (identity(FIRST + n, _CREATED) for n in range(size)), lambda *_: None, create
    )
    return study
