import random
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
from msgspec.structs import replace

from backend.local.processes import free_port
from backend.local.servers import start_backend
from backend.store.migrations import FORMAT
from backend.sync.changes import change_study
from tests.support import eventually
from tests.support.wire import WireStudy, task


def withheld(s, tasks, **options):
    return {one["id"] for one, slot in zip(tasks, s.predict(*tasks, **options), strict=True) if slot == []}


def test_blind_set_is_identical_after_kill_9_of_backend_and_redis(own_stack, model):
    s = WireStudy(own_stack.services, own_stack.url, [task() for _ in range(60)])
    tasks = s.tasks + [task() for _ in range(60)]
    before = withheld(s, tasks)
    eventually(lambda: all(record.answers for record in s.records().values()))
    own_stack.kill()
    own_stack.redis.stop(signal.SIGKILL)
    own_stack.start_redis()
    own_stack.start_backend()
    assert 20 <= len(before) < 60
    assert withheld(s, tasks) == before
    assert len(model.requests) == 120


def test_two_servers_that_race_for_new_tasks_pin_the_same_set_and_pay_once(stack, model):
    port = free_port()
    with start_backend(stack.folder / "second.log", port, stack.variables), ThreadPoolExecutor() as pool:
        second = httpx.Client(
            base_url=f"http://127.0.0.1:{port}", auth=stack.services.ml_login(), timeout=100
        )
        for count, rate in [(40, 0.2), (300, 0.2), (600, 0.01)]:
            model.reset()
            s = WireStudy(stack.services, stack.url, blind_rate=rate)
            tasks = [task() for _ in range(count)]
            shuffled = random.Random(count).sample(tasks, count)
            races = [pool.submit(withheld, s, tasks), pool.submit(withheld, s, shuffled, http=second)]
            assert races[0].result() == races[1].result() == s.blind_ids()
            assert len(s.blind_ids()) == 20 or rate * count > 20
            eventually(lambda s=s: all(record.answers for record in s.records().values()))
            assert len(model.requests) == count


def test_acknowledged_webhook_survives_until_a_worker_runs(own_stack):
    own_stack.kill()
    s = WireStudy(own_stack.services, own_stack.url, [task()])
    with start_backend(own_stack.folder / "web.log", own_stack.port, own_stack.variables, "--no-worker"):
        s.submit(s.tasks[0], was_cancelled=True)
    # A worker that takes the event and dies.
    eventually(own_stack.store.events.take)
    own_stack.start_backend()
    assert s.report()["excluded"] == {"skipped": 1}


def test_unreachable_or_emptied_redis_withholds_everything_and_says_so(own_stack):
    s = WireStudy(own_stack.services, own_stack.url, [task(), task()], display="before_label")
    assert all(s.predict(*s.tasks))

    own_stack.redis.stop()
    assert s.predict(*s.tasks) == [[], []]
    assert s.http.get("/health").status_code == 200
    assert s.setup().reason_phrase == "Redis is unreachable, so every suggestion is withheld."

    own_stack.start_redis()
    eventually(lambda: all(s.predict(*s.tasks)))
    redis = own_stack.store.redis
    redis.delete(f"bp:{{{s.uid}}}:tasks")
    assert s.predict(*s.tasks) == [[], []]
    redis.delete(f"bp:{{{s.uid}}}:study")
    assert s.predict(*s.tasks) == [[], []]
    assert "holds no study of project" in s.setup().reason_phrase
    assert not redis.exists(f"bp:{{{s.uid}}}:study", f"bp:{{{s.uid}}}:tasks")
    log = own_stack.backend.log.read_text()
    assert "Redis has lost task records" in log and "Traceback" not in log and "redis-password" not in log


def test_study_in_a_newer_format_is_refused(study, stack):
    s = study([task()], display="before_label")
    stack.store.redis.hset(f"bp:{{{s.uid}}}:study", "format", FORMAT + 1)
    assert s.predict(*s.tasks) == [[]]
    assert f"stored in format {FORMAT + 1}" in stack.cli("set", s.number, ok=False)


def test_servers_never_mistake_a_new_study_for_the_one_they_remember(study, stack):
    s = study([task()], display="before_label")
    assert all(all(s.predict(*s.tasks)) for _ in range(3))
    old = stack.store.studies.get(s.uid)
    stack.store.studies.discard(s.uid)
    stack.store.studies.create(replace(old, periods=()))
    for settings in ({"display": "after_label"}, {"blind_rate": 0.3}):
        change_study(stack.store, s.uid, settings, connected=True)
    assert s.predict(*s.tasks) == [[]]


def test_password_that_is_generated_anew_after_a_flush_is_taken_at_once(own_stack):
    with httpx.Client(base_url=own_stack.url) as connection:
        for _ in range(3):
            own_stack.store.redis.flushall()
            login = own_stack.services.ml_login(fresh=True)
            assert connection.post("/setup", json={}, auth=login).status_code == 400
