"""An entry of our export gives each label three times: as Label Studio's annotation, in `labels`, and in
the record. Figures come from the record, while the dataset's users read the other two, so they must match.
"""

from msgspec import Struct

from backend.clock import micros
from backend.datasets import provenance
from backend.datasets.provenance import ExportedLabel, Header, Provenance
from backend.label_studio.payloads import (
    UNTOUCHED_MICROSECONDS,
    Annotation,
    Id,
    Moment,
    StoredPrediction,
    TaskPayload,
    read_label,
)
from blind_policy.certification.consistency import Contradiction
from blind_policy.classification import is_corrected
from blind_policy.exposure import may_disclose
from blind_policy.finishing.resolution import Judged
from blind_policy.ledger import Label, Task, identity


class Entry(Struct, gc=False):
    id: Id
    created_at: Moment
    blind_policy: Provenance
    annotations: list[Annotation] = []
    predictions: list[StoredPrediction] = []


def out_of_step(listed: Entry | TaskPayload, record: Task) -> list[int]:
    """The ids of the annotations on which Label Studio's listing and the record differ."""
    theirs = {label.key: label for label in _labels(listed)}
    ours = {label.key: label for label in record.labels if not label.deleted}
    same = {key for key in theirs.keys() & ours.keys() if _same(theirs[key], ours[key], record)}
    return sorted({label.id for key, label in (theirs | ours).items() if key not in same})


def _labels(listed: Entry | TaskPayload) -> list[Label]:
    return [read_label(annotation, annotation.result, 0) for annotation in listed.annotations]


def _same(theirs: Label, ours: Label, record: Task) -> bool:
    # Label Studio forgets the author of a deleted account, and the parent of a deleted prediction.
    return (
        (theirs.last.result, theirs.last.skipped) == (ours.last.result, ours.last.skipped)
        and theirs.annotator in (None, ours.annotator)
        and theirs.last.parent_prediction
        in (None, ours.last.parent_prediction, *(m.id for m in record.markers))
    )


def cross_check(header: Header, entry: Entry) -> None:
    """Raises Contradiction."""
    stated, record, study = entry.blind_policy, entry.blind_policy.record, header.study
    if identity(entry.id, micros(entry.created_at)) != record.key:
        raise Contradiction(f"task {entry.id} has the record of another task")
    excused = stated.out_of_step if header.format > 1 else _newer_than_listed(entry, record)
    if differing := set(out_of_step(entry, record)).difference(excused):
        raise Contradiction(f"annotation {min(differing)} of task {entry.id} differs from the task's record")
    if not {p.id for p in entry.predictions if not p.is_marker} <= {p.id for p in record.predictions}:
        raise Contradiction(f"task {entry.id} has a prediction that its record lacks")
    if stated.answers != provenance.describe_answers(study, record):
        raise Contradiction(f"the answers of task {entry.id} differ from its record")
    judged = [*provenance.standing_labels(study, record, {})]
    if (
        stated.blind != (record.blind_from is not None)
        or len(judged) != len(stated.labels)
        or not all(_follows(header, *pair) for pair in zip(stated.labels, judged, strict=True))
    ):
        raise Contradiction(f"the labels of task {entry.id} do not follow from its record and the study")


def _newer_than_listed(entry: Entry, record: Task) -> list[int]:
    """Format 1 did not name the labels that were saved while it was written, so their times have to."""
    listed = {label.key: label.last.at + UNTOUCHED_MICROSECONDS for label in _labels(entry)}
    return [
        label.id
        for label in record.labels
        if (label.last.at > listed[label.key] if label.key in listed else label.seen_at > record.listed_at)
    ]


def _follows(header: Header, stated: ExportedLabel, judged: Judged) -> bool:
    """Compares as much as the task's own record decides."""
    record, label, _ = judged
    derived = provenance.describe_label(header.study, judged, record)
    if label.moved_from:
        return stated.annotation == label.id and stated.final == derived.final
    if header.format == 1:
        # It classified by older rules, and took a corrected machine label for the machine's.
        first = provenance.values(label.first.result) if label.first else None
        marked = (stated.machine, stated.revoked) == (derived.machine, derived.revoked)
        if record.covered and not is_corrected(label) and not marked:
            return False
        return (stated.annotation, stated.first, stated.final) == (label.id, first, derived.final)
    # Format 2 compared a label with no answer but that of the version in use when it was given.
    rescored = header.format == 2 and stated.reason == "no_model_answer"
    if header.study.knows_twins and may_disclose(record) and not rescored:
        return stated == derived
    # The class depends on answers that the file withholds.
    names = ("annotation", "annotator", "first", "final", "machine", "revoked")
    return all(getattr(stated, name) == getattr(derived, name) for name in names)
