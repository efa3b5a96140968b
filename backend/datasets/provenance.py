"""What our export adds to each task."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from blind_policy.certification.status import Handoff
from blind_policy.classification import Outcome, classify, is_corrected, is_machine_label
from blind_policy.finishing.resolution import Judged
from blind_policy.finishing.shares import CorpusEstimate
from blind_policy.form import Result
from blind_policy.ledger import Label, Task
from blind_policy.report.model import Usage
from blind_policy.study import Study

KEY = "blind_policy"


class Header(Struct):
    """`rest` are the counts that rest on answers which the file may not hold yet.

    `deleted` are the records of the tasks that Label Studio did not list, and that therefore have no entry.
    """

    format: int
    study: Study
    annotators: dict[str, str]
    handoff: Handoff
    usage: Usage | None
    checked_at: str | None
    rest: list[tuple[tuple[Any, ...], int]]
    deleted: list[Task]
    estimate: CorpusEstimate | None = None


class ExportedLabel(Struct, rename={"kind": "class"}):
    """A relabel's first version keeps its own class, and its final version counts as shown."""

    annotation: int
    annotator: int | None
    kind: str
    reason: str | None
    first_counts_as: str
    final_counts_as: str
    first: list[dict[str, Any]] | None
    final: list[dict[str, Any]]
    agrees: bool | None
    model_version: str | None
    machine: bool
    revoked: bool


class ExportedAnswer(Struct):
    model_version: str
    result: list[dict[str, Any]]
    rationale: str
    confidence: float | None


class Provenance(Struct, omit_defaults=True):
    """`record` is the task as the ledger keeps it. The file's first task also has the `header`.

    `out_of_step` are the ids of annotations on which the record and Label Studio differed when the file was
    written, as they do when someone saves a label during an export.
    """

    blind: bool
    labels: list[ExportedLabel]
    answers: list[ExportedAnswer]
    record: Task
    out_of_step: list[int] = []
    header: Header | None = None


def standing_labels(study: Study, task: Task, origins: dict[str, Task]) -> Iterator[Judged]:
    """Those that Label Studio holds. `origins` are, by key, the tasks that labels were moved from."""
    for label, outcome in zip(task.labels, classify(study, task), strict=True):
        if not label.deleted:
            origin = origins.get(label.moved_from)
            yield (origin and _where_given(study, origin, label)) or Judged(task, label, outcome)


def _where_given(study: Study, origin: Task, moved: Label) -> Judged | None:
    # The origin's record calls the label deleted, but it only stands on another task.
    labels = [replace(x, deleted=False) if x.key == moved.key else x for x in origin.labels]
    origin = replace(origin, labels=labels)
    judged = (Judged(origin, *pair) for pair in zip(labels, classify(study, origin), strict=True))
    return next((found for found in judged if found.label.key == moved.key), None)


def describe_label(study: Study, judged: Judged, public: Task) -> ExportedLabel:
    """`public` is the record as the file holds it, without the answers that stay withheld."""
    task, label, outcome = judged
    handed = is_machine_label(task, label)
    corrected = handed and is_corrected(label)
    machine = handed and not corrected
    round_ = study.rounds[task.covered - 1] if task.covered else None
    relabelled = outcome.reaction in ("switched", "changed")
    # Whether a label agrees would give the answer away.
    compared = outcome.answer is not None and outcome.version in public.answers
    first = label.given or label.first
    return ExportedLabel(
        label.id,
        label.last.by if corrected else label.annotator,
        "relabel" if relabelled else outcome.kind,
        outcome.reason or None,
        first_counts_as="excluded" if outcome.kind == "relabel" else outcome.kind,
        final_counts_as="shown" if relabelled else _unrevealed_final(outcome),
        first=values(first.result) if first else None,
        final=values(label.last.result),
        agrees=outcome.agrees if compared else None,
        model_version=outcome.version or None,
        machine=machine,
        revoked=machine and round_ is not None and round_.revoked,
    )


def _unrevealed_final(outcome: Outcome) -> str:
    """A change made after an export or the dashboard disclosed the answer may have followed that answer."""
    return "excluded" if outcome.changed_later and outcome.kind != "shown" else outcome.kind


def values(result: Result) -> list[dict[str, Any]]:
    return [{"from_name": region.control, "value": region.value} for region in result]


def describe_answers(study: Study, public: Task) -> list[ExportedAnswer]:
    return [
        ExportedAnswer(version, study.versions[version].form.items(a.result), a.rationale, a.confidence)
        for version, a in public.answers.items()
    ]
