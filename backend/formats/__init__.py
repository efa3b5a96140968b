"""The report and the certificate as text, Markdown, HTML, CSV and JSON."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from blind_policy.proof import Certificate
    from blind_policy.report import Report

MEDIA_TYPES = {
    "text": "text/plain",
    "json": "application/json",
    "markdown": "text/markdown",
    "html": "text/html",
    "csv": "text/csv",
}


def render(subject: "Report | Certificate", kind: str) -> str:
    # Imported late, and each only when it is asked for, so that the command line starts quickly.
    import msgspec

    from backend.formats import markdown, spreadsheet, text
    from backend.formats.report import report_document
    from blind_policy.report import Report

    if kind == "json":
        return msgspec.json.format(msgspec.json.encode(subject)).decode() + "\n"
    if kind == "csv":
        return spreadsheet.render(msgspec.to_builtins(subject))
    if isinstance(subject, Report):
        document = report_document(subject, anonymous=kind == "markdown")
    else:
        from backend.formats.certificate import certificate_document

        document = certificate_document(subject)
    if kind == "html":
        from backend.formats.html import page

        return page("report.html", document=document)
    return markdown.render(document) if kind == "markdown" else text.render(document)
