"""Work whose claim runs out while Redis is away."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from msgspec.structs import replace

from backend.answering.pool import Urgency
from backend.label_studio.payloads import TaskPayload
from backend.local.processes import Process
from backend.store.claims import ClaimLost
from backend.tuning import USUAL
from backend.write_guard import before_write
from tests.support import eventually
from tests.support.blind_queue import label_a_wave
from tests.support.stack import BIN, Stack
from tests.support.stand_in_studio import StandInStudio
from tests.support.wire import WireStudy, annotation, task

LIFETIME = 3


class Studio(StandInStudio):
    """Keeps the reply to an import back until `go_on` is set."""

    def __init__(self):
        self.importing, self.go_on, self.calls = threading.Event(), threading.Event(), []
        super().__init__(0)

    def _answer(self, request):
        self.calls.append((request.method, request.path))
        response = super()._answer(request)
        if request.path.endswith("/import/predictions"):
            self.importing.set()
            self.go_on.wait(100)
        return response


@pytest.fixture
def studio():
    with Studio() as studio:
        yield studio


@pytest.fixture
def stack(tmp_path, studio, model):
    with Stack(tmp_path, studio.variables | model.variables, serve=False, claim=LIFETIME) as stack:
        yield stack


def stall(stack, seconds):
    stack.redis.send(signal.SIGSTOP)
    time.sleep(seconds)
    stack.redis.send(signal.SIGCONT)


def test_handoff_that_lost_its_claim_writes_no_label_and_resumes_when_run_again(tmp_path, studio, model):
    def agree(task):
        studio.store(task, "annotations", annotation(task, "Positive"))

    def machine_labels():
        return [sum(not made["updated_by"] for made in t["annotations"]) for t in studio.tasks.values()]

    with Stack(tmp_path, studio.variables | model.variables) as stack:
        services, _ = stack.services, studio.add(400)
        uid = services.connect(1, stack.url, {}).study.uid
        services.open_round(uid, services.plan_round(uid, False))
        eventually(lambda: label_a_wave(studio, services, uid, agree))

        command = [BIN / "blind-policy", "handoff", "1"]
        with Process("The handoff", command, tmp_path / "handoff.log", stack.variables) as loser:
            loser.wait_until(studio.importing.is_set, 100)
            stall(stack, USUAL.claim + 1)
            with stack.store.claims.hold(f"handoff:{uid}"):
                studio.go_on.set()
                eventually(lambda: "Stopped before writing" in loser.log.read_text())
        assert not any(machine_labels())

        said = stack.cli("handoff", 1)
        assert max(machine_labels()) == 1 and f"Wrote {sum(machine_labels())} " in said


def test_loser_is_stopped_during_the_outage_and_after_it(stack):
    rival = stack.other_services(claim=LIFETIME).store.claims

    def take_over():
        with rival.hold("handoff"):
            before_write()

    with stack.store.claims.hold("handoff"):
        before_write()
        stack.redis.stop(signal.SIGKILL)
        time.sleep(LIFETIME)
        with pytest.raises(ClaimLost):
            before_write()
        stack.start_redis()
        with ThreadPoolExecutor() as other_thread:
            other_thread.submit(take_over).result()
        with stack.store.claims.hold("inner"), pytest.raises(ClaimLost):
            before_write()
    before_write()


def test_loser_can_read_but_changes_nothing(stack, studio):
    store, label_studio, (shown,) = stack.store, stack.services.label_studio, studio.add(1)
    s = WireStudy(stack.services, stack.url, [task()])
    before = store.studies.get(s.uid), s.records()
    writes = [
        lambda: label_studio.stamp(shown["id"]),
        lambda: store.studies.update(s.uid, lambda study: replace(study, title="Another")),
        lambda: store.studies.discard(s.uid),
        lambda: store.tasks.update(
            s.uid, [t.key for t in s.records().values()], lambda _, task: setattr(task, "reserved", True)
        ),
    ]
    with store.claims.hold("handoff"):
        stall(stack, LIFETIME + 1)
        studio.calls.clear()
        for write in writes:
            with pytest.raises(ClaimLost):
                write()
        label_studio.project(1)
    assert studio.calls == [("GET", "/api/projects/1/")]
    assert (store.studies.get(s.uid), s.records()) == before


def test_paid_answer_is_kept_though_its_claim_was_lost(stack, model):
    s = WireStudy(stack.services, stack.url, [task()])
    study, payload = stack.store.studies.get(s.uid), msgspec.convert(s.tasks[0], TaskPayload)
    model.released.clear()
    answers = stack.services.answers
    call = answers.request(study, study.version, s.records()[payload.id], payload, Urgency.ANNOTATOR)
    eventually(lambda: model.requests)
    stall(stack, LIFETIME + 1)
    model.released.set()
    call.result()
    assert study.version in s.records()[payload.id].answers and len(model.requests) == 1


def test_long_work_keeps_its_claim_and_checking_costs_no_request(stack):
    def requests():
        return stack.store.redis.info("stats")["total_commands_processed"]

    with stack.store.claims.hold("handoff"):
        time.sleep(LIFETIME + 1)
        before = requests()
        for _ in range(10_000):
            before_write()
        assert requests() - before < 50
