"""Deals the actions of a seed, and plays them."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.support.team.admin import SimulatedAdmin
from tests.support.team.annotator import HABITS, SimulatedAnnotator
from tests.support.team.audit import audit
from tests.support.team.corpus import Corpus, instructions
from tests.support.team.record import Record
from tests.support.team.site import Site, start_backend

ACTIONS = [
    *("import_fresh", "import_twins", "delete_tasks", "reimport", "remove_duplicates"),
    *("retrieve_predictions", "delete_predictions", "send_test_request"),
    *("change_overlap", "change_prompt", "change_config", "change_shown_fields"),
    *("delete_label", "delete_user", "list_disagreements", "export", "back_up", "restore", "reconnect"),
    *("compare", "list_confusions", "improve", "take_answers", "export_final"),
]
_WHILE_DISCONNECTED = ["import_twins", "delete_tasks", "delete_label", "remove_duplicates"]
_OPEN_TASKS = 5


def deal(rng):
    """(mode, actions) of one round, which has every action and every mode."""
    actions = rng.sample(ACTIONS, len(ACTIONS))
    first, second = sorted(map(actions.index, ("back_up", "restore")))
    actions[first], actions[second] = "back_up", "restore"
    stretches = [("blind_sample", 7), ("after_label", 8), ("before_label", 2), ("blind_sample", 7)]
    rng.shuffle(stretches)
    for mode, length in stretches:
        dealt, actions = actions[:length], actions[length:]
        # Only here can these two bring a task with a note back to the stream.
        for action in ("delete_label", "change_overlap") if mode == "after_label" else ():
            dealt.insert(rng.randint(3, len(dealt)), action)
        yield mode, dealt


class Team:
    """`sabotage` is Python that the server runs first, to take a safeguard out."""

    def __init__(self, server, stack, model, seed, sabotage=""):
        self.seed, self.rng, self.record = seed, random.Random(seed), Record(Corpus(seed))
        model.behaviour = self.record.corpus.reply
        self.site, self._names = Site(server, stack), (f"simulated-{n}" for n in itertools.count(1))
        self.admin = SimulatedAdmin(self.site, self.record, self.rng)
        with ThreadPoolExecutor() as pool:
            started = pool.submit(start_backend, stack, sabotage)
            self.annotators = [self._hire() for _ in range(3)]
            started.result()
        self._habits = []

    def _hire(self):
        return SimulatedAnnotator(self.site, self.record, next(self._names), self.seed)

    def violations(self, rounds=1, until=None):
        """The names of the checks that failed. It stops early once the check `until` has."""
        try:
            for step in self._steps(rounds):
                step()
                if until in self.record.faults:
                    break
        except Exception as error:
            error.add_note(self.story())
            raise
        return list(self.record.faults)

    def story(self):
        return f"Seed {self.seed}\n{self.record.story()}"

    def _steps(self, rounds):
        yield self._begin
        for _ in range(rounds):
            for mode, actions in deal(self.rng):
                for action in actions:
                    # A restore can bring back another mode.
                    if self.record.mode != mode:
                        yield partial(self._switch, mode)
                    yield partial(self._do, action)
                    yield self._label
                    if self.rng.random() < 0.1:
                        yield self._report
                yield self._report

    def _look(self):
        self.record.look(self.site.tasks(), self.site.records())

    def _begin(self):
        self.admin.import_fresh(10)
        self.admin.connect(blind_rate=0.5, minimum_blind_sample=2, instructions=instructions(0))
        self._look()
        for _ in range(3):
            self._together(["stream"] * 3)
        self._report()

    def _switch(self, mode):
        self.admin.change_mode(mode)
        self._look()
        self.record.nothing_is_stored()
        self._label()

    def _do(self, action):
        (getattr(self, action, None) or getattr(self.admin, action))()
        self._look()

    def delete_user(self):
        place = self.rng.randrange(len(self.annotators))
        self.admin.delete_user(self.annotators[place])
        self.annotators[place] = self._hire()

    def reconnect(self):
        self.admin.disconnect()
        self._look()
        self._label()
        self._do(self.rng.choice(_WHILE_DISCONNECTED))
        self.admin.connect()

    def _habit(self):
        """Drawn without replacement, so that a run has every one."""
        if not self._habits:
            self._habits = self.rng.sample([*HABITS], sum(HABITS.values()), counts=[*HABITS.values()])
        return self._habits.pop()

    def _label(self):
        if sum(map(self.record.lacks_labels, self.record.tasks.values())) < _OPEN_TASKS:
            self._do("import_fresh")
        if self.rng.random() < 0.3:
            self._together([self._habit() for _ in self.annotators])
            return
        for annotator in self.rng.sample(self.annotators, self.rng.randint(1, 2)):
            annotator.work(self._habit())
        self._look()

    def _together(self, habits):
        self.record.say("all three at once:")
        with ThreadPoolExecutor() as pool:
            list(pool.map(SimulatedAnnotator.work, self.annotators, habits))
        self._look()

    def _report(self):
        self.admin.say("asks for the report")
        self.admin.check()
        self._look()
        self.record.nothing_is_stored()
        audit(self.site, self.record)
