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

_TAG = re.compile(r'<View className="blind-policy-note".*?</View>\n?', re.DOTALL)
_ROOT_END = re.compile(r"</View\s*>(?=\s*(?:<!--(?:(?!-->).)*-->\s*)*\Z)", re.DOTALL | re.IGNORECASE)


def write_note(form: Form, answer: Answer) -> str:
    return (
        f"**The model disagrees.** It chose: {literal(form.words(answer.result))}\n\n"
        + (f"Its reason: {literal(answer.rationale)}\n\n" if answer.rationale.strip() else "")
        + "Keep your label, or change it and press Update."
    )


def with_tag(label_config: str, tab_path: str) -> str:
    link = quoteattr(f"[{TAB_TITLE}]({tab_path})")
    tag = (
        '<View className="blind-policy-note" style="margin-top: 1em">'
        f'<Markdown value="${NOTE_KEY}"/><Markdown value={link}/></View>\n'
    )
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
