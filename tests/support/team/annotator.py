"""A simulated annotator, who sends what Label Studio's editor would."""

import random

from tests.support import choices, eventually
from tests.support.team.corpus import another, answer_in
from tests.support.team.record import NOTE_SERVED, Given, note_of, text_of
from tests.support.team.site import PATIENCE, body_of, key_of

HABITS = {"stream": 12, "quick_view": 3, "update": 2, "linger": 1, "skip": 1, "take_back": 1}


class SimulatedAnnotator:
    def __init__(self, site, record, name, seed):
        self.site, self.record, self.name = site, record, name
        self.rng = random.Random(f"{seed} {name}")
        self.api = site.server.second_person()
        self.id = site.call("GET", "/api/current-user/whoami", api=self.api)["id"]
        self.on_screen = None

    def work(self, habit):
        task, self.on_screen = self.on_screen, None
        if task and (now := self.record.tasks.get(key_of(task))):
            # Label Studio refuses a parent that was deleted while the task stood open.
            has_parent = {*map(key_of, task["predictions"])} <= {*map(key_of, now["predictions"])}
            self._submit(task, self._choose(task), has_parent)
        getattr(self, habit)()

    def stream(self):
        if task := self._next():
            self._submit(task, self._choose(task))

    def quick_view(self):
        """Any task that this person has not labelled, even one that needs no more labels."""
        done = {given.task for given in self._own()}
        if others := [key for key in self.record.tasks if key not in done]:
            task = self.site.call("GET", f"/api/tasks/{self.rng.choice(others)[0]}/", api=self.api)
            self._see(task, "quick view")
            self._submit(task, self._choose(task))

    def linger(self):
        """The label comes only after whatever the others do next."""
        self.on_screen = self._next()

    def skip(self):
        if task := self._next():
            self._submit(task, None)

    def take_back(self):
        """Submit, Back, Skip."""
        if (task := self._next()) and (given := self._submit(task, self._choose(task))).heard:
            given.taken_back, given.clean = True, False
            # For a moment the text may have had all its labels.
            if self.record.mode == "after_label":
                self.record.completed.add(given.text)
                self.record.disclosable |= {given.text} & self.record.disputed
            self.record.say(f"{self.name} goes back and skips {given.text}")
            self._patch(given, was_cancelled=True)

    def update(self):
        """With a note on the task, to the model's label."""
        if not (own := [x for x in self._own() if x.heard and not (x.skipped or x.gone or x.moved)]):
            return
        noted = [given for given in own if note_of(self.record.tasks[given.task])]
        given = self.rng.choice(noted or own)
        model = self.record.corpus.answer(given.text, given.edition)
        choice = model if noted else another(self.rng, given.choice)
        self.record.chose(given.text, choice)
        self.record.say(f"{self.name} updates label {given.key[0]} on {given.text} to {choice}")
        self._patch(given, result=choices(choice))

    def _own(self):
        return [given for given in list(self.record.labels.values()) if given.person == self.name]

    def _patch(self, given, **body):
        self.site.call("PATCH", f"/api/annotations/{given.key[0]}/", body, self.api)

    def _next(self):
        if task := self.site.call("GET", f"{self.site.path}next/", api=self.api, missing_ok=True):
            self._see(task, "the stream")
            # `disconnect` takes away the tag that shows a note.
            if note_of(task) and self.record.connected:
                self.record.fault(NOTE_SERVED, text_of(task), f"to {self.name}")
        return task

    def _see(self, task, way):
        self.record.say(f"{self.name} opens task {task['id']} ({text_of(task)}) in {way}")
        self.record.see(task)

    def _choose(self, task):
        if task["predictions"] and self.rng.random() < 0.7:
            return answer_in(task["predictions"][0])[0]
        truth = self.record.corpus.truth(text_of(task))
        return truth if self.rng.random() < 0.8 else another(self.rng, truth)

    def _form(self, task, choice, has_parent):
        body = {"result": choices(choice) if choice else [], "was_cancelled": not choice, "lead_time": 2.0}
        if not task["predictions"]:
            return body
        prediction = task["predictions"][0]
        suggested = answer_in(prediction)[0]
        origin = "prediction" if choice in (suggested, None) else "prediction-changed"
        if choice and self.rng.random() < 0.3:
            # Unticking and ticking again leaves no trace in the result.
            origin = "manual"
        body["result"] = choices(choice or suggested, origin=origin)
        return body | {"parent_prediction": prediction["id"] if has_parent else None}

    def _submit(self, task, choice, has_parent=True):
        record, text, body = self.record, text_of(task), self._form(task, choice, has_parent)
        exposed, clean = record.standing(text, self.name)
        if choice:
            record.chose(text, choice)
        made, announced = eventually(lambda: self._post(task, body), PATIENCE)
        given = Given(
            key_of(made),
            key_of(task),
            text,
            self.name,
            choice,
            record.edition,
            # Without its parent, nothing tells which of several versions' suggestions a label saw.
            suggested=task["predictions"][0]["model_version"] if made["parent_prediction"] else None,
            exposed=exposed,
            clean=clean and choice is not None,
            heard=announced and record.connected,
        )
        record.add(given)
        record.say(f"{self.name} gives label {made['id']} on task {task['id']} ({text}): {choice or 'skip'}")
        return given

    def _post(self, task, body):
        """A request that meets a locked database may have stored the label, and then sends no webhook."""
        path = f"/api/tasks/{task['id']}/annotations/"
        response = self.site.send("POST", path, body, self.api)
        if response.status_code == 400 and "parent_prediction" in response.text:
            # The suggestion was withdrawn while the task stood open.
            return self._post(task, body | {"parent_prediction": None})
        if not response.is_server_error:
            return body_of(response), True
        self.record.say(f"{self.name} gets HTTP {response.status_code} on submitting {text_of(task)}")
        stored = (label for label in self.site.call("GET", path) if label["completed_by"] == self.id)
        return next(((label, False) for label in stored if key_of(label) not in self.record.labels), None)
