"""The report for a terminal."""

from blind_policy.classification import REASONS
from blind_policy.report import GAP_MINIMUM, Arm, Figures, Report


def printable(text: str) -> str:
    """Titles and labels are other people's text, and a terminal would obey control characters in them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def render_text(report: Report) -> str:
    lines = [
        f"Project {report.project}: {report.title}",
        f"{report.display} mode; {report.blind_tasks:,} of {report.tasks:,} tasks are pinned as blind.",
        "",
        *_figures("Model version", report),
    ]
    for figures in report.versions:
        if figures.model_version != report.model_version:
            lines += ["", *_figures("Earlier model version", figures)]
    lines += ["", "Excluded labels" if report.excluded else "Excluded labels: none"]
    lines += [f"  {count:>6,}  {reason}: {REASONS[reason]}" for reason, count in report.excluded.items()]
    if report.model_failures:
        lines += ["", "Tasks on which the model failed"]
        lines += [f"  {count:>6,}  {reason}" for reason, count in report.model_failures.items()]
    return "\n".join(map(printable, [*lines, "", "Intervals are 95%."]))


def _figures(heading: str, figures: Figures) -> list[str]:
    gap, relabels, accept = figures.gap, figures.relabels, figures.shown.accept_rate
    rows = {
        "Blind agreement": _arm(figures.blind),
        "Shown agreement": _arm(figures.shown),
        "Anchoring gap": f"{gap.value * 100:+.1f} points ({gap.low * 100:+.1f} to {gap.high * 100:+.1f})"
        + ("" if gap.randomised else ", not randomised")
        if gap
        else f"not yet: it needs {GAP_MINIMUM} comparable labels on each side",
        "Accept rate": "no shown labels" if accept is None else f"{accept:.1%} submitted untouched",
        "Relabels": f"{relabels.n:,} of {relabels.revealed:,} revealed disagreements changed, "
        f"{relabels.switched:,} to the model's label ({relabels.switch_rate:.0%} switched)"
        if relabels.revealed
        else "no reveals",
    }
    return [f"{heading} {figures.model_version or '(none)'}", *(f"  {k:<17}{v}" for k, v in rows.items())]


def _arm(arm: Arm) -> str:
    if not arm.n:
        return "no labels yet"
    return f"{arm.agreement:.1%} ({arm.low:.1%} to {arm.high:.1%}), {arm.agree:,} of {arm.n:,} labels"
