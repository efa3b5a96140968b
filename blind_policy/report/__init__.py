"""Makes the report from a tally, whether that came from a live study or from a file."""

from collections import Counter
from collections.abc import Mapping
from datetime import date, timedelta

from msgspec.structs import asdict, replace

from blind_policy.cells import Cells, ExcludedCell, FailureCell, GroupCell, ReactionCell, TasksCell
from blind_policy.certification.status import Handoff
from blind_policy.report import agreement
from blind_policy.report.agreement import GAP_MINIMUM
from blind_policy.report.annotators import annotators_of, learning_of
from blind_policy.report.ceiling import ALT_TEST_PEOPLE, ALT_TEST_TASKS, ceiling_of
from blind_policy.report.change import change_of
from blind_policy.report.classes import classes_of
from blind_policy.report.dataset import calibration_of, shares_of
from blind_policy.report.headline import headline_of
from blind_policy.report.model import Figures, Report
from blind_policy.report.pace import Times
from blind_policy.report.soundness import soundness_of
from blind_policy.report.verdict import verdict, warnings
from blind_policy.study import Study

__all__ = ["Report", "build_report"]


def build_report(
    study: Study, cells: Cells, names: Mapping[str, str] | None = None, handoff: Handoff | None = None
) -> Report:
    """`names` are the annotators' by id. A study made up for a file from elsewhere has no uid."""
    counted = {cell.version for cell in cells if isinstance(cell, GroupCell | ReactionCell)}
    used = [name for name in study.versions if name in counted]
    versions = {name: _figures(study, cells, name, names or {}) for name in used}
    main = study.version
    if not study.uid:
        main = max(versions, key=lambda name: versions[name].blind.n + versions[name].shown.n, default="")
    current = versions.get(main) or _figures(study, cells, main, {})
    reactions: Counter[str] = Counter()
    for cell, count in (pair for name in used for pair in cells.of(ReactionCell, name)):
        reactions[cell.reaction] += count * (cell.dimension == "all")
    report = Report(
        **asdict(replace(current, relabels=agreement.relabels_of(reactions))),
        excluded={cell.reason: count for cell, count in cells.of(ExcludedCell)},
        soundness=soundness_of(cells, current.blind, current.shown, study.settings.blind_rate),
        handoff=handoff or Handoff(),
        project=study.project if study.uid else None,
        title=study.title,
        display=study.settings.display if study.uid else None,
        tasks=cells[TasksCell(True)] + cells[TasksCell(False)],
        blind_tasks=cells[TasksCell(True)] if study.uid else None,
        versions=list(versions.values()),
        headline=headline_of(study, cells, main),
        change=change_of(study, cells, current.blind.n + current.drawn.n + current.earlier.n),
    )
    report.verdict = verdict(report)
    report.warnings = warnings(report, study.settings.end_human_annotation_agreement)
    return report


def _figures(study: Study, cells: Cells, version: str, names: Mapping[str, str]) -> Figures:
    groups, times, rule = agreement.groups_of(cells, version), Times(cells, version), study.settings.rule
    whole = groups["all"][""]
    part = whole.part(version)
    part.blind.kappa, part.shown.kappa = (
        agreement.kappa_of(cells, version, "blind"),
        agreement.kappa_of(cells, version, "shown"),
    )
    controls = study.versions[version].form.compared(rule) if version in study.versions else []
    disagreement = 1 - (part.blind.agreement or 0)
    figures = Figures(
        version,
        part.blind,
        part.shown,
        part.gap,
        part.relabels,
        adjusted_gap=agreement.adjusted_gap(whole, groups["annotator"].values()),
        assigned_gap=agreement.assigned_gap(cells, version, whole),
        turned=part.gap.value / disagreement if part.gap and disagreement else None,
        drawn=whole.arm("drawn"),
        second=whole.arm("second"),
        earlier=whole.arm("earlier"),
        verify=whole.suggested_arm("verify"),
        rule={control.name: control.criterion(rule) for control in controls},
        by_annotator=annotators_of(groups["annotator"], times, names),
        by_control=[group.part(str(name)) for name, group in groups["control"].items()],
        by_model_label=[group.part(str(name)) for name, group in groups["model_label"].items()],
        by_day=sorted((group.part(_date(day)) for day, group in groups["day"].items()), key=lambda p: p.name),
        learning=learning_of(cells, version),
        ceiling=ceiling_of(cells, version, study.settings.end_human_annotation_agreement),
        pace=times.pace(),
        shares=shares_of(cells, version),
        classes=classes_of(cells, version),
        calibration=calibration_of(cells, version),
        model_failures={cell.reason: count for cell, count in cells.of(FailureCell, version)},
        missing={},
    )
    figures.missing = _missing(figures)
    return figures


def _date(day: object) -> str:
    return str(date(1970, 1, 1) + timedelta(days=int(str(day))))


def _missing(figures: Figures) -> dict[str, str]:
    ceiling = figures.ceiling
    reasons = {
        "blind": (figures.blind.n, "no blind label has been compared with the model"),
        "shown": (figures.shown.n, "no label was given with a suggestion"),
        "gap": (figures.gap, f"it needs {GAP_MINIMUM} comparable labels in each arm"),
        "adjusted_gap": (
            figures.adjusted_gap,
            f"it needs {GAP_MINIMUM} labels a side from people who met both arms",
        ),
        "assigned_gap": (figures.assigned_gap, "it differs from the gap only where suggestions were late"),
        "turned": (figures.turned is not None, "it needs a gap, and some blind disagreement"),
        "kappa": (figures.blind.kappa is not None, "it needs blind labels that put tasks in several classes"),
        "relabels": (figures.relabels.revealed, "no disagreement has been revealed"),
        "learning": (figures.learning, "nobody has labelled blind both before and after five reveals"),
        "ceiling": (ceiling, "no task has two blind labels; second_label_rate asks for some"),
        "alt_test": (
            ceiling and ceiling.alt_test,
            (
                f"it needs {ALT_TEST_PEOPLE} people with {ALT_TEST_TASKS} blind tasks each that others "
                "labelled too"
            ),
        ),
        "pace": (figures.pace, "no compared label has a time"),
        "shares": (figures.shares, "no compared label puts its task in a class"),
        "calibration": (figures.calibration, "no blind label has an answer with a confidence"),
    }
    return {name: why for name, (present, why) in reasons.items() if not present}
