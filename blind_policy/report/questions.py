"""Short answers to an admin's first two questions, and what has changed the meaning of the figures."""

from typing import Literal, NamedTuple

from blind_policy.cells import Cells, TotalCell
from blind_policy.report.agreement import GAP_MINIMUM
from blind_policy.report.model import Report
from blind_policy.report.verdict import (
    finding_of,
    gap_basis,
    gap_sentence,
    headline_sentence,
    labels_to_settle,
    size_of,
)
from blind_policy.study import Study

_NAMED = 3
_CERTIFIED = ("certified", "handed_off")


class Reply(NamedTuple):
    short: str
    why: str
    tone: Literal["good", "bad", "open"] = "open"


def can_the_model_be_trusted(study: Study, report: Report) -> Reply:
    handoff, bar = report.handoff, study.settings.end_human_annotation_agreement
    if (last := study.last_round) and last.version == study.version:
        if handoff.status == "revoked" and (audit := handoff.audit):
            found = f"only {audit.agree:,} of {audit.n:,} blind labels agreed"
            return Reply("No", f"The audit revoked its certificate: {found}.", "bad")
        if handoff.status in _CERTIFIED:
            claim = f"it agrees with people on at least {last.threshold:.0%} of them"
            if handoff.errors_allowed is not None:
                claim = f"it is wrong on at most {handoff.errors_allowed:,} of them"
            why = f"Round {last.number} certified, with {last.confidence:.0%} confidence, that {claim}."
            why += " It picked them as the safest." * last.partial
            return Reply(f"Yes, on {handoff.covered:,} tasks", why, "good")
    if (figure := report.headline) is None:
        if (earlier := report.earlier).n:
            agree = (
                f"It agrees with {earlier.agreement:.0%} of the {earlier.n:,} labels from before the study"
            )
            return Reply("Not known yet", f"{agree}, which may be no fair sample.")
        return Reply(
            "Not known yet", "Too few blind labels of randomly drawn tasks have been compared with it."
        )
    why = f"{headline_sentence(figure)} Your bar is {bar:.0%}."
    if figure.high < bar:
        return Reply("Not on every task", why, "bad")
    if figure.low >= bar:
        return Reply("Probably", f"{why} Only a round can certify that.", "good")
    return Reply("Too early to say" if figure.n < 100 else "Close to the bar", why)


def are_people_anchored(report: Report) -> Reply:
    finding = finding_of(report.gap)
    why = gap_sentence(report)
    if finding == "unmeasured" and report.display == "after_label":
        return Reply("Not measured", "In this mode nobody sees a suggestion before they label.")
    if finding == "unmeasured":
        why = (
            f"It takes {GAP_MINIMUM} blind and {GAP_MINIMUM} shown labels from outside any round. So far "
            f"{report.blind.n:,} are blind and {report.shown.n:,} shown."
        )
        if min(report.blind.n, report.shown.n) >= GAP_MINIMUM:
            why = "Too few blind and shown labels are of tasks that could have landed on either side."
    if finding == "unclear" and (more := labels_to_settle(report)):
        why += f" About {more:,} more labels would show a 10-point gap."
    if names := [one.name for one in report.by_annotator if one.habit in ("anchored", "rubber_stamping")]:
        if report.gap and finding != "anchored":
            why = f"For the team as a whole, the gap is {size_of(report.gap)}."
        others = f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
        why += f" Look at {', '.join(name[:40] for name in names[:_NAMED])}{others}."
    if finding == "anchored":
        return Reply("Yes" if report.gap and report.gap.randomised else "Possibly", why, "bad")
    if names:
        return Reply("Some are", why, "bad")
    if finding in ("small", "contrary"):
        return Reply("No sign of it", why, "good")
    return Reply("Not measured yet" if finding == "unmeasured" else "Too early to say", why)


def changes_of_meaning(cells: Cells, report: Report) -> list[str]:
    found = [_new_version(report), gap_basis(report), *outside_the_round(cells, report)]
    figure, arm = report.headline, report.blind.agreement
    if (
        figure
        and arm is not None
        and round(figure.value, 2) != round(arm, 2)
        and report.handoff.status not in (*_CERTIFIED, "revoked")
    ):
        found.append(
            f"The model's {figure.value:.0%} weighs every randomly drawn label by its chance. The card's "
            f"{arm:.0%} is the plain share among blind labels outside rounds and samples."
        )
    return [*filter(None, found)]


def outside_the_round(cells: Cells, report: Report) -> list[str]:
    handoff, found = report.handoff, []
    is_open = handoff.status in ("collecting", "certified") and handoff.state != "opening"
    if is_open and (untried := cells[TotalCell("untried")]):
        found.append(
            f"Round {handoff.round} leaves out {untried:,} unlabelled tasks, such as those imported since it "
            "opened. They can have a later round."
        )
    if handoff.outside:
        found.append(
            f"At least {handoff.outside:,} of the round's tasks were labelled outside its queue, which "
            "leaves fewer to hand over."
        )
    return found


def _new_version(report: Report) -> str:
    """Until it has been scored, and has as many shown labels as the version before it."""
    if (change := report.change) is None:
        return ""
    shown_before = sum(f.shown.n for f in report.versions if f.model_version == change.previous)
    if change.scored >= change.unassisted and report.shown.n >= shown_before:
        return ""
    return (
        f"{change.cause} The figures are its own: it is scored on {change.scored:,} of {change.unassisted:,} "
        "unassisted labels, and shown labels count afresh."
    )
