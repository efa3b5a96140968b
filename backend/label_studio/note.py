"""The tag that displays a task's note and the project's notice, and the layout of a tab."""

import re
from functools import lru_cache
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
_NOTICE = "blind-policy-notice"
# Older releases put a link to the tab beside the note.
_LINK = re.compile(rf"\[{TAB_TITLE}\]\(\S*\)")
_ROOT_END = re.compile(r"</View\s*>(?=\s*(?:<!--(?:(?!-->).)*-->\s*)*\Z)", re.DOTALL | re.IGNORECASE)


def has_markdown(release: str) -> bool:
    """Whether that release has the Markdown tag. One that does not could not open the editor at all."""
    number = re.match(r"1\.(\d+)", release)
    return number is not None and int(number[1]) >= 22


@lru_cache(maxsize=256)
def shows_markdown(label_config: str) -> bool:
    return any(
        tag.kind == "markdown" and _value(label_config, tag) == f"${NOTE_KEY}"
        for tag in elements(label_config)
    )


def quoted(label_config: str, text: str) -> str:
    """Plain text looks the same, and holds no HTML or link if an upgrade shows it as Markdown later."""
    if shows_markdown(label_config):
        return literal(text)
    return re.sub(r"[<\]]", "\\g<0>\N{ZERO WIDTH SPACE}", text)


def write_note(label_config: str, form: Form, answer: Answer) -> str:
    """The model's side of a note."""
    reason = f"\n\nIts reason: {quoted(label_config, answer.rationale)}" if answer.rationale.strip() else ""
    return f"It chose: {quoted(label_config, form.words(answer.result))}{reason}"


def _notice(address: str) -> str:
    """Of all that the address holds, it shows the element whose class ends the address."""
    ours = f"#{_NOTICE} .{address.rpartition('=')[2]}"
    style = (
        f"#{_NOTICE} style + div * {{ font-size: 0; line-height: 0; visibility: hidden }} "
        f"{ours}, {ours} * {{ font-size: 1rem; line-height: 1.5; visibility: visible }} "
        f"{ours} p {{ margin: 0 0 .5em; padding: .5em .75em; border-left: 4px solid orange; "
        "background: rgb(255 165 0 / .12) } "
        f"{ours} a {{ text-decoration: underline }} "
        # Beside a note, the notice would mostly point to that very note.
        f".{_CLASS}:has(strong) {ours} p {{ display: none }}"
    )
    return (
        f'<View className="{_CLASS}" idAttr="{_NOTICE}"><Style>{style}</Style>'
        f'<HyperText name="{_NOTICE}" value={quoteattr(address)} valueType="url" inline="true" '
        'clickableLinks="true" selectionEnabled="false"/></View>'
    )


def with_tag(label_config: str, notice_address: str, markdown: bool) -> str:
    """A tag of ours that still does its job stays where, and as, people have put it."""
    note, notice = _MARKDOWN if markdown else _PLAIN, notice_address and _notice(notice_address)
    tag = f'<View className="{_CLASS}" style="margin-top: 1em">{note}{notice}</View>\n'
    if _shown(label_config) == _shown(tag):
        return label_config
    views, parts = _ours(label_config)
    kept = _cut(
        label_config,
        [view for view in views if view.attributes.get("idattr") == _NOTICE],
        [part for part in parts if _value(label_config, part) != f"${NOTE_KEY}"],
    )
    if len(notes := _ours(kept)[1]) == 1 and (notes[0].kind == "markdown") == markdown:
        return kept[: notes[0].closing.stop] + notice + kept[notes[0].closing.stop :]
    bare = without_tag(label_config)
    end = _ROOT_END.search(bare)
    if end is None:
        raise UserError("The label config must be wrapped in one <View> tag.")
    return bare[: end.start()] + tag + bare[end.start() :]


def without_tag(label_config: str) -> str:
    """Whatever people have put inside our View stays in its place."""
    return _cut(label_config, *_ours(label_config))


def _cut(label_config: str, views: list[Element], parts: list[Element]) -> str:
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
    """Our Views, and the tags in them that show the note and the notice."""
    views, parts = [], []
    within: set[Element | None] = set()
    for tag in elements(label_config) if _CLASS in label_config else ():
        if tag.kind == "view" and _CLASS in tag.attributes.get("classname", "").split():
            views.append(tag)
            within.add(tag)
        elif tag.parent in within:
            within.add(tag)
            value = _value(label_config, tag)
            if (
                (tag.kind in ("markdown", "header") and (value == f"${NOTE_KEY}" or _LINK.fullmatch(value)))
                or tag.attributes.get("name") == _NOTICE
                or (tag.kind == "style" and value.startswith(f"#{_NOTICE} "))
            ):
                parts.append(tag)
    return views, parts


def _shown(label_config: str) -> list[tuple[str, str]]:
    parts = _ours(label_config)[1]
    return sorted((tag.kind, " ".join(_value(label_config, tag).split())) for tag in parts)


def _value(label_config: str, tag: Element) -> str:
    if tag.has_children:
        return ""
    return (tag.attributes.get("value") or label_config[tag.opening.stop : tag.closing.start]).strip()


def _serves_others(view: Element) -> bool:
    """People may have made it the root, or given it a class or a condition for their own tags."""
    extra = view.attributes.keys() - {"classname", "style"}
    extra -= {"idattr"} if view.attributes.get("idattr") == _NOTICE else set()
    return view.parent is None or bool(extra) or view.attributes["classname"].split() != [_CLASS]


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
