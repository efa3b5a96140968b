"""What a simulated admin does to a project, in Label Studio and through our admin API."""

from datetime import datetime
from functools import partial
from typing import NamedTuple

import httpx

from backend.clock import micros, now
from backend.store.backup import restore_backup, write_backup
from tests.support import eventually
from tests.support.team.corpus import edition_of, instructions
from tests.support.team.record import note_of, text_of
from tests.support.team.site import PATIENCE, body_of, persist

_TEXT = '<Text name="text" value="$text"/>'
_LAST_CHOICE = '<Choice value="Neutral"/>'
# Label Studio's clock is known to the backend only to within a few seconds.
_CLOCK_DOUBT = 5_000_000


class Backup(NamedTuple):
    at: int
    tasks: set
    known: set
    labels: set
    counted: set


class SimulatedAdmin:
    def __init__(self, site, record, rng):
        self.site, self.record, self.rng, self.corpus = site, record, rng, record.corpus
        self.overlap, self.saved = 1, None
        self.file = site.stack.folder / "backup.gz"

    def say(self, line):
        self.record.say(f"admin {line}")

    def _some(self, count, wanted=lambda _: True):
        """Tasks that are `wanted`, or any if there is none."""
        tasks = list(self.record.tasks.values())
        tasks = [task for task in tasks if wanted(task)] or tasks
        return self.rng.sample(tasks, min(count, len(tasks)))

    def _act(self, name, tasks):
        self.say(f"runs {name} on {', '.join(f'{task["id"]} ({text_of(task)})' for task in tasks)}")
        self.site.act(name, tasks)

    def _import(self, texts):
        rows = [self.corpus.data(text, self.rng.choice(["shop", "shop", "mail"])) for text in texts]
        self.rng.shuffle(rows)
        self.say(f"imports {', '.join(f'{row["text"]} ({row["source"]})' for row in rows)}")
        self.site.call("POST", f"{self.site.path}import", rows)

    def import_fresh(self, count=4):
        texts = self.corpus.fresh(count)
        self._import(texts + texts[: count // 2])

    def import_twins(self):
        self._import([text_of(task) for task in self._some(2, note_of)[:1] + self._some(2)])

    def delete_tasks(self):
        self._act("delete_tasks", self._some(2, lambda task: task["annotations"]) + self._some(1))

    def reimport(self):
        """Deletes every copy of some texts, and imports them again with others that were deleted before."""
        texts = {text_of(task) for task in self._some(2, lambda task: self.record.reached[text_of(task)])}
        live = {text_of(task) for task in self.record.tasks.values()}
        earlier = sorted(set(self.record.texts.values()) - live)
        self._act("delete_tasks", [task for task in self.record.tasks.values() if text_of(task) in texts])
        self._import([*sorted(texts), *self.rng.sample(earlier, min(2, len(earlier)))])

    def remove_duplicates(self):
        self.say("runs remove_duplicates")
        self.site.act("remove_duplicates", self.record.tasks.values())

    def retrieve_predictions(self):
        self._act("retrieve_tasks_predictions", self._some(4, self.record.lacks_labels))

    def delete_predictions(self):
        self._act("delete_tasks_predictions", self._some(8, lambda task: task["predictions"]))

    def send_test_request(self):
        (backend,) = self.site.call("GET", "/api/ml/", project=self.site.id)
        for _ in range(2):
            reply = self.site.call("POST", f"/api/ml/{backend['id']}/predict/test", random="true")
            self.say(f"sends a test request, for {text_of(reply['task'])}")
            if prediction := reply["response"][0]:
                self.record.suggestion(reply["task"], prediction)

    def change_overlap(self):
        self.overlap = 3 - self.overlap
        self.say(f"sets the overlap to {self.overlap}")
        self.site.call("PATCH", self.site.path, {"maximum_annotations": self.overlap})

    def change_mode(self, mode):
        self.say(f"sets display to {mode}")
        self.site.admin("PATCH", "settings", {"display": mode})
        self.record.mode = mode

    def change_prompt(self):
        self.record.edition = self.record.last_edition = self.record.last_edition + 1
        self.say(f"changes the prompt to edition {self.record.edition}")
        self.site.admin("PATCH", "settings", {"instructions": instructions(self.record.edition)})

    def _toggle(self, tag, after):
        config = self.site.call("GET", self.site.path)["label_config"]
        self.say(f"{'removes' if tag in config else 'adds'} {tag}")
        config = config.replace(tag, "") if tag in config else config.replace(after, after + tag)
        self.site.call("PATCH", self.site.path, {"label_config": config})

    def change_config(self):
        changes = [('<Choice value="Spam"/>', _LAST_CHOICE), ("<Style>b{color:red}</Style>", _TEXT)]
        self._toggle(*self.rng.choice(changes))

    def change_shown_fields(self):
        self._toggle('<Text name="title" value="$title"/>', _TEXT)

    def delete_label(self):
        """A disagreement if there is one, since deleting those would flatter the model."""
        noted = any(map(note_of, self.record.tasks.values()))
        for task in self._some(2, note_of if noted else lambda task: task["annotations"]):
            if not task["annotations"]:
                continue
            if self.rng.random() < 0.3:
                self._act("delete_tasks_annotations", [task])
                continue
            label = self.rng.choice(task["annotations"])
            self.say(f"deletes label {label['id']} on {text_of(task)}")
            self.site.call("DELETE", f"/api/annotations/{label['id']}/", missing_ok=True)

    def delete_user(self, annotator):
        self.say(f"deletes the account of {annotator.name}")
        self.site.call("DELETE", f"/api/users/{annotator.id}/", missing_ok=True)

    def list_disagreements(self):
        self.say("lists the disagreements")
        self.record.disclosure(self.site.admin("GET", "disagreements").text, "the disagreements list")
        self.record.disclosable |= self.record.complete() & self.record.disputed

    def export(self):
        kind = self.rng.choice(["json", "csv"])
        self.say(f"exports {kind}")
        self.record.disclosure(self.site.admin("GET", "export", format=kind).text, "an export")
        self.record.disclosable |= self.record.complete()

    def _operate(self, name, body):
        """With too few labels, it is refused or fails."""
        if self.site.project.admin("POST", name, body).is_success:
            eventually(lambda: not self.site.admin("GET", "activity").json()["running"], PATIENCE)
            ended = self.site.admin("GET", "activity").json()
            self.say(f"is told: {ended['text']}")
            assert "unexpected" not in ended["text"]
            return not ended["failed"]
        self.say("is refused")
        return False

    def compare(self):
        edition = self.record.last_edition = self.record.last_edition + 1
        self.say(f"compares edition {edition}")
        if self._operate("compare", {"instructions": {"next": instructions(edition)}}):
            self.record.disclosure(self.site.admin("GET", "comparison").text, "a comparison")
            if self.rng.random() < 0.5 and self._operate("adopt", {"candidate": "next"}):
                self.say(f"adopts edition {edition}")
                self.record.edition = edition

    def list_confusions(self):
        self.say("lists the confusions")
        self.record.disclosure(self.site.admin("GET", "confusions").text, "the confusions")
        self.record.disclosable |= self.record.complete()

    def improve(self):
        self.say("searches for a better prompt")
        if self._operate("improve", {"calls": 200}):
            self.record.disclosure(self.site.admin("GET", "comparison").text, "a search")
        self.record.disclosable |= self.record.complete()
        self.record.doubted |= self.record.complete()

    def take_answers(self):
        """Compares a file's answers, which are those of an edition that no model is given."""
        self.say("compares a file of answers")
        texts = sorted({text_of(task) for task in self.record.tasks.values()})
        table = "\n".join(["text,label", *(f"{text},{self.corpus.answer(text, -1)}" for text in texts)])
        url = f"{self.site.stack.url}/api/projects/{self.site.id}/answers"
        send = partial(
            httpx.post, url, content=table, auth=self.site.stack.services.admin_login(), timeout=PATIENCE
        )
        self._operate("compare", {"answers": [body_of(persist(send, lambda reply: reply.is_success))["id"]]})

    def export_final(self):
        self.say("exports the final table")
        self.record.disclosure(self.site.admin("GET", "final", format="jsonl").text, "the final table")

    def connect(self, **settings):
        self.say("connects")
        self.site.admin("POST", "connect", {"url": self.site.stack.url, "settings": settings})
        self.record.connected = True

    def disconnect(self):
        self.say("disconnects")
        self.site.admin("POST", "disconnect")
        self.record.connected = False

    def back_up(self):
        record, store = self.record, self.site.stack.store
        self.say("takes a backup")
        eventually(lambda: not store.events.waiting(), PATIENCE)
        heard = {key for key, given in record.labels.items() if given.heard or given.counted}
        counted = {key for key, given in record.labels.items() if given.counted}
        self.saved = Backup(now(), set(record.tasks), set(record.texts), heard, counted)
        with self.file.open("wb") as file:
            write_backup(store, self.site.project.uid, file)

    def restore(self):
        """`delete --yes`, `restore` and `doctor --fix`. The settings go back to the backup's too."""
        store, uid = self.site.stack.store, self.site.project.uid
        self.say("restores the backup")
        eventually(lambda: not store.events.waiting(), PATIENCE)
        store.remains.keep(uid)
        store.studies.discard(uid)
        restore_backup(store, self.file)
        self.site.admin("POST", "doctor")
        settings = self.site.admin("GET", "settings").json()
        self.record.mode, self.record.edition = settings["display"], edition_of(settings["instructions"])
        self.say(f"finds display {self.record.mode} and edition {self.record.edition}")
        self.check()
        self.corpus.paid.clear()
        self._allow_for_restore()

    def _allow_for_restore(self):
        record, saved = self.record, self.saved
        for given in record.labels.values():
            record.doubted.add(given.text)
            if given.key not in saved.counted:
                given.clean, given.may_fall = False, True
            if given.key not in saved.labels:
                given.heard, given.may_vanish = False, given.may_vanish or given.gone
        new = record.texts.keys() - saved.known
        record.repinned |= {record.texts[key] for key in new} - {record.texts[key] for key in saved.known}
        record.doubted |= {record.texts[key] for key in new | (saved.tasks - record.tasks.keys())}
        for task in record.tasks.values():
            if micros(datetime.fromisoformat(task["updated_at"])) > saved.at - _CLOCK_DOUBT:
                record.doubted.add(text_of(task))

    def check(self):
        """Saving the mode as it stands makes the server, sabotage and all, check against Label Studio."""
        self.site.admin("PATCH", "settings", {"display": self.record.mode})
