"""Each kind of control in Chromium: prefilled, an agreement if unchanged, and a disagreement if changed."""

import base64
import os
import re
import struct
import zlib
from functools import partial

import pytest
from playwright.sync_api import expect

from backend.answering.showing import prompt_for
from backend.label_studio.label_config import read_config
from blind_policy.errors import UserError
from tests.support import ROOT, eventually
from tests.support.model_server import completion
from tests.support.shipped import AUDIO, IMAGE, prediction_for, reply_to, site, task_for, templates
from tests.support.stack import gateway

TEXT = '<Text name="text" value="$text"/>'
AB = '<Choice value="Alpha" alias="1"/><Choice value="Beta"/>'
WHEN = 'visibleWhen="choice-selected" whenTagName="c" whenChoiceValue="Alpha"'


def png(size=200):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, rows = struct.pack(">IIBBBBB", size, size, 8, 0, 0, 0, 0), (b"\0" + b"\xcc" * size) * size
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


def ticked(*names):
    return lambda editor: [expect(editor.locator(f'input[name="{name}"]')).to_be_checked() for name in names]


def tick(name):
    return lambda editor: editor.locator(f'input[name="{name}"]').click()


def delete_region(editor):
    editor.page.locator(".lsf-outliner-item").first.click()
    editor.page.keyboard.press("Backspace")


CASES = {
    "alias_and_comment_box": (
        f'{TEXT}<Choices name="c" toName="text">{AB}</Choices><TextArea name="comment" toName="text"/>',
        {"label": "Alpha"}, ticked("Alpha"), tick("Beta"),
    ),
    "conditional": (
        f'{TEXT}<Choices name="c" toName="text"><Choice value="Alpha"/><Choice value="Beta"/></Choices>'
        f'<Choices name="d" toName="text" {WHEN}><Choice value="One"/><Choice value="Two"/></Choices>',
        {"label_1": "Alpha", "label_2": "Two"}, ticked("Alpha", "Two"), tick("One"),
    ),
    "nested": (
        f'{TEXT}<Choices name="c" toName="text" allowNested="true" choice="multiple">'
        f'<Choice value="Top">{AB}</Choice></Choices>',
        {"label": ["Top > Alpha"]}, ticked("Alpha"), tick("Beta"),
    ),
    "from_data": (
        f'{TEXT}<Choices name="c" toName="text" value="$options"/>',
        {"label": "Dog"}, ticked("Dog"), tick("Cat"),
    ),
    "taxonomy": (
        f'{TEXT}<Taxonomy name="c" toName="text"><Choice value="Top">{AB}</Choice><Choice value="Shop"/>'
        '</Taxonomy>',
        {"label": ["Top > Alpha", "Shop"]},
        lambda editor: expect(editor.locator(".ant-select-selection-item")).to_have_text(["Alpha", "Shop"]),
        lambda editor: editor.locator(".ant-select-selection-item-remove").first.click(),
    ),
    "rating": (
        f'{TEXT}<Rating name="c" toName="text"/>', {"label": 4},
        lambda editor: expect(editor.locator(".ant-rate-star-full")).to_have_count(4),
        lambda editor: editor.locator(".ant-rate-star").first.click(),
    ),
    "number": (
        f'{TEXT}<Number name="c" toName="text"/>', {"label": 12},
        lambda editor: expect(editor.locator("input[type=number]")).to_have_value("12"),
        lambda editor: editor.locator("input[type=number]").fill("13"),
    ),
    "spans": (
        f'<Labels name="c" toName="text"><Label value="Place"/></Labels>{TEXT}',
        {"label": [{"quote": "Lyon", "label": "Place"}]},
        lambda editor: expect(editor.locator(".htx-highlight")).to_have_text("Lyon"), delete_region,
    ),
    "text_area": (
        f'{TEXT}<TextArea name="c" toName="text"/>', {"label": "A parcel left."},
        lambda editor: expect(editor.get_by_text("A parcel left.")).to_be_visible(),
        lambda editor: (editor.locator("[name=c]").fill("More"), editor.page.keyboard.press("Enter")),
    ),
    "pairwise": (
        f'{TEXT}<Text name="other" value="$other"/><Pairwise name="c" toName="text,other" '
        'selectionStyle="color: rgb(1, 2, 3)"/>',
        {"label": "right"},
        lambda editor: expect(editor.get_by_text("Another")).to_have_css("color", "rgb(1, 2, 3)"),
        lambda editor: editor.get_by_text("Shipped from").click(),
    ),
    "other_inputs": (
        '<HyperText name="h" value="$html" inline="true"/><Paragraphs name="p" value="$dialogue"/>'
        '<Table name="t" value="$row"/>'
        f'<Image name="i" value="$image"/><Choices name="c" toName="p">{AB}</Choices>',
        {"label": "Alpha"}, ticked("Alpha"), tick("Beta"),
    ),
}  # fmt: skip
DATA = {
    "text": "🙂Shipped from Lyon.",
    "other": "Another",
    "options": [{"value": "Cat"}, {"value": "Dog"}],
    "html": "<b>Bold</b>",
    "dialogue": [{"author": "Ann", "text": "Hello"}],
    "row": {"size": 3},
    "image": "data:image/png;base64," + base64.b64encode(png()).decode(),
}


def accept_then_change(study, annotator, prefilled, change, picture):
    for position, task in enumerate(study.ids):
        annotator.quick_view(study.id, task)
        prefilled(annotator.editor)
        annotator.page.screenshot(path=picture)
        if position:
            change(annotator.editor)
        annotator.press("Submit")
        shown = eventually(lambda seen=position: (arm := study.served_report()["shown"])["n"] > seen and arm)
        assert shown["agree"] == 1
    assert shown["accept_rate"] == 0.5


@pytest.mark.parametrize("case", CASES)
def test_suggestion_is_prefilled_and_compared(case, project, annotator, model, tmp_path):
    config, reply, prefilled, change = CASES[case]
    model.behaviour = lambda _: completion(reply)
    study = project([DATA, DATA], f"<View>{config}</View>")
    study.connect("display=before_label")
    accept_then_change(study, annotator, prefilled, change, tmp_path / f"{case}.png")


def test_reveal_puts_spans_and_several_controls_in_words(project, model):
    model.behaviour = lambda _: completion({"label_1": [{"quote": "Lyon", "label": "Place"}], "label_2": 4})
    study = project(
        [DATA],
        f'<View>{CASES["spans"][0]}<Rating name="r" toName="text"/><Brush name="b" toName="text"/></View>',
    )
    assert "Brush 'b' is left alone" in study.connect("display=after_label")
    study.label(study.ids[0])
    assert 'It chose: c: "Lyon" (Place); r: 4' in eventually(lambda: study.note(study.ids[0]))


def open_suggested(study, annotator, picture):
    """Gives the suggestion that the editor was sent."""
    (stored,) = eventually(lambda: study.open(study.ids[0])["predictions"])
    annotator.quick_view(study.id, study.ids[0])
    expect(annotator.page.locator(".lsf-bottombar button", has_text="Submit").first).to_be_enabled()
    regions = {item["id"] for item in stored["result"] if item["type"] in REGIONS.findall(item["type"])}
    expect(annotator.page.locator(".lsf-outliner-item")).to_have_count(len(regions))
    annotator.page.wait_for_load_state("networkidle")
    annotator.page.screenshot(path=picture)
    return stored["result"]


def assert_agrees(study, annotator):
    annotator.press("Submit")
    shown = eventually(lambda: (arm := study.served_report()["shown"])["n"] and arm)
    assert (shown["agree"], shown["accept_rate"]) == (1, 1)


REGIONS = re.compile(r".*labels|.*rectangle|polygon")
LABEL = '<Label value="Place"/>'
NEW_KINDS = {
    "shapes": '<View><Image name="i" value="$i"/><Relations><Relation value="near"/></Relations>'
    + "".join(
        f'<{tag}Labels name="{tag}" toName="i">{LABEL}</{tag}Labels>'
        for tag in ("Polygon", "Ellipse", "KeyPoint")
    )
    + "</View>",
    "span_questions": f'<View>{TEXT}<Labels name="c" toName="text">{LABEL}</Labels>'
    '<Choices name="d" toName="text" '
    f'perRegion="true" required="true">{AB}</Choices><TextArea name="e" toName="text" perRegion="true" '
    'required="true"/><Rating name="f" toName="text" perRegion="true"/></View>',
}
# One template for each further kind. TEMPLATES=all takes every one that Community's editor can open.
SHIPPED = [
    "relation-extraction", "intent-classification-and-slot-filling", "llm-ranker", "visual-ranker",
    "automatic-speech-recognition", "intent-classification", "optical-character-recognition",
    "semantic-segmentation-with-masks", "multipage-documents", "outliers-anomaly-detection",
    "video-frame-classification", "video-object-tracking",
]  # fmt: skip
if os.environ.get("TEMPLATES") == "all":
    SHIPPED = [name for name, config in templates().items() if not re.search("<Chat|<OcrLabels", config)]


@pytest.mark.parametrize("name", [*NEW_KINDS, *SHIPPED])
def test_suggestion_that_is_accepted_untouched_agrees(name, project, annotator, model, tmp_path):
    config = NEW_KINDS.get(name) or templates()[name]
    data, source = task_for(config), []
    study = project(0, config)
    if read_config(config).form.narrowed((), True).controls:
        model.behaviour = lambda asked: completion(
            reply_to(asked["response_format"]["json_schema"]["schema"])
        )
        data = {
            key: uploaded(study, value) if value in (IMAGE, AUDIO) else value for key, value in data.items()
        }
    else:
        model.behaviour = lambda _: (200, {"results": [{"result": prediction_for(config, data)}]})
        source = [f"source_url={model.variables['OPENAI_BASE_URL']}"]
    study.add([data])
    study.connect("display=before_label", *source)
    assert open_suggested(study, annotator, tmp_path / f"{name}.png")
    if name in ("relation-extraction", "intent-classification-and-slot-filling"):
        expect(annotator.editor.locator(".htx-highlight")).to_have_text(["Lyon", "Oslo"])
    assert_agrees(study, annotator)


def uploaded(study, address, content=None):
    """The backend fetches only Label Studio's own files, and its samples are none of them."""
    content = content or (site() / "core/static_build" / address.removeprefix("/static/")).read_bytes()
    scratch = study.call("POST", "/api/projects/", {"title": "Files"})["id"]
    files = {"file": (address.rpartition("/")[2], content)}
    study.server.api.post(f"/api/projects/{scratch}/import?commit_to_project=false", files=files)
    (upload,) = study.call("GET", f"/api/projects/{scratch}/file-uploads", all="true")
    return "/data/upload/" + upload["file"].rpartition("upload/")[2]


PAGE = (
    "<!doctype html>\r\n<html>\r\n<head><title>Lyon</title><style>b {color: red}</style></head>\r\n<body>\r\n"
    "<!-- Lyon --><script>Lyon</script><h1>🙂 A&amp;B<br>Lyon</h1>\r\n<pre>\r\n x</pre><p hidden>Lyon</p>"
    "<table>\n<tr><td>1</td><td>from\n   <b>Ly</b>on</td></tr></table><style>i {}</style>"
    "<p>to Orle\u0301ans</p></body></html>"
)


@pytest.mark.parametrize("inline", ["false", "true"])
def test_span_of_a_page_is_highlighted_where_the_model_meant(inline, project, annotator, model, tmp_path):
    quotes = {"Lyon": "1 from", "Orléans": "to"}
    spans = [{"quote": quote, "before": before, "label": "Place"} for quote, before in quotes.items()]
    model.behaviour = lambda _: completion({"label": spans})
    labels = f'<HyperTextLabels name="c" toName="h">{LABEL}</HyperTextLabels>'
    study = project([{"h": PAGE}], f'<View>{labels}<HyperText name="h" value="$h" inline="{inline}"/></View>')
    study.connect("display=before_label")
    open_suggested(study, annotator, tmp_path / "page.png")
    drawn = annotator.editor if inline == "true" else annotator.editor.frame_locator("iframe")
    expect(drawn.locator(".htx-highlight")).to_have_text(["Ly", "on", "Orle\u0301ans"])
    assert_agrees(study, annotator)


def test_span_of_a_file_with_a_byte_order_mark_is_highlighted(project, annotator, model, tmp_path):
    model.behaviour = lambda _: completion({"label": [{"quote": "Oslo", "before": "to", "label": "City"}]})
    study = project(0, (ROOT / "tests/cases/bom.xml").read_text())
    study.add([{"text": uploaded(study, "bom.txt", (ROOT / "tests/cases/bom.txt").read_bytes())}])
    study.connect("display=before_label")
    open_suggested(study, annotator, tmp_path / "bom.png")
    assert annotator.editor.locator(".htx-highlight").text_content() == "Oslo"
    assert_agrees(study, annotator)


def test_prompt_is_shown_as_it_is_sent_and_exposes_nothing(project, stack, model):
    study = project(2)
    study.connect("display=before_label", "prepare_ahead=0")
    shown = partial(prompt_for, stack.store, gateway(study.server.url, study.server.token), study.uid)
    first, second = shown(None), shown(study.ids[1])
    with pytest.raises(UserError, match="has no task 99999"):
        shown(99999)
    assert not model.requests and not any(task.exposures for task in study.records().values())
    study.open(study.ids[1])
    assert first != second and all(message["content"] in second for message in model.requests[0]["messages"])
