"""What the numbers support, and what to do next, in plain words."""

from typing import Literal

from blind_policy.report.agreement import GAP_MINIMUM, Gap
from blind_policy.report.headline import Headline
from blind_policy.report.model import Report

_NEGLIGIBLE = 0.05


def points(value: float) -> str:
    return str(round(value * 100))


def finding_of(gap: Gap | None) -> Literal["unmeasured", "anchored", "contrary", "small", "unclear"]:
    """What the gap shows. Every sentence about anchoring starts from this."""
    if gap is None:
        return "unmeasured"
    if gap.low > 0:
        return "anchored"
    if gap.high < 0:
        return "contrary"
    return "small" if gap.high < _NEGLIGIBLE else "unclear"


def labels_to_settle(report: Report) -> int | None:
    """Only while the gap is open, and more labels would fall in both arms."""
    is_open = finding_of(report.gap) in ("unmeasured", "unclear")
    return (
        report.soundness.more_labels or None if is_open and report.display in ("blind_sample", None) else None
    )


def size_of(gap: Gap) -> str:
    return f"{points(gap.value)} points ({points(gap.low)} to {points(gap.high)})"


def gap_sentence(report: Report) -> str:
    if (gap := report.gap) is None:
        return f"The gap needs {GAP_MINIMUM} comparable labels in each arm, so anchoring is not measured yet."
    size = size_of(gap)
    raised = (
        "Suggestions raise agreement by" if gap.randomised else "Agreement with a suggestion is higher by"
    )
    return {
        "anchored": f"{raised} {size}.",
        "contrary": f"People agree less when they see the suggestion: the gap is {size}.",
        "small": f"Any anchoring is small: the gap is {size}.",
        "unclear": f"The labels so far neither show anchoring nor rule it out: the gap is {size}.",
    }[finding_of(gap)]


def gap_basis(report: Report) -> str:
    """Why the gap is not the difference of the two agreements, if it is not."""
    blind, shown, gap = report.blind, report.shown, report.gap
    if gap is None or abs((shown.agreement or 0) - (blind.agreement or 0) - gap.value) < 0.005:
        return ""
    if (gap.blind_n, gap.shown_n) == (blind.n, shown.n):
        why = "compares tasks that had the same chance of being blind, and that chance has changed"
    else:
        why = (
            f"uses only the {gap.blind_n:,} blind and {gap.shown_n:,} shown labels whose arm a draw decided, "
            "and none from another mode"
        )
    return f"The gap is not the difference of the two agreements: it {why}."


def verdict(report: Report) -> str:
    if not report.blind.n:
        return _without_blind_arm(report)
    if (headline := report.headline) and report.drawn.n and headline.n != report.blind.n:
        return f"{_of_both_arms(report)} {headline_sentence(headline)}"
    return _of_both_arms(report)


def _of_both_arms(report: Report) -> str:
    blind, finding = report.blind, finding_of(report.gap)
    figure = f"{blind.agreement:.0%} ({blind.low:.0%} to {blind.high:.0%})"
    if finding == "unmeasured":
        return f"Blind agreement is {figure}. {gap_sentence(report)}"
    action = " Keep more tasks blind, or switch to after_label." * (report.display == "blind_sample")
    more = labels_to_settle(report)
    advice = {
        "anchored": f"Trust the blind figure, {figure}.{action}",
        "contrary": f"Trust the blind figure, {figure}, and check that both arms get the same kind of task.",
        "small": f"Blind agreement is {figure}.",
        "unclear": f"Trust the blind figure, {figure}."
        + (f" About {more:,} more labels would show a 10-point gap." if more else ""),
    }[finding]
    return f"{gap_sentence(report)} {advice} {gap_basis(report)}".rstrip()


def headline_sentence(headline: Headline) -> str:
    labels = f"{headline.n:,} blind label{'s' * (headline.n != 1)}"
    return (
        f"By {labels}, the model agrees with people on {headline.value:.0%} ({headline.low:.0%} to "
        f"{headline.high:.0%}) of {headline.describes}."
    )


def _without_blind_arm(report: Report) -> str:
    if report.headline:
        return (
            f"{headline_sentence(report.headline)} Drawn labels are outside the gap, so anchoring is not "
            "measured yet."
        )
    if (earlier := report.earlier).n:
        return (
            f"The model agrees with {earlier.agreement:.0%} ({earlier.low:.0%} to {earlier.high:.0%}) of the "
            "labels from before the study, which were declared unassisted. No blind label has been compared."
        )
    if report.shown.n:
        return (
            f"Shown agreement is {report.shown.agreement:.0%}, but with no blind comparison there is no "
            "telling how much of that is the model agreeing with itself. Do not decide on it."
        )
    if report.drawn.n:
        return (
            f"The model agrees with {report.drawn.agree:,} of the {report.drawn.n:,} labels of tasks that a "
            "round chose. Too few of them were drawn at random to show how good it is."
        )
    if report.change and report.change.unassisted:
        return "The model version has changed, and the new one has not been scored on the labels yet."
    return "No label can be compared with the model yet."


def warnings(report: Report, threshold: float) -> list[str]:
    found, sound = [], report.soundness
    if report.project is None:
        found.append("This file has no record of a draw, so its arms are not known to be random.")
    elif report.gap and not report.gap.randomised:
        found.append("No draw decided which labels were blind, so the gap may reflect the tasks or the time.")
    if sound.share_mismatch:
        found.append(
            f"{sound.observed_blind_share:.0%} of labelled tasks are blind, against a plan of "
            f"{sound.planned_blind_share:.0%}: people may be choosing tasks by arm."
        )
    if sound.skip_mismatch:
        found.append(
            f"People skip {sound.blind_skips.rate:.0%} of blind tasks and {sound.shown_skips.rate:.0%} of "
            "shown ones, so the arms are no longer alike."
        )
    if report.ceiling and report.ceiling.below_threshold:
        found.append(
            f"People agree with each other on {report.ceiling.human_human.value:.0%} of blind tasks. The "
            f"threshold of {threshold:.0%} is above that ceiling, and a model is unlikely to reach it."
        )
    if stampers := sum(annotator.habit == "rubber_stamping" for annotator in report.by_annotator):
        who = "One annotator accepts" if stampers == 1 else f"{stampers} annotators accept"
        found.append(f"{who} suggestions far faster than they label blind tasks.")
    if report.learning and report.learning.change and report.learning.change.low > 0:
        found.append(
            f"Blind agreement is {points(report.learning.change.value)} points higher after five reveals: "
            "people may be learning the model's labels."
        )
    return found
