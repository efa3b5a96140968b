"""What the numbers support, and what to do next, in plain words."""

from blind_policy.report.agreement import GAP_MINIMUM
from blind_policy.report.model import Report

_NEGLIGIBLE = 0.05


def points(value: float) -> str:
    return str(round(value * 100))


def verdict(report: Report) -> str:
    blind, shown, gap = report.blind, report.shown, report.gap
    if not blind.n and (earlier := report.earlier).n:
        return (
            f"The model agrees with {earlier.agreement:.0%} ({earlier.low:.0%} to {earlier.high:.0%}) of the "
            "labels from before the study, which were declared unassisted. No blind label has been compared."
        )
    if not blind.n and not shown.n:
        return "No label can be compared with the model yet."
    if not blind.n:
        return (
            f"Shown agreement is {shown.agreement:.0%}, but with no blind comparison there is no telling how "
            "much of that is the model agreeing with itself. Do not decide on it."
        )
    trusted = f"{blind.agreement:.0%} ({blind.low:.0%} to {blind.high:.0%})"
    if gap is None:
        return (
            f"Blind agreement is {trusted}. The gap needs {GAP_MINIMUM} comparable labels in each arm, so "
            "anchoring is not measured yet."
        )
    span = f"({points(gap.low)} to {points(gap.high)})"
    if gap.low > 0:
        claim = (
            "Suggestions raise agreement by" if gap.randomised else "Agreement with a suggestion is higher by"
        )
        action = (
            " Keep more tasks blind, or switch to after_label." if report.display == "blind_sample" else ""
        )
        return f"{claim} {points(gap.value)} points {span}. Trust the blind figure, {trusted}.{action}"
    if gap.high < 0:
        return (
            f"People agree less when they see the suggestion: the gap is {points(gap.value)} points {span}. "
            f"Trust the blind figure, {trusted}, and check that both arms get the same kind of task."
        )
    if gap.high < _NEGLIGIBLE:
        return (
            f"Any anchoring is small: the gap is {points(gap.value)} points {span}. Blind agreement is "
            f"{trusted}."
        )
    more = report.soundness.more_labels
    return (
        f"The labels so far neither show anchoring nor rule it out: the gap is {points(gap.value)} points "
        f"{span}. Trust the blind figure, {trusted}."
        + (f" About {more:,} more labels would show a 10-point gap." if more else "")
    )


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
