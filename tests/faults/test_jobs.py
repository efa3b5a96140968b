"""Jobs that run for longer than their lease, and operations that go wrong."""

import signal
import sys
import time
from collections import Counter

import pytest

from backend.clock import now
from backend.local.processes import Process
from backend.store.records import Activity
from backend.worker import operations
from blind_policy.study import SECOND
from tests.support import eventually
from tests.support.stack import Stack, no_label_studio
from tests.support.wire import WireStudy

# A real worker, but for the work itself.
WORKER = """
import os, signal, time
import redis
from backend.bootstrap import Services
from backend.environment import Environment
from backend.tuning import Tuning
from backend.worker import operations

services = Services(Environment(), os.environ["REDIS_URL"], tuning=Tuning(lease=2, job_retry=0.2))
store = services.store

def reveal(job):
    store.redis.rpush("runs", job.uid)
    while job.uid == "slow" and not store.redis.exists("go"):
        time.sleep(0.05)

def answer_labelled(uid, taken):
    if uid == "broken":
        raise ValueError
    store.jobs.cancel("answer", uid, [job.task for job in taken])

def surprise(*_):
    raise ValueError(os.environ["WITHHELD"])

def refused(*_):
    raise redis.ResponseError("OOM")

def operate(job):
    return operations.run(store, {"handoff": surprise, "undo": refused}, job.uid)

services.jobs |= {"reveal": (4, reveal), "operation": (3, operate)}
services.batch_jobs["answer"] = answer_labelled
services.start_worker()
signal.pause()
"""


@pytest.fixture
def stack(tmp_path, model):
    variables = model.variables | no_label_studio() | {"WITHHELD": "the model's answer"}
    with Stack(tmp_path, variables, serve=False) as stack:
        yield stack


def worker(stack):
    log = stack.folder / "worker.log"
    process = Process("The worker", [sys.executable, "-c", WORKER], log, stack.variables)
    return process.wait_until(stack.store.jobs.worker_runs)


def runs(stack):
    return Counter(uid.decode() for uid in stack.store.redis.lrange("runs", 0, -1))


def test_slow_job_takes_one_thread_and_runs_once_more_if_asked_meanwhile(stack):
    queue = stack.store.jobs
    with worker(stack):
        queue.schedule("reveal", "slow")
        eventually(lambda: runs(stack))
        time.sleep(3)
        for _ in range(5):
            queue.schedule("reveal", "slow")
            time.sleep(0.3)
        queue.schedule("reveal", "other")
        eventually(lambda: runs(stack)["other"], 10)
        assert runs(stack)["slow"] == 1
        stack.store.redis.set("go", 1)
        eventually(lambda: not queue.waiting("reveal", "slow"))
        assert runs(stack)["slow"] == 2


def test_study_whose_jobs_keep_failing_holds_no_other_up(stack):
    queue = stack.store.jobs
    for uid in ("broken", "other"):
        queue.schedule("answer", uid)
    with worker(stack):
        eventually(lambda: not queue.waiting("answer", "other"), 10)
    assert queue.waiting("answer", "broken")


def test_job_of_a_killed_worker_comes_due_again(stack):
    with worker(stack) as first:
        stack.store.jobs.schedule("reveal", "slow")
        eventually(lambda: runs(stack))
        first.stop(signal.SIGKILL)
    assert [job.uid for job in eventually(lambda: stack.store.jobs.take("reveal", 1))] == ["slow"]


def test_request_for_later_than_the_lease_is_not_lost(stack):
    queue = stack.store.jobs
    queue.schedule("doctor", "1")
    (job,) = queue.take("doctor", 1)
    queue.schedule("doctor", "1", delay=600)
    queue.finish(job)
    assert queue.pending("doctor", "1", [""]) and not queue.due()


def test_worker_that_lost_its_lease_cannot_finish_the_job_for_its_successor(stack):
    loser, successor = stack.store.jobs, stack.other_services(lambda: now() + 60 * SECOND).store.jobs
    loser.schedule("doctor", "1")
    (job,) = loser.take("doctor", 1)
    eventually(lambda: successor.take("doctor", 1))
    loser.finish(job)
    assert loser.pending("doctor", "1", [""])


@pytest.mark.parametrize(
    ("name", "reason"),
    [("handoff", "unexpected ValueError"), ("undo", "interrupted 5 times"), (None, "backup")],
)
def test_operation_that_cannot_go_on_fails_and_says_why(stack, name, reason):
    store, uid = stack.store, WireStudy(stack.services, stack.url).uid
    if name:
        operations.start(store, uid, name)
    else:
        store.records.save(uid, Activity("undo", "Removing labels.", 1, running=True))
    with worker(stack) as process:
        ended = eventually(lambda: not (last := store.records.get(uid, Activity)).running and last)
    assert ended.failed and reason in ended.text
    assert "the model's answer" not in ended.text + process.log.read_text()
    operations.start(store, uid, "certify")
