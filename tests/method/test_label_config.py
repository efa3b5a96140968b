import pytest

from backend.label_studio.label_config import read_config
from backend.label_studio.note import has_markdown, with_tag, without_tag, write_note
from blind_policy.controls.base import Rule
from blind_policy.errors import UserError
from blind_policy.ledger import Answer
from tests.method.world import result
from tests.support import CONFIG


def config(controls):
    return f'<View><Text name="text" value="$text"/>{controls}</View>'


def control(name, *values, attributes=""):
    options = "".join(f'<Choice value="{value}"/>' for value in values)
    return f'<Choices name="{name}" toName="text" {attributes}>{options}</Choices>'


WHEN_A = 'visibleWhen="choice-selected" whenTagName="label" whenChoiceValue="A"'


@pytest.mark.parametrize(
    "child", [control("child", "A1", attributes=WHEN_A), f"<View {WHEN_A}>{control('child', 'A1')}</View>"]
)
def test_hidden_child_is_ignored(child):
    form = read_config(config(control("label", "A", "B") + child)).form
    left_set = result("A1", control="child")
    assert form.agree(result("B") + left_set, result("B"), Rule())
    assert not form.agree(result("A") + left_set, result("A"), Rule())


def test_multiple_choices_agree_in_any_order_and_only_in_full():
    form = read_config(config(control("label", "A", "B", attributes='choice="multiple"'))).form
    assert form.agree(result("A", "B"), result("B", "A"), Rule())
    assert not form.agree(result("A", "B"), result("A"), Rule())


def test_preselected_choice_is_reported():
    (warning,) = read_config(CONFIG.replace('"Neutral"', '"Neutral" selected="true"')).preselected
    assert "'Neutral' is preselected, which anchors blind tasks too" in warning


def test_control_that_we_cannot_predict_is_named_and_not_compared():
    form, (warning,), _ = read_config(config(control("label", "A") + '<Brush name="mask" toName="text"/>'))
    assert warning.startswith("Brush 'mask' is left alone")
    assert form.agree(result("A") + result("x", control="mask"), result("A"), Rule())


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ("<View>", "not valid XML"),
        ("<View/>", "nothing to suggest"),
        (
            '<View><Audio name="a" value="$a"/><Labels name="l" toName="a"/></View>',
            "Labels 'l' is left alone",
        ),
        ('<!DOCTYPE a [<!ENTITY b "c">]><View>&b;</View>', "declares a DTD"),
        ("<View>" * 200 + "</View>" * 200, "nested more than 100 deep"),
        (CONFIG.replace("$text", "$llm_note"), "where blind-policy puts its note"),
    ],
    ids=lambda value: value[:20],
)
def test_unsupported_config_names_its_cause(xml, message):
    with pytest.raises(UserError, match=message):
        read_config(xml)


@pytest.mark.parametrize("xml", [CONFIG, f"<!-- a -->\n{CONFIG}\r\n<!-- not </View> -->\n"])
def test_notes_tag_goes_in_once_comes_out_whole_and_is_no_part_of_the_form(xml):
    tagged = with_tag(with_tag(xml, "/old", markdown=False), "/new", markdown=True)
    assert tagged.count("$llm_note") == 1 and "/new" in tagged
    assert without_tag(tagged) == xml
    assert read_config(tagged).form == read_config(xml).form


def test_text_is_filled_in_as_label_studio_does():
    form = read_config(CONFIG.replace("$text", "Q: $a.b[1] / $missing / $n")).form
    assert form.inputs[0].raw({"a": {"b": ["x", "$n"]}, "n": 7}) == "Q: $n /  / 7"
    assert read_config(CONFIG).form.inputs[0].raw({"$undefined$": "plain"}) == "plain"


def test_release_without_markdown_gets_a_plain_note_that_stays_harmless_after_an_upgrade():
    assert [*map(has_markdown, ["1.9.2", "1.21.0", "1.22.0", "1.23.2.dev0", "None"])] == [0, 0, 1, 1, 0]
    config = with_tag(CONFIG, "/tab", markdown=False)
    note = write_note(config, read_config(config).form, Answer((), "<img src=x> [a](b)", None))
    assert "Markdown" not in config and "<img" not in note and "](" not in note
    assert "Its reason: <img src=x> [a](b)" in note.replace("\N{ZERO WIDTH SPACE}", "")
