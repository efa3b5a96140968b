"""The report's fields, which are the public JSON."""

from msgspec import Struct

from blind_policy.certification.status import Handoff
from blind_policy.report.agreement import Arm, Gap, Part, Relabels, SuggestedArm
from blind_policy.report.annotators import Annotator, Learning
from blind_policy.report.ceiling import Ceiling
from blind_policy.report.change import Change
from blind_policy.report.classes import ClassFigures
from blind_policy.report.dataset import Calibration, LabelShare
from blind_policy.report.headline import Headline
from blind_policy.report.pace import Pace
from blind_policy.report.soundness import Soundness


class Figures(Struct):
    """One model version. `missing` says why each absent estimate is absent."""

    model_version: str
    blind: Arm
    shown: SuggestedArm
    gap: Gap | None
    relabels: Relabels
    adjusted_gap: Gap | None
    assigned_gap: Gap | None
    turned: float | None
    drawn: Arm
    earlier: Arm
    second: Arm
    verify: SuggestedArm
    rule: dict[str, str]
    by_annotator: list[Annotator]
    by_control: list[Part]
    by_model_label: list[Part]
    by_day: list[Part]
    learning: Learning | None
    ceiling: Ceiling | None
    pace: Pace | None
    shares: list[LabelShare]
    classes: dict[str, ClassFigures]
    calibration: Calibration | None
    model_failures: dict[str, int]
    missing: dict[str, str]


class Usage(Struct):
    """`cost` is at the study's prices.

    `waiting` tasks are queued, and `problem` is why the last call failed.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    budget: float | None = None
    waiting: int = 0
    problem: str | None = None


class Report(Figures, kw_only=True):
    """The top level describes the current version, but `relabels` and `excluded` are of the whole study."""

    verdict: str = ""
    warnings: list[str] = []
    excluded: dict[str, int]
    soundness: Soundness
    handoff: Handoff
    project: int | None
    title: str
    display: str | None
    tasks: int
    blind_tasks: int | None
    versions: list[Figures]
    headline: Headline | None = None
    change: Change | None = None
    usage: Usage | None = None
    checked_at: str | None = None
