"""The wording of `estimate`, of `mend` and of the dataset card."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from backend.formats.document import Blocks, Document, Lines, Section, Value, table
from backend.formats.figures import percent, points, share
from blind_policy.certification.audit import Audit
from blind_policy.estimates import Interval
from blind_policy.finishing.mending import Mending
from blind_policy.finishing.resolution import ORIGINS, Origin
from blind_policy.finishing.shares import CorpusEstimate, Shares
from blind_policy.report import Report
from blind_policy.report.agreement import Arm
from blind_policy.study import ModelVersion

_CLASSES = 50


class Certified(NamedTuple):
    round: int
    claim: str
    revoked: bool
    audit: Audit


class Card(Struct):
    """`versions` are those that gave suggestions or machine labels. `turned` counts labels."""

    report: Report
    sources: dict[Origin, int]
    versions: dict[str, ModelVersion]
    certificates: list[Certified]
    turned: Interval | None


def _shares(found: Shares, margin: float) -> Blocks:
    if found.shares is None:
        return [f"There is no estimate, because {found.reason}."]
    largest = sorted(found.shares.items(), key=lambda pair: -pair[1].value)[:_CLASSES]
    rows: Iterator[list[str | Value]] = ([name, share(interval)] for name, interval in largest)
    precision = f"Every share is within {margin * 100:g} points."
    if found.more_labels:
        precision = (
            f"About {found.more_labels:,} more labels would bring every share within {margin * 100:g} points."
        )
    return [table(["Class", "Share, with its 95% interval"], *rows), precision]


def estimate_document(found: CorpusEstimate) -> Document:
    lead = f"There is no estimate yet, because {found.reason}."
    warnings, sections = [], []
    if found.shares is not None:
        helped = " and the model's labels on the rest" if found.model_version else ""
        lead = (
            f"These are the shares that unassisted people would give all {found.population:,} tasks, from a "
            f"uniform sample of {found.n:,}{helped}."
        )
        sections = [Section("All tasks", _shares(found, found.margin))]
        for name, own in found.groups.items():
            title = f"{found.by} {name}: {own.population:,} tasks, {own.n:,} sampled"
            sections.append(Section(title, _shares(own, found.margin)))
        if not found.model_version:
            warnings.append("The model has not answered every task. Its answers would narrow the intervals.")
    if found.left_out:
        warnings.append(
            f"{found.left_out:,} tasks are left out, since they had labels or predictions before any draw."
        )
    return Document(
        f"Class shares of project {found.project}",
        f"{found.population:,} tasks",
        lead,
        warnings,
        [],
        sections,
    )


def _turned(turned: Interval, shown: int) -> str:
    return (
        f"The suggestion turned about {turned.value:,.0f} ({turned.low:,.0f} to {turned.high:,.0f}) of the "
        f"{shown:,} labels that were given with one."
    )


def mending_document(found: Mending) -> Document:
    lead = f"How many labels the suggestion turned is not known: {found.reason}."
    if found.turned:
        lead = _turned(found.turned, found.shown)
    gains = zip(found.steps, [0.0, *(step.mended for step in found.steps)], strict=False)
    rows = (
        [f"{step.tasks:,}", f"{step.mended:,.0f}", f"{step.mended - before:,.0f}"] for step, before in gains
    )
    sections = []
    if found.steps:
        header = ["Second labels, likeliest first", "Labels expected to be mended", "Gained by the last step"]
        sections.append(Section("What second labels would buy", [table(header, *rows)]))
    if found.waiting or found.done:
        so_far = f"{found.done:,} second labels are in, and {found.changed:,} differ from the suggestion."
        sections.append(Section("So far", [f"{so_far} {found.waiting:,} tasks are waiting for one."]))
    subtitle = f"{found.candidates:,} tasks have only labels that took the suggestion"
    return Document(f"Anchored labels in project {found.project}", subtitle, lead, [], [], sections)


def _arm(arm: Arm) -> str:
    return (
        f"{percent(arm.agreement)} ({percent(arm.low)} to {percent(arm.high)}), of {arm.n:,} labels"
        if arm.n
        else "-"
    )


def _agreement(card: Card) -> Blocks:
    report, ceiling = card.report, card.report.ceiling
    people = f"{share(ceiling.human_human).text}, on {ceiling.tasks:,} tasks" if ceiling else "not measured"
    rows = [
        ["Blind agreement, of labels given without a suggestion", _arm(report.blind)],
        ["Shown agreement, of labels given with one", _arm(report.shown)],
        [
            "The anchoring gap between them, in points",
            points(report.gap, 1) if report.gap else "not measured",
        ],
        ["People with each other, on blind tasks", people],
    ]
    if headline := report.headline:
        value = f"{percent(headline.value)} ({percent(headline.low)} to {percent(headline.high)})"
        rows.insert(0, [f"The model with unassisted people, on {headline.describes}", value])
    blocks: Blocks = [
        f"These are for {report.model_version}, with 95% intervals.",
        table(["Agreement", "Value"], *rows),
    ]
    if card.turned:
        mended = sum(figures.second.n - figures.second.agree for figures in report.versions)
        shown = sum(figures.shown.n for figures in report.versions)
        blocks.append(f"{_turned(card.turned, shown)} A second, unassisted label replaced {mended:,}.")
    return blocks


def _certificate(own: Certified) -> str:
    return (
        f"Round {own.round}: {own.claim} Its audit has {own.audit.n:,} of {own.audit.size:,} blind labels, "
        f"of which {own.audit.agree:,} agree.{' That revoked the certificate.' * own.revoked}"
    )


def _model(name: str, version: ModelVersion) -> Blocks:
    if not version.prompt:
        return [f"{name} is a source of answers that takes no prompt from blind-policy."]
    prompt = [*version.prompt.splitlines(), *["", *version.examples.splitlines()] * bool(version.examples)]
    return [f"{name} is the model {version.source.name}, with this prompt.", Lines(prompt)]


def card_document(card: Card) -> Document:
    report, total = card.report, sum(card.sources.values())
    missing = card.sources.get("none", 0) + card.sources.get("unresolved", 0)
    sources = (
        [name, f"{card.sources[name]:,}", meaning]
        for name, meaning in ORIGINS.items()
        if name in card.sources
    )
    recall: Iterator[list[str | Value]] = (
        [name, f"{own.n:,}", share(own.recall), share(own.precision)] for name, own in report.classes.items()
    )
    commands = [
        f"blind-policy export {report.project} -o study.json",
        "blind-policy report study.json",
        *(f"blind-policy certificate study.json --round {own.round}" for own in card.certificates),
    ]
    sections: dict[str, Blocks] = {
        "Where the labels come from": [table(["source", "Tasks", "Meaning"], *sources)],
        "Agreement": _agreement(card),
        "The model by class": [table(["Class", "Unassisted labels", "Recall", "Precision"], *recall)]
        * bool(report.classes),
        "Certificates": [_certificate(own) for own in card.certificates],
        "The model": [block for pair in card.versions.items() for block in _model(*pair)],
        "To recompute these figures": [
            "The first command writes every label with its provenance. The others need only that file.",
            Lines(commands),
        ],
    }
    lead = f"{total - missing:,} of {total:,} tasks have a label."
    subtitle = "A dataset card. Agreement is with unassisted people, and is not accuracy."
    present = [Section(title, blocks) for title, blocks in sections.items() if blocks]
    return Document(report.title, subtitle, lead, [], [], present)
