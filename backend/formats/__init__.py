"""Reports, certificates and other results as text, Markdown, HTML, CSV and JSON."""

lazy import msgspec

lazy from backend.formats.certificate import certificate_document
lazy from backend.formats.choosing import comparison_document, confusions_document
lazy from backend.formats.finishing import Card, card_document, estimate_document, mending_document
lazy from backend.formats.html import page
lazy from backend.formats.markdown import render as as_markdown
lazy from backend.formats.planning import plan_document, replay_document
lazy from backend.formats.report import report_document
lazy from backend.formats.spreadsheet import render as as_csv
lazy from backend.formats.text import render as as_text
lazy from backend.reporting.confusions import Confusions
lazy from blind_policy.certification.certificate import Certificate
lazy from blind_policy.certification.partial.replay import Replay
lazy from blind_policy.certification.routes import Plan
lazy from blind_policy.comparing.comparison import Comparison
lazy from blind_policy.finishing.mending import Mending
lazy from blind_policy.finishing.shares import CorpusEstimate
lazy from blind_policy.report import Report

MEDIA_TYPES = frozendict(
    text="text/plain", json="application/json", markdown="text/markdown", html="text/html", csv="text/csv"
)


type Subject = (
    Report | Certificate | Plan | Replay | Comparison | Confusions | CorpusEstimate | Mending | Card
)


def render(subject: Subject, kind: str) -> str:
    if kind == "json":
        return msgspec.json.format(msgspec.json.encode(subject)).decode() + "\n"
    if kind == "csv":
        return as_csv(msgspec.to_builtins(subject))
    if isinstance(subject, Report):
        document = report_document(subject, anonymous=kind == "markdown")
    elif isinstance(subject, Certificate):
        document = certificate_document(subject)
    elif isinstance(subject, Plan):
        document = plan_document(subject)
    elif isinstance(subject, Comparison):
        document = comparison_document(subject)
    elif isinstance(subject, Confusions):
        document = confusions_document(subject)
    elif isinstance(subject, CorpusEstimate):
        document = estimate_document(subject)
    elif isinstance(subject, Mending):
        document = mending_document(subject)
    elif isinstance(subject, Card):
        document = card_document(subject)
    else:
        document = replay_document(subject)
    if kind == "html":
        return page("report.html", document=document)
    return as_markdown(document) if kind == "markdown" else as_text(document)
