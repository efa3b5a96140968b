"""The report's wording, which the terminal, the dataset card, the HTML page and the dashboard share."""

from collections.abc import Sequence

from msgspec.structs import replace

from backend.formats.certificate import estimates_of
from backend.formats.document import Bar, Blocks, Document, Figure, Section, Value, table
from backend.formats.figures import NONE, number, percent, points, share
from backend.suggesters import REASONS as FAILURES
from blind_policy.classification import REASONS
from blind_policy.estimates import Interval
from blind_policy.report import Report
from blind_policy.report.agreement import GAP_MINIMUM, Arm, Gap, Part
from blind_policy.report.verdict import labels_to_settle

Rows = list[list[str | Value]]

_ROWS = 30
_ESTIMATES = {
    "adjusted_gap": "Gap within annotator",
    "assigned_gap": "Gap by assigned arm",
    "turned": "Would-be disagreements turned",
    "kappa": "Chance-corrected agreement",
    "relabels": "Relabels after a reveal",
    "learning": "Learning from reveals",
    "ceiling": "The human ceiling",
    "alt_test": "The alt-test",
    "pace": "Time per label",
    "shares": "Label shares",
    "calibration": "Calibration",
}
_COMMANDS = {
    "certify": "certify",
    "handoff": "handoff",
    "improve": "improve",
    "health": "doctor",
    "connect": "connect",
}


def report_document(report: Report, anonymous: bool = False) -> Document:
    """An `anonymous` one numbers its annotators, since a dataset card is for publishing."""
    people = [
        replace(a, name=f"Annotator {n}") if anonymous else a for n, a in enumerate(report.by_annotator, 1)
    ]
    sections = {
        "Next step": [] if anonymous else _next_step(report),
        "The model version has changed": change_blocks(report),
        "Handoff": _handoff(report),
        "Further estimates": _estimates(report),
        "Is the study sound?": _soundness(report),
        "By annotator": _annotators(replace(report, by_annotator=people)),
        "By class": _classes(report),
        "By control": _parts("Control", report.by_control),
        "By the model's label": _parts(
            "Model's label", sorted(report.by_model_label, key=lambda p: -p.blind.n - p.shown.n)
        ),
        "Over time": [*_parts("Day (UTC)", report.by_day[::-1]), *_learning(report)],
        "The human ceiling": _ceiling(report),
        "What anchoring did to the dataset": _shares(report),
        "The model's confidence": _calibration(report),
        "Other model versions": _versions(report),
        "Model calls": _usage(report),
        "Not estimated": _missing(report),
        "Method": _method(report),
    }
    title = report.title if report.project is None else f"Project {report.project}: {report.title}"
    facts = [
        f"{report.display} mode",
        f"{report.blind_tasks or 0:,} of {report.tasks:,} tasks pinned as blind",
    ]
    facts = facts if report.display else [f"{report.tasks:,} tasks"]
    subtitle = "; ".join([*facts, f"model version {report.model_version or '(none)'}"])
    present = [Section(name, blocks) for name, blocks in sections.items() if blocks]
    return Document(title, subtitle, report.verdict, report.warnings, headline(report), present)


def _next_step(report: Report) -> Blocks:
    if (step := report.handoff.next_step) is None:
        return []
    command = _COMMANDS.get(step.action)
    return [step.text + (f" Run `blind-policy {command} {report.project}`." if command else "")]


def headline(figures: Report) -> list[Figure]:
    def arm(name: str, arm: Arm) -> Figure:
        if name == "blind" and not arm.n and (drawn := figures.headline):
            detail = f"{drawn.low:.1%} to {drawn.high:.1%}; estimated from {drawn.n:,} drawn labels"
            return Figure(
                "Blind agreement", percent(drawn.value), detail, Bar(drawn.value, drawn.low, drawn.high, name)
            )
        if not arm.n and any(getattr(version, name).n for version in figures.versions):
            return Figure(f"{name.capitalize()} agreement", NONE, "no label yet for this model version")
        detail = (
            figures.missing.get(name) or f"{arm.low:.1%} to {arm.high:.1%}; {arm.agree:,} of {arm.n:,} labels"
        )
        return Figure(f"{name.capitalize()} agreement", percent(arm.agreement), detail, _arm(arm, name).bar)

    gap, accept = figures.gap, figures.shown.accept_rate
    detail = f"it needs {GAP_MINIMUM} blind and {GAP_MINIMUM} shown labels that are comparable"
    if gap:
        detail = f"{gap.low * 100:+.1f} to {gap.high * 100:+.1f}"
        if not gap.randomised:
            detail += "; not randomised"
        elif (gap.blind_n, gap.shown_n) != (figures.blind.n, figures.shown.n):
            # Otherwise nothing would say why the gap is not the difference of the two figures beside it.
            detail += f"; randomised labels only, {gap.blind_n:,} blind and {gap.shown_n:,} shown"
    accepted = "of suggestions were submitted untouched"
    if accept is None:
        whose = "of this version " * (len(figures.versions) > 1)
        accepted = f"no suggestion {whose}is known to have been offered"
    return [
        arm("blind", figures.blind),
        arm("shown", figures.shown),
        Figure(
            "Anchoring gap", f"{gap.value * 100:+.1f} points" if gap else NONE, detail, gap_value(gap).bar
        ),
        Figure("Accept rate", percent(accept), accepted),
    ]


def _arm(arm: Arm, series: str) -> Value:
    if arm.agreement is None or arm.low is None or arm.high is None:
        return Value(NONE)
    text, bar = share(Interval(arm.agreement, arm.low, arm.high), series)
    return Value(f"{text}, n={arm.n:,}", bar)


def gap_value(gap: Gap | None) -> Value:
    """Drawn on an axis from -25 to +75 points."""
    if gap is None:
        return Value(NONE)
    value, low, high = (min(1.0, max(0.0, point + 0.25)) for point in (gap.value, gap.low, gap.high))
    return Value(points(gap), Bar(value, low, high, "gap", zero=0.25))


def _part(part: Part) -> list[str | Value]:
    return [part.name, _arm(part.blind, "blind"), _arm(part.shown, "shown"), gap_value(part.gap)]


def _limited(header: list[str], rows: Sequence[list[str | Value]], most: int = _ROWS) -> Blocks:
    more = [f"{len(rows) - most:,} more rows are in the JSON and the CSV."] if len(rows) > most else []
    return [table(header, *rows[:most]), *more] if rows else []


def _parts(name: str, parts: Sequence[Part]) -> Blocks:
    return _limited(
        [name, "Blind", "Shown", "Gap, points"],
        [_part(part) for part in parts if part.blind.n or part.shown.n],
    )


def _estimates(report: Report) -> Blocks:
    relabels, pace = report.relabels, report.pace
    rows: dict[str, str | Value | None] = {
        "Gap within annotator, points": gap_value(report.adjusted_gap) if report.adjusted_gap else None,
        "Gap by assigned arm, points": gap_value(report.assigned_gap) if report.assigned_gap else None,
        "Would-be disagreements turned, net": None if report.turned is None else f"{report.turned:.0%}",
    }
    if report.blind.kappa is not None or report.shown.kappa is not None:
        rows["Cohen's kappa"] = f"{number(report.blind.kappa)} blind, {number(report.shown.kappa)} shown"
    if relabels.revealed:
        rows["Relabels after a reveal"] = (
            f"{relabels.n:,} of {relabels.revealed:,} revealed disagreements changed, {relabels.switched:,} "
            f"to the model's label ({relabels.switch_rate:.0%} switched)"
        )
    if pace:
        rows["Typical seconds per label"] = (
            f"{number(pace.blind_seconds, 1)} blind, {number(pace.shown_seconds, 1)} shown"
        )
    if pace and pace.ratio:
        rows["Time that a suggestion saves"] = (
            f"{number(pace.saved_seconds, 1)} s, or {1 - pace.ratio.value:.0%} "
            f"({1 - pace.ratio.high:.0%} to {1 - pace.ratio.low:.0%})"
        )
    if overall := report.headline:
        rows[f"The model on {overall.describes}"] = share(Interval(overall.value, overall.low, overall.high))
    if report.drawn.n:
        rows["On the tasks that rounds and audits chose"] = _arm(report.drawn, "blind")
    if report.second.n:
        rows["On second labels, given to mend anchored ones"] = _arm(report.second, "blind")
    if report.earlier.n:
        rows["On the labels from before the study"] = _arm(report.earlier, "blind")
    if report.verify.n:
        rows["Verified after the handoff"] = (
            f"{_arm(report.verify, 'shown').text}; accept rate {percent(report.verify.accept_rate)}"
        )
    return _limited(["Estimate", "Value"], [[name, value] for name, value in rows.items() if value])


def _soundness(report: Report) -> Blocks:
    sound = report.soundness
    rows: Rows = []
    if (planned := sound.planned_blind_share) is not None:
        rows.append(
            ["Blind share of labelled tasks", f"{sound.observed_blind_share:.1%}, planned {planned:.1%}"]
        )
    for arm, skips in (("blind", sound.blind_skips), ("shown", sound.shown_skips)):
        if skips.rate is not None:
            rows.append([f"Skips, {arm}", f"{skips.n:,} ({skips.rate:.1%})"])
    if more := labels_to_settle(report):
        rows.append(["More labels to show a 10-point gap", f"about {more:,}"])
    excluded: Rows = [[reason, f"{count:,}", REASONS[reason]] for reason, count in report.excluded.items()]
    return [
        *_limited(["Check", "Result"], rows),
        *(_limited(["Excluded", "Labels", "Meaning"], excluded) or ["No label is excluded."]),
    ]


def _annotators(report: Report) -> Blocks:
    rows: Rows = []
    for one in sorted(report.by_annotator, key=lambda a: a.habit not in ("rubber_stamping", "anchored")):
        seconds = f"{number(one.blind_seconds, 1)} / {number(one.accept_seconds, 1)}"
        rows.append([*_part(one), percent(one.shown.accept_rate), seconds, one.habit.replace("_", "-")])
    header = ["Annotator", "Blind", "Shown", "Gap, points", "Accepts", "Seconds, blind / accept", "Habit"]
    return _limited(header, rows, 50)


def _learning(report: Report) -> Blocks:
    if report.learning is None:
        return []
    rows: Rows = [[seen, _arm(arm, "blind")] for seen, arm in report.learning.by_reveals.items()]
    change = (
        "After five reveals, a person's blind agreement changes by "
        f"{gap_value(report.learning.change).text} points."
    )
    return [table(["Reveals seen", "Blind"], *rows), *([change] if report.learning.change else [])]


def _ceiling(report: Report) -> Blocks:
    if (ceiling := report.ceiling) is None:
        return []
    rows: Rows = [
        ["People with each other", share(ceiling.human_human)],
        ["People with the model", share(ceiling.model_human)],
        ["Krippendorff's alpha, people only", number(ceiling.alpha)],
    ]
    if test := ceiling.alt_test:
        result = (
            f"{'passed' if test.passed else 'failed'}: the model beats {test.winning_rate:.0%} of "
            f"{test.annotators} annotators"
        )
        rows.append([f"Alt-test, margin {test.margin}", result])
    return [table([f"On {ceiling.tasks:,} tasks with several blind labels", "Agreement"], *rows)]


def _shares(report: Report) -> Blocks:
    several = len({one.control for one in report.shares}) > 1
    rows: Rows = []
    for s in sorted(report.shares, key=lambda one: -max(one.blind or 0, one.model or 0)):
        name = f"{s.control}: {s.label}" if several else s.label
        rows.append([name, *map(percent, (s.blind, s.shown, s.model)), share(s.corrected)])
    if not rows:
        return []
    scope = (
        f"These shares describe the {max(one.tasks for one in report.shares):,} labelled tasks alone, "
        "not the corpus: the tasks that people have not reached may differ."
    )
    if (counted := max(one.blind_tasks for one in report.shares)) != report.blind.n:
        scope += (
            f" The blind shares rest on {counted:,} tasks, not on all {report.blind.n:,} blind labels: a "
            "task counts once, and only when it and its twins have all their labels."
        )
    return [scope, *_limited(["Label", "Blind labels", "Shown labels", "Model", "Corrected (PPI++)"], rows)]


def _calibration(report: Report) -> Blocks:
    if report.calibration is None:
        return []
    rows: Rows = [
        [f"{band.at_least:.0%}", f"{band.n:,}", f"{band.confidence:.0%}", share(band.agreement)]
        for band in report.calibration.bands
    ]
    error = f"Confidence is off by {report.calibration.error * 100:.0f} points on average."
    return [table(["Confidence from", "Blind labels", "Mean confidence", "Agreement"], *rows), error]


def change_blocks(report: Report) -> Blocks:
    if (change := report.change) is None:
        return []
    said = [change.cause]
    if change.unassisted:
        said.append(
            f"It has been scored on {change.scored:,} of the {change.unassisted:,} unassisted labels."
        )
    if change.scored < change.unassisted and (usage := report.usage) and usage.waiting:
        held_up = f", but {usage.problem}" if usage.problem else ""
        said.append(f"{usage.waiting:,} tasks are waiting for its answer{held_up}.")
    elif change.scored < change.unassisted:
        said.append(
            "The others were given with other choices or other data on screen, or are on tasks that were "
            "deleted, that it could not answer or that its prompt was tuned on."
        )
    if change.difference:
        said.append(
            f"On the {change.n:,} labels that score both, its agreement differs from that of "
            f"{change.previous} by {points(change.difference, 1)} points."
        )
    return [" ".join(said), "Shown labels stay with the version that was shown."]


def _versions(report: Report) -> Blocks:
    others = (f for f in report.versions if f.model_version != report.model_version)
    return _parts("Version", [Part(f.model_version, f.blind, f.shown, f.gap, f.relabels) for f in others])


def _classes(report: Report) -> Blocks:
    lowest = sorted(report.classes.items(), key=lambda pair: pair[1].recall.value)
    rows: Rows = [[name, f"{one.n:,}", share(one.recall), share(one.precision)] for name, one in lowest]
    return _limited(["Class", "Unassisted labels", "Recall", "Precision"], rows)


def _handoff(report: Report) -> Blocks:
    handoff = report.handoff
    if not handoff.round:
        return [*handoff.advice]
    part = "" if handoff.cut is None else f", where the model's confidence is at least {handoff.cut:.4g}"
    covered, rows = f"{handoff.covered:,} of {handoff.population:,}{part}", dict[str, object]()
    if handoff.errors_allowed is not None:
        rows["Wrong machine labels allowed"] = f"{handoff.errors_allowed:,}"
        rows["Tasks expected for the model" if handoff.collecting else "Tasks covered"] = (
            handoff.covered and covered
        )
        rows["Labels given for the round"] = handoff.collecting and f"{handoff.labels:,}"
    elif handoff.low is not None:
        rows["Lower bound on agreement"] = (
            f"{handoff.low:.1%}, against a threshold of {handoff.threshold:.0%}"
        )
        rows["Drawn labels that agree"] = f"{handoff.agree:,} of {handoff.labels:,}"
        rows["Tasks at stake" if handoff.collecting else "Tasks covered"] = handoff.covered and covered
    if handoff.estimated and handoff.covered and handoff.status in ("certified", "handed_off"):
        rows |= estimates_of(handoff.estimated)
    rows["Labels still expected"] = handoff.labels_expected and f"about {handoff.labels_expected:,}"
    rows["Machine labels"] = handoff.machine_labels and f"{handoff.machine_labels:,}"
    rows["Served by Label All Tasks"] = handoff.link
    if handoff.status == "revoked":
        # What the round claimed has been refuted.
        rows = {"Machine labels": rows["Machine labels"]}
    present = ([name, str(value)] for name, value in rows.items() if value)
    return [table([f"Round {handoff.round}", handoff.words], *present), *handoff.advice]


def _usage(report: Report) -> Blocks:
    blocks: Blocks = []
    if (usage := report.usage) and (usage.calls or usage.waiting or usage.problem):
        tokens = f", with {usage.input_tokens:,} prompt and {usage.output_tokens:,} reply tokens"
        said = [f"Calls so far: {usage.calls:,}{tokens if usage.input_tokens else ''}."]
        if usage.cost is not None:
            budget = f" of a budget of {usage.budget:,.2f}" if usage.budget else ""
            said.append(f"They cost {usage.cost:,.2f}{budget}.")
        said.append(f"Tasks queued: {usage.waiting:,}.")
        if usage.problem:
            said.append(f"No answers are coming, because {usage.problem}.")
        blocks.append(" ".join(said))
    failures: Rows = [
        [reason, f"{n:,}", FAILURES.get(reason, "")] for reason, n in report.model_failures.items()
    ]
    return [*blocks, *_limited(["No answer", "Tasks", "Meaning"], failures)]


def _missing(report: Report) -> Blocks:
    missing = report.missing | ({"relabels": ""} if report.relabels.revealed else {})
    rows: Rows = [[name, missing[key]] for key, name in _ESTIMATES.items() if missing.get(key)]
    return _limited(["Estimate", "Why not"], rows) if report.blind.n or report.shown.n else []


def _method(report: Report) -> Blocks:
    rule = "; ".join(f"{control} has {criterion}" for control, criterion in report.rule.items())
    return [
        "A blind label is a person's first label on a task for which they had seen no answer of the model. A "
        "shown label was given with a suggestion. Intervals are 95% and clustered by task: Wilson's for "
        "agreement, Newcombe's for gaps.",
        *([f"A label agrees with the model when {rule}."] if rule else []),
    ]
