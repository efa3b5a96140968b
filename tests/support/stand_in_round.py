"""A study on the stand-in Label Studio, whose model and simulated annotators follow a table of rows."""

import json

from tests.support import eventually
from tests.support.model_server import completion, text_of
from tests.support.wire import annotation


def answer_as_in(model, rows):
    """`rows` is by text, and may grow."""

    def reply(request):
        row = rows[text_of(request)]
        return completion({"label": row.model, "rationale": "", "confidence": row.confidence})

    model.behaviour = reply


class Study:
    def __init__(self, studio, stack, model, rows, **settings):
        self.studio, self.stack, self.services, self.rows = studio, stack, stack.services, {}
        answer_as_in(model, self.rows)
        self.ids = self.add(rows)
        self.uid = self.services.connect(1, stack.url, {"prepare_ahead": 0, **settings}).study.uid

    def add(self, rows):
        self.rows |= {row.text: row for row in rows}
        return [task["id"] for task in self.studio.add([row.text for row in rows])]

    def row(self, number):
        return self.rows[self.studio.tasks[number]["data"]["text"]]

    def label(self, numbers, **fields):
        for number in numbers:
            task = self.studio.tasks[number]
            self.studio.store(task, "annotations", annotation(task, self.row(number).human, **fields))

    def status(self):
        self.services.bring_up_to_date(self.uid)
        return self.services.live_report(self.uid).handoff

    def certify(self, partial=True):
        self.services.reconcile(self.uid)
        self.services.open_round(self.uid, self.services.plan_round(self.uid, partial))

    def work(self, among=None):
        """Labels the queue, or its part that is `among` some tasks, for as long as the round collects."""

        def wave():
            status = self.status()
            self.label(n for n in status.queue if status.collecting and (among is None or n in among))
            return not status.collecting and status

        return eventually(wave, 300)

    def unlabelled(self):
        return [number for number, task in self.studio.tasks.items() if not task["annotations"]]

    def by_machine(self):
        return [
            n
            for n, t in self.studio.tasks.items()
            if any(x.get("parent_prediction") for x in t["annotations"])
        ]

    def certificate(self, *words, **options):
        return json.loads(self.stack.cli("certificate", *words, "--format", "json", **options))
