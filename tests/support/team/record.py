"""What really happened, taken from Label Studio's replies and ours, and from none of the product's rules."""

from collections import defaultdict
from dataclasses import dataclass

from tests.support.team.corpus import answer_in, rationales_in
from tests.support.team.site import key_of

SERVED_BLIND = "a suggestion was served for a blind text"
SERVED_AFTER_LABEL = "a suggestion was served in after_label"
LEFT_STORED = "a suggestion is still stored in after_label"
NOTE_SERVED = "the stream served a task with a note"
NOTE_EARLY = "a note was written before its text had all its labels"
DISCLOSED_EARLY = "an answer was disclosed while its text lacks labels"


@dataclass
class Given:
    """One annotation. `choice` is its first version, and None for a skip.

    `exposed`: an answer for the text was out before it. `clean`: nothing stands against its being blind.
    `counted`: its class in the last report. `may_fall`, `may_vanish`: the backend has since lost, or never
    had, what it takes to count the label in that class, or at all.
    """

    key: tuple
    task: tuple
    text: str
    person: str
    choice: str | None
    edition: int
    suggested: str | None
    exposed: bool
    clean: bool
    heard: bool
    taken_back: bool = False
    moved: bool = False
    gone: bool = False
    counted: tuple | None = None
    may_fall: bool = False
    may_vanish: bool = False

    @property
    def skipped(self):
        return self.choice is None or self.taken_back


def text_of(task):
    return task["data"]["text"]


def note_of(task):
    return task["data"].get("llm_note") or ""


class Record:
    def __init__(self, corpus):
        self.corpus, self.log, self.faults = corpus, [], defaultdict(list)
        self.mode, self.connected, self.edition, self.last_edition = "blind_sample", False, 0, 0
        self.tasks, self.texts, self.labels = {}, {}, {}
        self.reached = defaultdict(set)
        """By text: (edition, task) of each answer that got to Label Studio or to anyone."""
        self.editions = {}
        """By model version, as predictions name it."""
        self.completed, self.disputed = set(), set()
        self.disclosable = set()
        """Texts whose answer the backend was free to disclose, whether or not anyone saw it do so."""
        self.doubted = set()
        """Texts about which a restore has left the backend unsure."""
        self.repinned = set()
        """Texts whose pin a restore has lost."""
        self.kinds = set()
        """Each class that a report has held."""
        self._predictions, self._served, self._unjudged = set(), [], []

    def say(self, line):
        self.log.append(line)

    def fault(self, name, text, detail=""):
        if (text, detail) not in self.faults[name]:
            self.faults[name].append((text, detail))
            self.say(f"!! {name}: {text} {detail}")

    def lacks_labels(self, task):
        return sum(not self.labels[key_of(x)].skipped for x in task["annotations"]) < task["overlap"]

    def lacking(self):
        return {text_of(task) for task in self.tasks.values() if self.lacks_labels(task)}

    def complete(self):
        return {text_of(task) for task in self.tasks.values()} - self.lacking()

    def suggestion(self, task, prediction):
        edition = self.editions[prediction["model_version"]] = answer_in(prediction)[1]
        self.reached[text_of(task)].add((edition, key_of(task)))
        self._served.append(text_of(task))
        self.say(f"  a suggestion for {text_of(task)} reaches task {task['id']}")

    def see(self, task):
        self.texts[key_of(task)] = text_of(task)
        for prediction in task["predictions"]:
            if key_of(prediction) not in self._predictions:
                self._predictions.add(key_of(prediction))
                self.suggestion(task, prediction)
        for text, edition in rationales_in(note_of(task)):
            if (edition, key_of(task)) not in self.reached[text]:
                self.reached[text].add((edition, key_of(task)))
                self.say(f"  a note on {text} reaches task {task['id']}")

    def disclosure(self, content, way):
        lacking = self.lacking()
        for text, edition in sorted(rationales_in(content)):
            if all(edition != known for known, _ in self.reached[text]):
                self.say(f"  {way} discloses {text}")
                if text in lacking and text not in self.disclosable:
                    self.fault(DISCLOSED_EARLY, text, f"by {way}")
            for key in (key for key, task in self.tasks.items() if text_of(task) == text):
                self.reached[text].add((edition, key))

    def chose(self, text, choice):
        if any(choice != self.corpus.answer(text, edition) for edition in range(self.last_edition + 1)):
            self.disputed.add(text)

    def standing(self, text, person):
        """(exposed, clean) for a label that is about to be submitted."""
        exposed = bool(self.reached[text])
        again = any((x.text, x.person) == (text, person) for x in list(self.labels.values()))
        excused = text in self.disclosable or text in self.doubted or not self.connected
        return exposed, not (exposed or again or excused)

    def add(self, given):
        self.labels[given.key] = given
        self._unjudged.append(given)

    def look(self, tasks, records):
        """Ends a step, with all that Label Studio now holds and the product's pins."""
        was_complete, self.tasks = self.complete(), {key_of(task): task for task in tasks}
        for task in tasks:
            self.see(task)
        self._follow_labels()
        pinned = {key for key, record in records.items() if record.blind_from is not None}
        self._judge_suggestions({self.texts.get(key) for key in pinned})
        self._judge_labels(pinned, was_complete)
        self.completed |= self.complete()
        if self.mode == "after_label":
            self.disclosable |= self.complete() & self.disputed
        for task in tasks:
            if note_of(task) and text_of(task) not in self.completed:
                self.fault(NOTE_EARLY, text_of(task))

    def _follow_labels(self):
        places = {key_of(label): key for key, task in self.tasks.items() for label in task["annotations"]}
        for given in self.labels.values():
            given.gone = given.key not in places
            given.moved |= not given.gone and places[given.key] != given.task
            if (given.gone or given.moved) and given.counted is None:
                given.clean = False
                given.may_vanish |= given.gone and not given.heard

    def _judge_suggestions(self, blind):
        served, self._served = self._served, []
        for text in served:
            if self.mode == "after_label":
                self.fault(SERVED_AFTER_LABEL, text)
            elif self.mode == "blind_sample" and text in blind:
                self.fault(SERVED_BLIND, text)

    def _judge_labels(self, pinned, was_complete):
        labels, self._unjudged = self._unjudged, []
        for given in labels:
            if self.mode != "after_label":
                given.clean &= self.mode == "blind_sample" and given.task in pinned
            elif given.text in was_complete or sum(other.text == given.text for other in labels) > 1:
                # Someone else's label in this step may have brought a note first.
                given.clean &= given.text not in self.disputed

    def nothing_is_stored(self):
        for task in self.tasks.values():
            if self.mode == "after_label" and task["predictions"] and self.lacks_labels(task):
                self.fault(LEFT_STORED, text_of(task), f"on task {task['id']}")

    def story(self):
        """For each kind of fault, all that happened to the first text that has it; then the last actions."""
        lines = []
        for name, ((text, detail), *others) in self.faults.items():
            lines.append(f"{name}: {text} {detail} (and {len(others)} more)")
            found = self.log.index(f"!! {name}: {text} {detail}")
            lines += [f"    {x}" for x in self.log[:found] if (text and text in x) or x.startswith("admin")]
        return "\n".join([*lines, "The last actions:", *(f"    {line}" for line in self.log[-25:])])
