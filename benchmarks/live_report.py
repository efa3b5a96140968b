"""A live study's report and dashboard, by its number of labels."""

import json
import time
from statistics import median

from backend.web.access import COOKIE
from benchmarks.measure import Client, header, ms, row, timed
from benchmarks.studies import RATIONALE, large_study
from tests.support.model_server import ModelServer
from tests.support.stack import Stack, no_label_studio
from tests.support.wire import task


def commands(redis):
    """Those that read or write the ledger. Polling for jobs goes on whatever happens."""
    stats = redis.info("commandstats")
    return sum(
        stats.get(f"cmdstat_{name}", {"calls": 0})["calls"] for name in ("hget", "hset", "hincrby", "hscan")
    )


def measure(stack, size):
    redis, login = stack.store.redis, stack.services.admin_login()
    study = large_study(stack, size, labelled=True, display="blind_sample", prepare_ahead=0)
    memory = sum(redis.memory_usage(name, samples=0) for name in redis.keys(f"bp:{{{study.uid}}}:*")) / size
    cookie = f"{COOKIE}={stack.store.credentials.open_session(login[1])}"
    admin = Client(stack.port, study.uid, login, Cookie=cookie)

    def labels():
        report = json.loads(admin.request(f"/api/projects/{study.number}/report")[1])
        return report["blind"]["n"] + report["shown"]["n"] + sum(report["excluded"].values())

    def label_until_reported(one, before):
        study.submit(one, "Positive")
        while labels() == before:
            pass

    fresh = [task() for _ in range(40)]
    study.predict(*fresh)
    delay = median(
        timed(lambda one=one, n=size + n: label_until_reported(one, n)) for n, one in enumerate(fresh[:20])
    )
    before = commands(redis)
    for one in fresh[20:]:
        study.submit(one, "Positive")
    time.sleep(1)
    work = (commands(redis) - before) / 20
    page = median(admin.request(f"/projects/{study.number}")[0] for _ in range(20))
    command = timed(lambda: stack.cli("report", study.number, LABEL_STUDIO_URL=""))
    row(
        f"{size:,}",
        ms(delay),
        f"{work:.0f}",
        ms(page),
        f"{command:.2f} s",
        f"{memory - len(RATIONALE):,.0f} B",
    )
    stack.store.studies.discard(study.uid)


def run(folder, options):
    header(
        "Labels",
        "Webhook to updated report",
        "Hash commands per event",
        "First screen",
        "`report`",
        "Redis per task, beside the rationale",
    )
    with ModelServer() as model, Stack(folder, model.variables | no_label_studio()) as stack:
        for size in options.sizes:
            measure(stack, size)
