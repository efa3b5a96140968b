"""A Label Studio export without our provenance, classified from its predictions and their times.

A large export repeats a few patterns of answer, label and order. So each task only adds to its pattern's
counts, and one task per pattern goes through the ledger and the classification that a live study uses.
Twins depend on each other's times, so a file that has any is read again, and each of them goes through.
"""

from collections import defaultdict
from datetime import timedelta
from typing import IO

import msgspec

from backend.datasets.outside import outside_study
from backend.datasets.plain.controls import Controls
from backend.datasets.plain.counts import Pattern, count_pattern, count_twin_patterns
from backend.datasets.plain.folding import folded
from backend.datasets.plain.tasks import PlainTask
from backend.datasets.plain.twins import TwinFinder, is_blank
from backend.datasets.spelling import near_miss
from backend.json_array import read_array
from backend.label_studio.payloads import UNTOUCHED_MICROSECONDS, User
from backend.tuning import USUAL, Tuning
from blind_policy.cells import Cells, Tally, TasksCell
from blind_policy.content import NOTE_KEY, own_data
from blind_policy.errors import UserError
from blind_policy.form import Form
from blind_policy.report import Report, build_report
from blind_policy.study import Study

_UNTOUCHED = timedelta(microseconds=UNTOUCHED_MICROSECONDS)

_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="deterministic").encode


class _Counting:
    def __init__(self, tuning: Tuning) -> None:
        self.tuning, self.tally = tuning, Tally()
        self.patterns: dict[bytes, Pattern] = {}
        self.controls = Controls()
        self.forms: dict[str, Form] = {}
        self.users: dict[int, User] = {}
        self.outdated = False
        self.twins = TwinFinder()

    def add(self, tasks: list[PlainTask]) -> None:
        """The one loop that every task goes through."""
        patterns, repeated, controls = self.patterns, self.twins.repeated, self.controls
        self.tally[TasksCell(False)] += len(tasks)
        texts = [_encode_sorted(own_data(t.data) if NOTE_KEY in t.data else t.data) for t in tasks]
        self.twins.hashes.extend(map(hash, texts))
        for task, text in zip(tasks, texts, strict=True):
            labels, length, has_note = task.annotations, len(text).bit_length(), bool(task.data.get(NOTE_KEY))
            for prediction in task.predictions:
                if not isinstance(prediction, int) and not prediction.result:
                    task.drop_markers()
            if len(labels) > 1:
                labels.sort(key=lambda label: (label.created_at, label.id))
            signature: list[object] = [has_note]
            people, results, versions = [], [], []
            for label in labels:
                person = label.completed_by
                if person is not None and not isinstance(person, int):
                    self.users[person.id] = person
                    person = person.id
                people.append(person)
                if label.prediction is not None and label.prediction.result is not None:
                    task.take_embedded(label)
                untouched = label.updated_at - label.created_at < _UNTOUCHED
                parent = label.parent_prediction
                signature += (label.was_cancelled, label.maker(), untouched, parent is None)
                signature.append(people.index(person))
                results.append(label.result or [])
            if len(task.predictions) > 1:
                task.sort_predictions()
            for prediction in task.predictions:
                if isinstance(prediction, int):
                    signature += ("id", *(prediction == label.parent_prediction for label in labels))
                    continue
                at = prediction.created_at
                signature.append(prediction.model_version)
                results.append(prediction.result or [])
                versions.append(prediction.model_version)
                for label in labels:
                    # The score counts only for a blind label, and would make every pattern unique.
                    later = at > label.created_at and (at > label.updated_at, round(prediction.score or 0, 2))
                    signature += (later, prediction.id == label.parent_prediction)
            pattern: Pattern | None
            if repeated and hash(text) in repeated and not is_blank(task.data):
                self.twins.gather(hash(text), pattern := Pattern(task, has_note))
            else:
                free = results and controls.free(tuple(versions))
                signature.append(folded(results, free) if free else results)
                if (pattern := patterns.get(name := _encode(signature))) is None:
                    pattern = patterns[name] = Pattern(task, has_note)
                    controls.add(task)
            pattern.days[tuple([label.created_at.toordinal() for label in labels])] += 1
            for index, label in enumerate(labels):
                pattern.times[index, people[index], length].append(label.lead_time)
        if repeated:
            study = outside_study(self.forms)
            for group in self.twins.whole_groups():
                count_twin_patterns(self.tally, study, group)
        if len(patterns) > self.tuning.patterns:
            self.flush()

    def flush(self) -> Study:
        counted, self.forms = self.forms, self.controls.forms()
        self.outdated |= any(self.forms[version] != form for version, form in counted.items())
        study = outside_study(self.forms)
        for pattern in self.patterns.values():
            count_pattern(self.tally, study, pattern)
        self.patterns.clear()
        return study


def report_plain_export(file: IO[bytes], tuning: Tuning = USUAL) -> Report:
    counting = _Counting(tuning)
    while True:
        for block in read_array(file, PlainTask):
            counting.add(block)
        study = counting.flush()
        if not (counting.twins.end_pass(tuning.hashes) or counting.outdated):
            break
        # Twins were counted apart, or a control turned up after labels had been compared without it.
        file.seek(0)
        counting.twins.start_over()
        counting.tally, counting.outdated = Tally(), False
    if not counting.tally[TasksCell(False)]:
        raise UserError("The export has no tasks.")
    warnings = counting.controls.warnings()
    if twins := counting.twins.found:
        warnings.append(
            f"{twins:,} tasks have the same data as another. Such twins count as one cluster, "
            "and a prediction on one exposes them all."
        )
    names = {str(number): user.name for number, user in counting.users.items()}
    report = build_report(study, Cells(counting.tally.items()), names)
    # Label Studio stores whatever it is given, also a name that the config spells otherwise.
    choices: defaultdict[str, set[str]] = defaultdict(set)
    for share in (share for version in report.versions for share in version.shares):
        choices[share.control].add(share.label)
    controls = counting.controls.labelled.union(*counting.controls.named.values())
    report.warnings += warnings + near_miss("controls", controls)
    report.warnings += (warning for names in choices.values() for warning in near_miss("choices", names))
    return report
