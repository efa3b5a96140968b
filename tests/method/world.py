"""A study and its tasks, built by hand on a clock that only ticks forward."""

import itertools

from msgspec.structs import replace

from backend.label_studio.label_config import read_config
from blind_policy.cells import Cells
from blind_policy.certification.rounds import after_change
from blind_policy.classification import classify
from blind_policy.exposure import expose_suggestion
from blind_policy.form import Region
from blind_policy.ledger import Answer, Label, Prediction, Revision, Sighting, Task, merge
from blind_policy.report import build_report
from blind_policy.reveals import expose_note, note_opened
from blind_policy.settings import Settings
from blind_policy.study import ModelVersion, Source, Study
from blind_policy.tally import count_tasks
from tests.support import CONFIG


def result(*choices, origin="manual", control="label"):
    return (Region(control, {"choices": list(choices)}, origin),) if choices else ()


class World:
    def __init__(self, salt="salt", config=CONFIG, **settings):
        self.tick = itertools.count(1000, 1000).__next__
        self.form = read_config(config).form
        self.tasks = []
        self.study = Study("1.1", salt, "Test", config, "", 1, Settings())
        self.prompt = ""
        self.set(**settings)

    def set(self, prompt=None, connected=True, **settings):
        self.prompt = prompt or self.prompt
        study = replace(self.study, settings=self.study.settings.changed(settings))
        version = ModelVersion(Source("openai", "m"), self.prompt, self.form)
        self.study = after_change(study, self.tick(), version, connected)

    def task(self, blind=False, answer="Positive", overlap=1, chance=0.2):
        task = Task(len(self.tasks) + 1, self.tick(), overlap, 0 if blind else None, chance)
        if answer:
            task.answers[self.study.version] = Answer(result(answer, origin=""), "because", 0.9)
        self.tasks.append(task)
        return task

    def see(self, task, **fields):
        merge(self.study, task, Sighting(task.id, task.created_at, self.tick(), **fields))

    def open(self, task, arrives=True):
        answer = expose_suggestion(self.study, task)
        if answer and arrives:
            self.predict(task, self.study.version)
        return answer

    def predict(self, task, version):
        at = self.tick()
        self.see(task, predictions=[Prediction(at, at, version)])
        return at

    def label(self, task, *choices, person=1, origin="manual", made_by="person", lost=False, **revision):
        at = self.tick()
        first = Revision(at, result(*choices, origin=origin), **revision)
        label = Label(at, at, person, made_by, None if lost else first, first if lost else None, seen_at=at)
        self.see(task, labels=[label])
        return label

    def update(self, task, label, *choices, by=None):
        revision = Revision(self.tick(), result(*choices), by=by)
        self.see(task, labels=[replace(label, first=None, update=revision)])

    def reveal(self, task, opened=True):
        version = expose_note(self.study, task)
        task.has_note |= version is not None
        if opened:
            note_opened(self.study, task, self.tick() + 60_000_000)
        return version

    def classes(self, task):
        return [outcome.reason or outcome.kind for outcome in classify(self.study, task)]

    def report(self):
        return build_report(self.study, self.cells())

    def cells(self):
        return Cells(count_tasks(self.study, self.tasks).items())
