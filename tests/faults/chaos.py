"""Drives simulated annotators through two servers and two workers while everything around them breaks."""

import copy
import random
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial

import httpx

from backend.clock import iso, now
from backend.handoff.handing_over import hand_off
from backend.local.processes import Process, answers, free_port
from backend.store import UNAVAILABLE
from backend.worker import operations
from blind_policy.cells import Cells
from blind_policy.classification import classify
from blind_policy.errors import UserError
from blind_policy.tally import count_tasks
from tests.support import choices, eventually
from tests.support.blind_queue import label_a_wave
from tests.support.model_server import ModelServer, completion, first_choice
from tests.support.stack import Stack
from tests.support.stand_in_studio import StandInStudio
from tests.support.wire import annotation


def patiently(action, seconds=120):
    def attempt():
        with suppress(UserError, *UNAVAILABLE):
            return [action()]

    return eventually(attempt, seconds)[0]


class Chaos(ExitStack):
    """`sabotage` is Python that each server and worker runs first, to take a safeguard out."""

    def __init__(self, folder, seed, labels, sabotage=""):
        super().__init__()
        self.folder, self.rng, self.count, self.sabotage = folder, random.Random(seed), labels, sabotage
        self.studio, self.model = self.enter_context(StandInStudio(seed)), self.enter_context(ModelServer())
        self.stack = self.enter_context(
            Stack(folder, self.studio.variables | self.model.variables, serve=False)
        )
        self.ports, self.processes = [free_port(), free_port()], {}
        self.callback(lambda: [process.stop(signal.SIGKILL) for process in self.processes.values()])
        self.leaks, self.exposed, self.tainted, self.late, self.struck = [], set(), set(), [], Counter()

    def start(self, number):
        words = ["worker"]
        if number < 2:
            words = ["serve", "--no-worker", "--processes", "1", "--port", str(self.ports[number])]
        code = f"{self.sabotage}\nimport sys\nfrom backend.cli import main\nsys.exit(main())"
        command = [sys.executable, "-P", "-c", code, *words]
        self.processes[number] = Process(
            "The backend", command, self.folder / f"{number}.log", self.stack.variables
        )

    def await_servers(self):
        for number, port in enumerate(self.ports):
            self.processes[number].wait_until(answers(f"http://127.0.0.1:{port}/health"))

    def run(self):
        for number in range(4):
            self.start(number)
        self.await_servers()
        services = self.services = self.stack.services
        self.studio.add(self.count)
        self.uid = services.connect(1, f"http://127.0.0.1:{self.ports[0]}", {"minimum_recall": 0}).study.uid
        self.http = self.enter_context(httpx.Client(auth=services.ml_login(), timeout=30))
        self.secret = next(iter(self.studio.kept["webhooks"].values()))["headers"]
        self.pins, self.display = self.read_pins(), "blind_sample"
        services.store.redis.xadd("bp:{events}:stream", {"event": b"always fails"})
        faults = [(500, {}), (429, {}), completion("?"), completion(None, "length")]
        self.model.behaviour = lambda r: random.choice(faults) if random.random() < 0.1 else first_choice(r)

        tasks = list(self.studio.tasks.values())
        for part, display in enumerate(["blind_sample", "after_label", "before_label", "blind_sample"]):
            self.switch(display)
            for position, task in enumerate(tasks[part::4]):
                if position % (self.count // 12) == self.count // 24:
                    self.strike()
                # Tasks that are opened now and labelled in a later mode are the ones that test exposure.
                self.open(self.rng.choice(tasks))
                self.label(task)
            if part == 1:
                # With 300 tasks, a round passes in any order even if the model has given up on two of them.
                self.webhook("TASKS_CREATED", tasks=self.studio.add(self.count // 4 + 200))
                patiently(lambda: services.reconcile(self.uid))
                self.pins = patiently(self.read_pins) | self.pins
        # Without a safeguard, the round may never pass.
        if not self.sabotage:
            self.hand_off()
        self.studio.failing, self.model.behaviour = 0, first_choice
        self.await_servers()
        patiently(lambda: services.reconcile(self.uid))
        eventually(lambda: not services.store.events.waiting(), 120)
        return self

    def read_pins(self):
        return {task.id: task.blind_from is not None for task in self.stack.store.tasks.scan(self.uid)}

    def switch(self, display):
        self.studio.failing = 0
        self.await_servers()
        patiently(lambda: self.services.change_settings(self.uid, {"display": display}))
        self.display, self.studio.failing = display, 0.1

    def strike(self):
        victims = (0, 1, 2, 3, "redis")
        least = min(self.struck[victim] for victim in victims)
        victim = self.rng.choice([victim for victim in victims if self.struck[victim] == least])
        self.struck[victim] += 1
        if victim != "redis":
            self.processes[victim].stop(signal.SIGKILL)
            return self.start(victim)
        self.stack.redis.stop(signal.SIGKILL)
        for task in [task for task in self.studio.tasks.values() if not task["annotations"]][:3]:
            self.open(task)
        return self.stack.start_redis()

    def post(self, path, body, **options):
        for port in self.rng.sample(self.ports, 2):
            with suppress(httpx.HTTPError):
                return self.http.post(f"http://127.0.0.1:{port}{path}", json=body, **options).json()
        time.sleep(0.05)
        return {}

    def open(self, task, reserved=False):
        if task["predictions"]:
            return
        with self.studio.lock:
            sent = copy.deepcopy(task)
        (reply,) = self.post("/predict", {"project": self.uid, "tasks": [sent]}).get("results", [[]])
        if not reply:
            return
        if (
            reserved
            or self.display == "after_label"
            or (self.display == "blind_sample" and self.pins[task["id"]])
        ):
            self.leaks.append(task["id"])
        self.exposed.add(task["id"])
        # As with the "test request" button, an answer can be seen and never stored. A missing safeguard
        # shows only on those, so there have to be many.
        if self.rng.random() < (0.3 if self.sabotage else 0.8):
            self.studio.store(task, "predictions", reply)

    def label(self, task, reserved=False):
        self.open(task, reserved)
        if "llm_note" in task["data"]:
            self.leaks.append(task["id"])
        made = annotation(
            task,
            "Positive" if reserved or self.rng.random() < 0.8 else "Negative",
            person=self.rng.randint(1, 5),
        )
        if task["id"] in self.exposed:
            self.tainted.add(made["id"])
        made = self.studio.store(task, "annotations", made)
        self.webhook("ANNOTATION_CREATED", annotation=made, task=task)
        if not reserved and self.rng.random() < 0.1:
            with self.studio.lock:
                made |= {"result": choices("Neutral"), "updated_at": iso(now() + 30_000)}
                task["updated_at"] = iso(now())
            self.webhook("ANNOTATION_UPDATED", annotation=made, task=task)

    def webhook(self, action, **body):
        """Dropped, repeated or held back, each one time in ten."""
        with self.studio.lock:
            body = copy.deepcopy({"action": action, "project": self.studio.settings, **body})
        fate = self.rng.random()
        due = [] if fate < 0.2 else [body] * (2 if fate < 0.3 else 1)
        self.late += [body] * (fate < 0.1)
        if self.late and self.rng.random() < 0.09:
            due.append(self.late.pop(self.rng.randrange(len(self.late))))
        for one in due:
            self.post("/webhook", one, headers=self.secret)

    def hand_off(self):
        services, uid = self.services, self.uid
        self.model.behaviour = first_choice
        # As `certify` does. Otherwise a task whose label's webhook was dropped would join the round.
        patiently(lambda: services.reconcile(uid))
        patiently(lambda: (p := services.plan_round(uid, False)) and services.open_round(uid, p))
        members = (task.id for task in services.store.tasks.scan(uid) if task.rounds)
        assert not any(self.studio.tasks[number]["annotations"] for number in members)
        wave = partial(label_a_wave, self.studio, services, uid, partial(self.label, reserved=True))
        # Labels come before their answers on every machine, not only on a busy one.
        self.model.delay = 1
        eventually(lambda: patiently(wave), 180)
        self.model.delay = 0
        before = sum(len(task["predictions"]) for task in self.studio.tasks.values())
        operations.start(services.store, uid, "handoff")
        eventually(
            lambda: (
                sum(len(task["predictions"]) for task in self.studio.tasks.values()) > before
                or services.store.records.get(uid, operations.Activity).failed
            ),
            180,
        )
        for number in (2, 3):
            self.processes[number].stop(signal.SIGKILL)
            self.start(number)
        patiently(
            lambda: hand_off(services.store, services.label_studio, uid, services.plan_handoff(uid)), 180
        )

    def violations(self):
        store, tasks = self.stack.store, self.studio.tasks.values()

        def settled():
            records, (study, cells) = list(store.tasks.scan(self.uid)), store.tasks.tally(self.uid)
            return (
                (records, study, cells)
                if sorted(records, key=repr) == sorted(store.tasks.scan(self.uid), key=repr)
                else None
            )

        records, study, cells = eventually(settled, 120)
        classes = [
            (x.id, o.reason or o.kind)
            for r in records
            for x, o in zip(r.labels, classify(study, r), strict=True)
        ]
        recounted = count_tasks(study, records)
        machine = [sum(made["updated_by"] is None for made in task["annotations"]) for task in tasks]
        self.classes = Counter(kind for _, kind in classes)
        found = {
            "a withheld answer leaked": self.leaks,
            "a pin changed": self.read_pins() != self.pins,
            "an exposed label counts as blind": [
                n for n, kind in classes if n in self.tainted and kind in ("blind", "drawn")
            ],
            "a reveal was doubled": max(self.studio.notes_written.values()) > 1,
            "a machine label was doubled": max(machine) > 1
            or sum(machine) != self.classes["written_by_handoff"],
            "a label is not counted once": sorted(n for n, _ in classes)
            != sorted(a["id"] for t in tasks for a in t["annotations"]),
            "the tally differs from the ledger": vars(Cells(recounted.items())) != vars(cells),
            "the failing event was not set aside": not store.events.set_aside(),
        }
        return [name for name, happened in found.items() if happened]
