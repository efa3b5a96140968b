"""Matches a file's rows to the project's tasks. Nothing is kept until every row has been judged.

The rows wait in a temporary database, so memory does not grow with the file.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from hashlib import blake2b
from itertools import batched
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from backend.answering.choosing.candidates import of_answers
from backend.answering.choosing.comparing import ready_study
from backend.datasets.answers.cells import answer_of
from backend.datasets.answers.sheets import Choice, Prediction, Row, Sheet, json_sheet, table_sheet
from backend.datasets.reading import is_table, opened
from backend.datasets.spelling import loosely
from backend.label_studio import TITLE
from backend.label_studio.client import LabelStudio
from backend.label_studio.payloads import TaskPayload
from backend.store import Store
from backend.store.trials import Trial
from backend.suggesters.versions import answerable
from blind_policy.classification import answering_version
from blind_policy.controls.base import as_list
from blind_policy.errors import UserError
from blind_policy.form import Form
from blind_policy.ledger import Task
from blind_policy.study import Study
from blind_policy.words import hash_words

MOST_ROWS = 10_000_000
_LISTED = 10
_FAULTS = frozendict(
    unmatched="match no task",
    unknown_label="have no label that the label config allows",
    conflicting="give one task different labels",
)
_SCHEMA = """
CREATE TABLE rows (place INTEGER PRIMARY KEY, key TEXT, row BLOB, fault TEXT DEFAULT 'unmatched');
CREATE TABLE answers (question TEXT PRIMARY KEY, trial BLOB);
"""
_encode, _decode_row = msgspec.msgpack.encode, msgspec.msgpack.Decoder(Row).decode


class How(Struct, forbid_unknown_fields=True):
    """`match` is "task" or a field of the tasks' data. `model_version` chooses among predictions."""

    match: str = ""
    model_version: str = ""
    skip_bad_rows: bool = False
    dry_run: bool = False


class BadRows(Struct):
    n: int
    first: list[int]


class Taken(Struct):
    """`id` is what the setting `source_file` holds for these answers. `bad` rows are by their fault."""

    id: str
    rows: int
    tasks: int
    answered: int
    matched_by: str
    unit: str
    bad: dict[str, BadRows]

    def faults(self) -> str:
        return "; ".join(
            f"{rows.n:,} {_FAULTS[fault]} ({self.unit} "
            f"{', '.join(map(str, rows.first))}{', ...' * (rows.n > _LISTED)})"
            for fault, rows in self.bad.items()
        )

    def __str__(self) -> str:
        left_out = f" These rows are left out: {self.faults()}." if self.bad else ""
        return (
            f"{of_answers(self.id).name} has {self.rows:,} rows, which answer {self.answered:,} of the "
            f"project's {self.tasks:,} tasks, matched by {self.matched_by}.{left_out}"
        )


class _Predicted(Struct, gc=False):
    id: int
    predictions: list[Prediction] = []


def take_file(store: Store, studio: LabelStudio, uid: str, path: Path, how: How, name: str = "") -> Taken:
    """Keeps its answers for `compare` and `adopt`. No setting changes."""
    study = ready_study(store, uid)
    with _Table.made() as table:
        with opened(path, name) as file:
            if is_table(name or path, file):
                sheet = table_sheet(file, study, _form(study), how.match)
            else:
                sheet = json_sheet(file, study, how.match, how.model_version)
            table.fill(sheet.rows)
        return _take(store, studio, study, table, sheet, name or path.name, how)


def take_predictions(store: Store, studio: LabelStudio, uid: str, how: How) -> Taken:
    """Those that other sources have left in the project. Each has exposed its task, and that stays so."""
    study, choice = ready_study(store, uid), Choice(how.model_version)

    def rows() -> Iterator[tuple[int, str, Row]]:
        ours = {TITLE, *study.versions}
        for block in studio.tasks(study.project).everything(_Predicted, store.tasks.read(uid).totals.tasks):
            for task in block:
                others = [p for p in task.predictions if answering_version(p.model_version or "") not in ours]
                if row := choice.among(others):
                    yield task.id, str(task.id), row
        choice.require_one()

    with _Table.made() as table:
        table.fill((sheet := Sheet("task id", "task", lambda task: str(task.id), rows())).rows)
        return _take(store, studio, study, table, sheet, "The project's predictions", how)


def _form(study: Study) -> Form:
    return answerable(replace(study, settings=replace(study.settings, source_file="any")))


def _take(
    store: Store, studio: LabelStudio, study: Study, table: _Table, sheet: Sheet, name: str, how: How
) -> Taken:
    if not table.rows:
        raise UserError(f"{name} holds no answer.")
    form, tasks, answered = _form(study), 0, 0
    for block in studio.tasks(study.project).everything(
        TaskPayload, store.tasks.read(study.uid).totals.tasks
    ):
        tasks += len(block)
        answered += sum(table.judge(study, form, task, sheet.key_of(task)) for task in block)
    source_file = f"{table.digest % 2**48:012x} {' '.join(name.split())[:200]}"
    taken = Taken(source_file, table.rows, tasks, answered, sheet.matched_by, sheet.unit, table.bad_rows())
    if not answered or (taken.bad and not how.skip_bad_rows):
        way_out = (
            "Correct them, or skip the bad rows (--skip-bad-rows)"
            if answered
            else "Check what it is matched by (--match)"
        )
        raise UserError(
            f"Nothing was taken from {name}. Of its {taken.rows:,} rows, matched by {sheet.matched_by}, "
            f"{taken.faults()}. {way_out}."
        )
    version = of_answers(source_file).applied_to(study).version
    for trials in batched(() if how.dry_run else table.answers(), 2000, strict=False):
        store.trials.put(study.uid, version, dict(trials))
    return taken


def _hash(key: str, row: Row) -> int:
    """Of what the row says, however it is spelt."""
    items = (item for item in as_list(row.result) if isinstance(item, dict))
    said = [*map(loosely, (row.cells or {}).values()), *((x.get("from_name"), x.get("value")) for x in items)]
    encoded = msgspec.json.encode([key, said, row.confidence], order="sorted")
    return int.from_bytes(blake2b(encoded, digest_size=8).digest())


class _Table:
    """`digest` is the same for the same rows in any order, so a file that is taken again is one version."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self.rows, self.digest = database, 0, 0
        database.executescript(_SCHEMA)

    @classmethod
    @contextmanager
    def made(cls) -> Iterator[_Table]:
        with closing(sqlite3.connect("")) as database:
            yield cls(database)

    def fill(self, rows: Iterable[tuple[int, str, Row]]) -> None:
        def counted() -> Iterator[tuple[int, str, bytes]]:
            for place, key, row in rows:
                if (count := self.rows + 1) > MOST_ROWS:
                    raise UserError(f"A file of answers may have at most {MOST_ROWS:,} rows.")
                self.rows, self.digest = count, self.digest + _hash(key, row)
                yield place, key, _encode(row)

        self._database.executemany("INSERT INTO rows (place, key, row) VALUES (?, ?, ?)", counted())
        self._database.execute("CREATE INDEX by_key ON rows (key)")

    def judge(self, study: Study, form: Form, task: TaskPayload, key: str) -> bool:
        """Whether the task gets an answer. Twins share one, which is the first that any of them is given."""
        found = self._database.execute("SELECT place, row FROM rows WHERE key = ? AND key != ''", [key])
        answers = {place: answer_of(_decode_row(row), form, task, study.label_config) for place, row in found}
        valid = [answer for answer in answers.values() if answer]
        alike = all(form.read(answer.result) == form.read(valid[0].result) for answer in valid[1:])
        faults = (
            ("" if alike else "conflicting") if answer else "unknown_label" for answer in answers.values()
        )
        self._database.executemany(
            "UPDATE rows SET fault = ? WHERE place = ?", zip(faults, answers, strict=True)
        )
        if not (valid and alike):
            return False
        content = study.views[0].read(task.data)
        question = (
            Task(0, 0, 1, content=content.key, spelling=content.spelling).question
            if content.key
            else task.key
        )
        trial = _encode(Trial(valid[0], hash_words(form.text(task.data))))
        self._database.execute("INSERT OR IGNORE INTO answers VALUES (?, ?)", [question, trial])
        return True

    def bad_rows(self) -> dict[str, BadRows]:
        run = self._database.execute
        counts = dict(run("SELECT fault, count(*) FROM rows GROUP BY fault"))
        first = "SELECT place FROM rows WHERE fault = ? ORDER BY place LIMIT ?"
        return {
            fault: BadRows(counts[fault], [place for (place,) in run(first, [fault, _LISTED])])
            for fault in _FAULTS
            if fault in counts
        }

    def answers(self) -> Iterator[tuple[str, Trial]]:
        for question, trial in self._database.execute("SELECT question, trial FROM answers"):
            yield question, msgspec.msgpack.decode(trial, type=Trial)
