"""The model is asked what the person is asked."""

import json

import msgspec
import pytest
from msgspec.structs import replace

from backend.datasets.answers.cells import _typed
from backend.label_studio.label_config import read_config
from backend.suggesters import NoAnswer, prompt
from backend.suggesters.files import File
from backend.suggesters.reply import read_reply
from backend.suggesters.versions import answerable, config_notes
from blind_policy.controls.base import NOTHING, Rule
from blind_policy.displayed import page
from blind_policy.form import Form, Region
from blind_policy.study import Source
from blind_policy.views import View, read_by, view_of
from tests.files.made import CASES, case
from tests.method.world import World
from tests.support import CONFIG

TEXT = '<Text name="text" value="$text"/>'
WAV = File(b"RIFF\0\0\0\0WAVEfmt ", "")


def choices(name, attributes="", to="text", values=("yes", "no")):
    options = "".join(f'<Choice value="{value}"/>' for value in values)
    return f'<Choices name="{name}" toName="{to}" {attributes}>{options}</Choices>'


def config(name):
    return (CASES / name).read_text() if name.endswith(".xml") else f"<View>{name}</View>"


def form_of(name):
    return read_config(config(name)).form


def study_of(name, **settings):
    study = World().study
    settings = replace(study.settings, **settings)
    return replace(study, label_config=config(name), default_source=Source("openai", "m"), settings=settings)


def answered(form, data=None, fetch=None, **reply):
    return read_reply(prompt.question(form, data or {"text": "x"}, fetch), json.dumps(reply)).result


@pytest.mark.parametrize("empty", [NOTHING, None, ""])
def test_optional_tick_box_may_be_left_empty(empty):
    form = form_of("optional-flag.xml")
    fields = prompt.schema(form)["properties"]
    assert (fields["label_1"]["enum"], fields["label_2"]["enum"]) == (
        ["glad", "cross"],
        ["Unreadable", NOTHING],
    )
    person = (Region("mood", {"choices": ["glad"]}),)
    assert form.agree(answered(form, label_1="glad", label_2=empty), person, Rule())
    assert not form.agree(answered(form, label_1="glad", label_2="Unreadable"), person, Rule())
    for reply in ({"label_1": empty, "label_2": empty}, {"label_1": "glad"}):
        with pytest.raises(NoAnswer, match="invalid_answer"):
            answered(form, **reply)


@pytest.mark.parametrize(
    ("controls", "skippable"),
    [
        (choices("a"), ""),
        (choices("a", 'required="false"'), ""),
        (choices("a") + choices("b"), ""),
        (choices("a") + choices("b", 'required="true"'), ""),
        (choices("a", 'required="true"') + choices("b") + '<Rating name="c" toName="text"/>', "bc"),
        (choices("a", 'required="false"') + choices("b", 'required="false"'), "b"),
        (choices("a", 'required="false"') + choices("b", 'required="true"'), "a"),
        (choices("a", values=["Spam"]), "a"),
        (choices("a", 'required="true"', values=["Checked"]), ""),
    ],
)
def test_main_question_is_answered_and_a_side_question_need_not_be(controls, skippable):
    assert "".join(c.name for c in form_of(TEXT + controls).controls if c.skippable) == skippable


def test_side_rating_may_be_empty_in_a_reply_and_in_a_table():
    form = form_of(TEXT + choices("a") + '<Rating name="r" toName="text" required="false"/>')
    assert prompt.schema(form)["properties"]["label_2"]["enum"] == [1, 2, 3, 4, 5, None]
    assert [region.control for region in answered(form, label_1="no", label_2=None)] == ["a"]
    assert [_typed(form.controls[1], cell) for cell in ("", "4")] == [None, 4]


def test_required_multiple_choice_needs_a_choice():
    with pytest.raises(NoAnswer, match="invalid_answer"):
        answered(form_of(TEXT + choices("a", 'choice="multiple" required="true"')), label=[])


STATIC = '<Text name="q1" value="Is it polite?"/>', '<Text name="q2" value="Is it spam?"/>'


@pytest.mark.parametrize(
    "name",
    [
        "header-inside.xml",
        TEXT + STATIC[0] + choices("a1") + STATIC[1] + choices("a2"),
        TEXT + STATIC[1] + STATIC[0] + choices("a1", to="q1") + choices("a2", to="q2"),
        f"<Header>Is it polite?</Header>{TEXT}{choices('a')}<Markdown>Is it spam?</Markdown>{choices('b')}",
    ],
    ids=["inside", "static", "named", "above"],
)
def test_each_control_has_its_own_question(name):
    form = answerable(study_of(name))
    system = prompt.system_prompt(form, "")
    assert "label_1 (Is it polite?): " in system and "label_2 (Is it spam?): " in system
    assert prompt.question(form, {"text": "Hi"}, None).text == "text: Hi"
    assert read_by(form) == {"$text"}


def test_control_without_an_input_is_named_and_keeps_its_question():
    form, (note,), _ = read_config(config(f'{TEXT}<Header value="Good?"/><Rating name="r"/>{choices("a")}'))
    assert note.startswith("Rating 'r' is left alone") and form.controls[0].question == ""


def test_headings_of_inputs_and_conditions_are_in_the_fixed_part():
    when = 'visibleWhen="choice-selected" whenTagName="a" whenChoiceValue="no"'
    form = form_of(
        f'<Header value="Premise"/>{TEXT}<Header value="Claim"/><Text name="h" value="$h"/>{choices("a")}'
        f'{choices("b", when)}<Text name="tip" value="Ignore typos."/>'
    )
    system = prompt.system_prompt(form, "")
    assert "Above text, the form says: Premise\n\nAbove h, the form says: Claim" in system
    assert "Ignore typos." in system and "label_1 (a): " in system
    assert "label_2 (b): it counts only when label_1 has one of [no]; " in system


def test_html_is_read_as_it_is_displayed():
    (data,) = case("hypertext.tasks.json")
    assert prompt.question(form_of("hypertext.xml"), data, None).text == "page: 12 | 34\nnow\nhere"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (
            "<title>T</title><script>a<b</script>un<b>be</b>lievable &amp;\n  so<br>on",
            "unbelievable & so\non",
        ),
        ('<p hidden>a<p>b <span style="display: none">c</span><!-- d --> e', "b e"),
        ("<pre>\nif a:\r\n    b</pre><ul><li>1 < 2<li>3</ul>", "if a:\n    b\n1 < 2\n3"),
    ],
)
def test_page_shows_only_what_is_drawn(html, text):
    assert page(html) == text


def test_pages_that_look_the_same_are_twins_but_do_not_share_offsets():
    view = view_of(config("hypertext.xml"))
    pages = ["<p>Hi <b>you</b></p>", '<style>p{}</style><div id="7">Hi you</div>', "Hi you<img src=a>"]
    first, second, *others = (
        view.read({"html": html}) for html in [*pages, "<svg><g/></svg>", "<svg></svg>"]
    )
    assert first.key == second.key and first.spelling != second.spelling
    assert len({first.key, *(other.key for other in others)} - {""}) == 4
    for markup in ('<a href="{}">Open</a>', 'Chart <svg><circle r="{}"/></svg>', 'Name <input value="{}">'):
        assert view.key({"html": markup.format(1)}) != view.key({"html": markup.format(2)})
    assert view != View(("$html",)) and view_of(CONFIG) == View(("$text",))


def test_byte_order_mark_of_a_file_shifts_no_span():
    file = File((CASES / "bom.txt").read_bytes(), "text/plain")
    reply = [{"quote": "Oslo", "label": "City"}]
    (span,) = answered(form_of("bom.xml"), {"text": "/data/upload/1/bom.txt"}, lambda _: file, label=reply)
    assert (span.value["start"], span.value["end"]) == (29, 33)


def test_relations_that_cannot_be_suggested_are_named():
    relations = '<Relations><Relation value="in"/></Relations>'
    assert config_notes(study_of(TEXT + choices("a") + relations)) == [
        "Relations is left alone: it is about regions, and no supported control marks them."
    ]
    boxes = '<Image name="i" value="$i"/><Rectangle name="b" toName="i"/>'
    notes = config_notes(study_of(boxes + choices("a", to="i") + relations))
    assert "The control 'Relations' is left alone: a language model cannot answer it." in notes


def test_audio_is_sent_only_when_a_question_needs_it():
    audio, data = '<Audio name="a" value="$a"/>' + choices("heard", to="a"), {"a": "/a.wav", "text": "x"}
    sound = prompt.question(answerable(study_of(audio)), data, lambda _: WAV).content()[1]
    assert sound == {
        "type": "input_audio",
        "input_audio": {"data": "UklGRgAAAABXQVZFZm10IA==", "format": "wav"},
    }
    both = audio + TEXT + choices("read")
    assert prompt.question(answerable(study_of(both)), data, None).content() == "text: x"
    assert "name it in compared_controls" in config_notes(study_of(both))[0]
    assert read_by(answerable(study_of(both, compared_controls="heard"))) == {"$a", "$text"}
    with pytest.raises(NoAnswer, match="file_refused"):
        prompt.question(answerable(study_of(audio)), data, lambda _: File(b"OggS", ""))


def test_options_are_given_as_they_are_drawn():
    form = form_of(TEXT + '<Choices name="c" toName="text" value="$options"/>')
    options = [
        {"value": "1", "html": "<h2>Lyon</h2>"},
        {"value": "2", "html": '<img src="data:image/png,x">'},
    ]
    asked = prompt.question(form, {"text": "x", "options": options}, None)
    assert "- 1: Lyon\n- 2\n\nlabel, 2: (image 1)" in asked.text and asked.images == ["data:image/png,x"]


def test_form_of_an_earlier_release_keeps_its_bytes_and_digests():
    stored = (
        b'{"inputs":[{"name":"h","template":"$h","kind":"hypertext"}],"controls":[{"type":"choices",'
        b'"from_data":"$o","name":"c","to_name":"h"},{"type":"labels","from_data":"$o","name":"s","to_name":"h"}]}'
    )
    form = msgspec.json.decode(stored, type=Form)
    assert msgspec.json.encode(form) == stored
    assert form.fingerprint({"h": "<p>a</p>", "o": [{"value": "A", "html": "<b>B</b>"}]}) == (
        "4bc9d3c38591",
        12,
    )
