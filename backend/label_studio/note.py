"""The note that shows the model's answer on a task, the tag that displays it and the tab that lists it."""

import re
from typing import Any
from xml.sax.saxutils import quoteattr

from backend.formats.markdown import literal
from blind_policy.content import NOTE_KEY
from blind_policy.errors import UserError
from blind_policy.form import Form
from blind_policy.ledger import Answer

TAB_TITLE = "Disagreements"
TAB_FILTER = {
    "conjunction": "and",
    "items": [
        {"filter": f"filter:tasks:data.{NOTE_KEY}", "operator": "empty", "type": "String", "value": False}
    ],
}

_MARKDOWN = f'<Markdown value="${NOTE_KEY}"/>'
_PLAIN = f'<Header value="${NOTE_KEY}" size="5" style="white-space: pre-wrap; font-weight: normal"/>'
_TAG = re.compile(r'<View className="blind-policy-note".*?</View>\n?', re.DOTALL)
_ROOT_END = re.compile(r"</View\s*>(?=\s*(?:<!--(?:(?!-->).)*-->\s*)*\Z)", re.DOTALL | re.IGNORECASE)


def has_markdown(release: str) -> bool:
    """Whether that release has the Markdown tag. One that does not could not open the editor at all."""
    number = re.match(r"1\.(\d+)", release)
    return number is not None and int(number[1]) >= 22


def write_note(label_config: str, form: Form, answer: Answer) -> str:
    markdown = _MARKDOWN in label_config
    quote, bold = (literal, "**") if markdown else (_inert, "")
    return (
        f"{bold}The model disagrees.{bold} It chose: {quote(form.words(answer.result))}\n\n"
        + (f"Its reason: {quote(answer.rationale)}\n\n" if answer.rationale.strip() else "")
        + "Keep your label, or change it and press Update."
    )


def _inert(text: str) -> str:
    """Looks the same, and holds no HTML or link if an upgraded Label Studio shows it as Markdown later."""
    return re.sub(r"[<\]]", "\\g<0>\N{ZERO WIDTH SPACE}", text)


def with_tag(label_config: str, tab_path: str, markdown: bool) -> str:
    link = quoteattr(f"[{TAB_TITLE}]({tab_path})")
    inside = f"{_MARKDOWN}<Markdown value={link}/>" if markdown else _PLAIN
    tag = f'<View className="blind-policy-note" style="margin-top: 1em">{inside}</View>\n'
    bare = without_tag(label_config)
    end = _ROOT_END.search(bare)
    if end is None:
        raise UserError("The label config must be wrapped in one <View> tag.")
    return bare[: end.start()] + tag + bare[end.start() :]


def without_tag(label_config: str) -> str:
    return _TAG.sub("", label_config)


def tab(title: str, filters: dict[str, Any] | None = None) -> dict[str, Any]:
    """A Data Manager tab that opens on the task's text. Without this, it shows every column first."""
    hidden = [
        *("inner_id", "cancelled_annotations", "total_predictions", "annotations_results", "annotations_ids"),
        *("predictions_score", "predictions_model_versions", "predictions_results", "file_upload"),
        *("storage_filename", "created_at", "updated_at", "updated_by", "avg_lead_time", "draft_exists"),
    ]
    columns = [f"tasks:{name}" for name in hidden]
    beside_editor = [*columns, "tasks:completed_at", "tasks:total_annotations", "tasks:annotators"]
    return {
        "title": title,
        "hiddenColumns": {"explore": columns, "labeling": [*beside_editor, f"tasks:data.{NOTE_KEY}"]},
        "filters": filters or {"conjunction": "and", "items": []},
    }
