"""The note that shows the model's answer on a task, the tag that displays it and the tab that lists it."""

import re
from typing import Any
from xml.sax.saxutils import quoteattr

from backend.label_studio.markup import Element, elements
from blind_policy.content import NOTE_KEY, literal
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
_CLASS = "blind-policy-note"
_LINK = re.compile(rf"\[{TAB_TITLE}\]\(\S*\)")
_ROOT_END = re.compile(r"</View\s*>(?=\s*(?:<!--(?:(?!-->).)*-->\s*)*\Z)", re.DOTALL | re.IGNORECASE)


def has_markdown(release: str) -> bool:
    """Whether that release has the Markdown tag. One that does not could not open the editor at all."""
    number = re.match(r"1\.(\d+)", release)
    return number is not None and int(number[1]) >= 22


def write_note(label_config: str, form: Form, answer: Answer) -> str:
    markdown = any(
        tag.kind == "markdown" and _value(label_config, tag) == f"${NOTE_KEY}"
        for tag in elements(label_config)
    )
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
    """A tag of ours that still does its job stays where, and as, people have put it."""
    link = quoteattr(f"[{TAB_TITLE}]({tab_path})")
    inside = f"{_MARKDOWN}<Markdown value={link}/>" if markdown else _PLAIN
    tag = f'<View className="{_CLASS}" style="margin-top: 1em">{inside}</View>\n'
    if _shown(label_config) == _shown(tag):
        return label_config
    bare = without_tag(label_config)
    end = _ROOT_END.search(bare)
    if end is None:
        raise UserError("The label config must be wrapped in one <View> tag.")
    return bare[: end.start()] + tag + bare[end.start() :]


def without_tag(label_config: str) -> str:
    """Whatever people have put inside our View stays in its place."""
    views, parts = _ours(label_config)
    edits = [(tag.opening.start, tag.closing.stop, "") for tag in parts]
    for view in views:
        start, end = view.opening.start, view.closing.stop
        if _serves_others(view):
            edits.append((start, view.opening.stop, label_config[view.opening].replace(_CLASS, "")))
        else:
            end += label_config.startswith("\n", end)
            edits += [(start, view.opening.stop, ""), (view.closing.start, end, "")]
    openings = {view.opening.start for view in views}
    kept, position = [], 0
    for start, end, text in sorted(edits):
        before = label_config[position:start]
        # The indentation inside our View goes with it.
        kept += [before if start in openings else before.rstrip(), text]
        position = end
    return "".join(kept) + label_config[position:]


def _ours(label_config: str) -> tuple[list[Element], list[Element]]:
    """Our Views, and the tags in them that show the note and the link."""
    views, parts = [], []
    within: set[Element | None] = set()
    for tag in elements(label_config) if _CLASS in label_config else ():
        if tag.kind == "view" and _CLASS in tag.attributes.get("classname", "").split():
            views.append(tag)
            within.add(tag)
        elif tag.parent in within:
            within.add(tag)
            value = _value(label_config, tag)
            if tag.kind in ("markdown", "header") and (value == f"${NOTE_KEY}" or _LINK.fullmatch(value)):
                parts.append(tag)
    return views, parts


def _shown(label_config: str) -> list[tuple[str, str]]:
    return sorted((tag.kind, _value(label_config, tag)) for tag in _ours(label_config)[1])


def _value(label_config: str, tag: Element) -> str:
    if tag.has_children:
        return ""
    return (tag.attributes.get("value") or label_config[tag.opening.stop : tag.closing.start]).strip()


def _serves_others(view: Element) -> bool:
    """People may have made it the root, or given it a class or a condition for their own tags."""
    plain = view.attributes.keys() <= {"classname", "style"} and view.attributes["classname"].split() == [
        _CLASS
    ]
    return view.parent is None or not plain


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
