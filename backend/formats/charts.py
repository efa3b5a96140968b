"""Charts, drawn by pygal as SVG for our own style sheet. Every page also gives their numbers as text."""

from collections.abc import Sequence
from math import ceil, floor
from typing import Any

from markupsafe import Markup
lazy import pygal

from backend.formats.text import printable
from backend.reporting.confusions import Confusions
from blind_policy.certification.status import Handoff
from blind_policy.report import Report

# A phone's width, so that the text is never scaled down.
_WIDTH = 340
_ROW = 30
_MOST_PEOPLE = 20
_LONGEST_NAME = 16


def agreement_chart(report: Report) -> Markup:
    arms = {"Blind": report.blind, "Shown": report.shown}
    bars = [(name, arm.agreement or 0, arm.low or 0, arm.high or 0) for name, arm in arms.items() if arm.n]
    return _intervals("arms", "Blind and shown agreement, in percent", bars, range(0, 101, 25))


def gaps_chart(report: Report) -> Markup:
    gaps = [(one.name, gap.value, gap.low, gap.high) for one in report.by_annotator if (gap := one.gap)]
    gaps = sorted(gaps, key=lambda bar: -bar[1])[:_MOST_PEOPLE]
    ends = [0, *(end * 100 for _, _, *both in gaps for end in both)]
    step = 10 if max(ends) - min(ends) < 50 else 25
    ticks = range(floor(min(ends) / step) * step, ceil(max(ends) / step) * step + 1, step)
    return _intervals("gaps", "The gap of each annotator, in points", gaps, ticks)


def confusion_chart(found: Confusions) -> Markup:
    counts = {(one.people, one.model): one.n for one in found.confusions}
    if not counts:
        return Markup()
    people, model = (sorted(set(side)) for side in zip(*counts, strict=True))
    chart = _chart(
        pygal.Dot,
        110 + 48 * len(people),
        x_label_rotation=30,
        margin_bottom=20,
        print_values=True,
        show_x_guides=True,
    )
    chart.x_labels = [*map(_short, model)]
    for said in people:
        chart.add(_short(said), [counts.get((said, answered)) for answered in model])
    return _inline(chart, "confusions", "Tasks by people's label, in rows, and the model's, in columns")


def progress_of(handoff: Handoff) -> dict[str, int]:
    """The labels of the audit once there is one, and before that of the round."""
    agree, n, more = handoff.agree, handoff.labels, handoff.labels_expected or 0
    if audit := handoff.audit:
        agree, n, more = audit.agree, audit.n, (audit.size - audit.n) * (handoff.status == "handed_off")
    return {"agree": agree, "disagree": n - agree, "still expected": more} if n + more else {}


def progress_chart(handoff: Handoff) -> Markup:
    if not (parts := progress_of(handoff)):
        return Markup()
    chart = _chart(pygal.HorizontalStackedBar, 60, max_scale=5, min_scale=2)
    for name, count in parts.items():
        chart.add(name, [count])
    return _inline(chart, "progress", "The blind labels so far, and those still expected")


def _intervals(
    kind: str, title: str, bars: Sequence[tuple[str, float, float, float]], ticks: range
) -> Markup:
    if not bars:
        return Markup()
    chart, upwards = _chart(pygal.HorizontalBar, 40 + _ROW * len(bars), y_labels=[*ticks]), bars[::-1]
    chart.x_labels = [_short(name) for name, *_ in upwards]
    values = [
        {
            "value": value * 100,
            "ci": {"low": low * 100, "high": high * 100},
            "node": {"data-name": _short(name)},
        }
        for name, value, low, high in upwards
    ]
    chart.add(title, values)
    return _inline(chart, kind, title)


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def _chart(kind: Any, height: int, **options: Any) -> Any:
    style = pygal.style.Style(label_font_size=12, major_label_font_size=12, value_font_size=12)
    plain = {"css": [], "js": [], "show_legend": False, "truncate_label": -1, "margin": 8, "style": style}
    return kind(width=_WIDTH, height=height, disable_xml_declaration=True, **plain, **options)


def _inline(chart: Any, kind: str, title: str) -> Markup:
    """Without pygal's style, script and tooltips, which the content policy would refuse."""
    tree = chart.render_tree()
    for parent in [*tree.iter()]:
        for child in [*parent]:
            unwanted = not isinstance(child.tag, str) or child.tag in ("defs", "title", "desc")
            if unwanted or "tooltip-overlay" in child.get("class", ""):
                parent.remove(child)
    # Its id is random, which would make the page seem to have changed at every refresh.
    del tree.attrib["id"]
    tree.attrib.update({"class": f"plot-of {kind}", "role": "img", "aria-label": title})
    return Markup(pygal.etree.etree.tostring(tree, encoding="unicode"))
