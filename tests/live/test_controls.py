"""Each kind of control in Chromium: prefilled, an agreement if unchanged, and a disagreement if changed."""

import base64
import struct
import zlib

import pytest
from playwright.sync_api import expect

from tests.support import eventually
from tests.support.model_server import completion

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
