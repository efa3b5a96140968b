"""What is worth telling an admin, each thing once."""

from collections.abc import Iterator, Mapping
from math import log, sqrt
from typing import NamedTuple

from msgspec import Struct

from blind_policy.cells import Cells
from blind_policy.report import Report
from blind_policy.report.agreement import Gap, groups_of
from blind_policy.report.verdict import points
from blind_policy.study import Study

# The number of blind labels around which the boundary is tightest is a few times this.
_MIXTURE = 25
_ALPHA = 0.05


class Notice(NamedTuple):
    """`name` is the same each time that the same thing is noticed."""

    kind: str
    name: str
    text: str


class Told(Struct):
    """What has been said already. `breaks` counts those ever found, so that one that returns is new."""

    labels: int = 0
    periods: int = 0
    said: set[str] = set()
    broken: set[str] = set()
    breaks: int = 0


def sure_gap(cells: Cells, version: str) -> Gap | None:
    """With an interval that holds at every look together (Robbins' normal mixture), not just at one."""
    whole = groups_of(cells, version)["all"][""]
    if (gap := whole.gap()) is None:
        return None
    n = min(gap.blind_n, gap.shown_n)
    return whole.gap(sqrt((1 + _MIXTURE / n) * (log(1 + n / _MIXTURE) - 2 * log(_ALPHA))))


def news(
    study: Study, cells: Cells, report: Report, broken: Mapping[str, str], told: Told
) -> Iterator[Notice]:
    """Updates `told` as it goes. `broken` holds what `doctor` finds, by check."""
    settings = study.settings
    # An unassisted label scores every version, and is still one label.
    labels = max((f.blind.n + f.drawn.n for f in report.versions), default=0)
    labels += sum(f.shown.n + f.verify.n for f in report.versions)
    if settings.digest_every and labels // settings.digest_every > told.labels // settings.digest_every:
        step = f" Next step: {report.handoff.next_step.text}" if report.handoff.next_step else ""
        # The count only grows, so no two digests share a name, whatever `digest_every` has been.
        yield Notice("digest", f"digest-at-{labels}", f"{labels:,} labels. {report.verdict}{step}")
    told.labels = max(told.labels, labels)

    for index in range(max(told.periods, 1), len(study.periods)):
        before, after = study.periods[index - 1].display, study.periods[index].display
        if before != after:
            yield Notice("display", f"display-{index}", f"The display mode changed from {before} to {after}.")
    if report.change and report.change.period >= told.periods:
        yield Notice("version", f"version-{report.change.period}", report.change.cause)
    told.periods = len(study.periods)

    for notice in _standing(study, cells, report):
        if notice.name not in told.said:
            told.said.add(notice.name)
            yield notice

    for check in sorted(broken.keys() - told.broken):
        told.breaks += 1
        yield Notice("doctor", f"doctor-{told.breaks}", broken[check])
    told.broken = set(broken)


def _standing(study: Study, cells: Cells, report: Report) -> Iterator[Notice]:
    gap, limit = sure_gap(cells, study.version), study.settings.gap_alert
    if gap and gap.randomised and gap.low > limit:
        text = f"The anchoring gap is clearly above {points(limit)} points. {report.verdict}"
        yield Notice("gap", f"gap-{study.version}-{limit}", text)
    for round_ in study.rounds:
        if round_.passed:
            text = f"Round {round_.number} certified the model at {round_.threshold:.0%} agreement."
            if round_.partial:
                text = f"Round {round_.number} certified {round_.passed[0].covered:,} tasks for the model."
            yield Notice("certified", f"certified-{round_.number}", text)
        if round_.revoked:
            text = f"The audit revoked the certificate of round {round_.number}: agreement has fallen."
            yield Notice("revoked", f"revoked-{round_.number}", text)
