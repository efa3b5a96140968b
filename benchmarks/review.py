"""What annotators wait on while one server process ranks a partial round of 100,000 tasks again."""

import random
import secrets
import time
from functools import partial
from statistics import median

from backend.local.servers import start_backend
from backend.sync.changes import edit_study
from benchmarks.load import ROUTES, one_task
from benchmarks.measure import Client, header, ms, p99, row
from benchmarks.studies import FIRST, large_study
from blind_policy.certification import rounds
from blind_policy.certification.draws import Orders
from blind_policy.ledger import task_id
from blind_policy.words import hash_words
from tests.support.model_server import ModelServer
from tests.support.stack import Stack, no_label_studio

TASKS, REVIEWS = 100_000, 6


def run(folder, options):
    with ModelServer() as model, Stack(folder, model.variables | no_label_studio(), serve=False) as stack:
        store, rng = stack.store, random.Random(0)
        study = large_study(stack, TASKS, prepare_ahead=0)
        opened = edit_study(store, study.uid, partial(rounds.opened, now=store.now(), partial=True))

        def join(state, task):
            rounds.join(opened.rounds[0], state, task)
            task.words = hash_words(" ".join(f"w{int(rng.paretovariate(0.3))}" for _ in range(40)))

        store.tasks.update(study.uid, [task.key for task in store.tasks.scan(study.uid)], join)
        edit_study(
            store,
            study.uid,
            lambda state: state.with_round(rounds.shuffled(state, secrets.token_hex(), [])[0]),
        )
        stack.backend = start_backend(folder / "backend.log", stack.port, stack.variables, "--processes", "1")
        client = Client(stack.port, study.uid, stack.services.ml_login(), **study.secret)
        between, during, seconds, last = [], [], [], []
        for _ in range(REVIEWS):
            store.jobs.schedule("round", study.uid)
            began = time.monotonic()
            while (wave := store.records.get(study.uid, Orders, 1).last) == last:
                during.append(one_task(client, study, rng.randrange(TASKS)))
                time.sleep(0.05)
            seconds.append(time.monotonic() - began)
            between += [one_task(client, study, task_id(key) - FIRST) for key in wave]
            last = wave
        header("Median, p99 and slowest", "Labels", *(f"`{route}`" for route in ROUTES))
        for name, times in (("Between reviews", between), ("During a review", during)):
            spans = (f"{ms(median(own))}, {ms(p99(own))}, {ms(max(own))}" for own in zip(*times, strict=True))
            row(name, f"{len(times):,}", *spans)
        print(f"\nA review takes {median(seconds):.1f} s.")
