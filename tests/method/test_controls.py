"""Each kind of control, from the model's reply to the comparison."""

import json
from math import log

import pytest

from backend.label_studio.label_config import read_config
from backend.suggesters import NoAnswer, prompt
from backend.suggesters.logprobs import Token, confidence
from blind_policy.controls.base import Rule
from blind_policy.form import Region

SPANS = '<Labels name="c" toName="text"><Label value="Place"/><Label value="Person"/></Labels>'
TAXONOMY = (
    '<Taxonomy name="c" toName="text"><Choice value="Web"><Choice value="Free"/><Choice value="Paid"/>'
    "</Choice>"
    '<Choice value="Shop"/></Taxonomy>'
)
CHOICES = (
    '<Choices name="c" toName="text"><Choice value="Refund" alias="1" hint="money back"/><Choice '
    'value="B"/></Choices>'
)
BOXES = '<RectangleLabels name="c" toName="text"><Label value="Car"/></RectangleLabels>'
RATING, NUMBER = '<Rating name="c" toName="text"/>', '<Number name="c" toName="text" min="0" max="10"/>'


def form_of(controls):
    return read_config(f'<View><Text name="text" value="$text"/>{controls}</View>').form


def answer(controls, label, text="x", **data):
    asked = prompt.question(form_of(controls), {"text": text, **data}, None)
    return [region.value for region in prompt.read_reply(asked, json.dumps({"label": label})).result]


def agree(controls, first, second, **rule):
    results = (tuple(Region("c", value) for value in side) for side in (first, second))
    return form_of(controls).agree(*results, Rule(**rule))


def offsets(text, *quotes):
    found = answer(SPANS, [{"quote": quote, "label": "Place"} for quote in quotes], text)
    assert all(text[span["start"] : span["end"]] == span["text"] for span in found)
    return [(span["start"], span["end"]) for span in found]


def span(start, end, label="Place"):
    return {"start": start, "end": end, "labels": [label]}


def test_offsets_are_in_code_points():
    assert offsets("🙂Shipped from Lyon.", "Lyon") == [(14, 18)]


def test_each_occurrence_is_placed_across_line_ends_and_an_absent_quote_is_dropped():
    assert offsets("Иван\r\nЛидия, идти Лидия", "Лидия", "Париж") == [(6, 11), (18, 23)]
    assert offsets("New\r\nYork, York, Yorkshire", "York", "New York") == [(0, 9), (11, 15)]


def test_spans_must_overlap_in_both_directions():
    assert not agree(SPANS, [span(0, 500)], [span(10, 14)], span_overlap=0.5)
    assert not agree(SPANS, [span(0, 10)], [span(0, 8)]) and agree(
        SPANS, [span(0, 10)], [span(0, 8)], span_overlap=0.8
    )
    assert not agree(SPANS, [span(0, 4)], [span(0, 4, "Person")]) and not agree(SPANS, [span(0, 4)], [])


def test_boxes_must_overlap_in_both_directions():
    def box(x, width):
        return [{"x": x, "y": 0, "width": width, "height": 10, "rectanglelabels": ["Car"]}]

    assert agree(BOXES, box(0, 20), box(2, 20)) and not agree(BOXES, box(0, 100), box(0, 20))


def test_alias_is_stored_while_the_prompt_has_the_value_and_its_hint():
    assert "- Refund: money back" in prompt.system_prompt(form_of(CHOICES), "")
    assert answer(CHOICES, "Refund") == [{"choices": ["1"]}]
    assert agree(CHOICES, [{"choices": ["1"]}], [{"choices": ["Refund"]}])


def test_choices_come_from_the_tasks_data():
    dynamic, options = (
        '<Choices name="c" toName="text" value="$options"/>',
        [{"value": "Cat"}, {"value": "Dog"}],
    )
    assert answer(dynamic, "Dog", options=options) == [{"choices": ["Dog"]}]
    assert "- Cat" in prompt.question(form_of(dynamic), {"text": "x", "options": options}, None).text
    with pytest.raises(NoAnswer):
        answer(dynamic, "Eel", options=options)


def test_taxonomy_paths_agree_in_any_order_and_loosely_only_if_asked():
    paths = answer(TAXONOMY, ["Shop", "Web > Free"])
    assert paths == [{"taxonomy": [["Web", "Free"], ["Shop"]]}]
    assert agree(TAXONOMY, paths, [{"taxonomy": [["Shop"], ["Web", "Free"]]}])
    assert not agree(TAXONOMY, paths, [{"taxonomy": [["Shop"]]}])
    assert agree(TAXONOMY, paths, [{"taxonomy": [["Shop"]]}], set_overlap=0.5)


def test_ratings_and_numbers_are_exact_unless_a_tolerance_is_set():
    assert not agree(RATING, [{"rating": 3}], [{"rating": 4}], number_tolerance=1)
    assert agree(RATING, [{"rating": 3}], [{"rating": 4}], rating_tolerance=1)
    assert agree(NUMBER, [{"number": 3}], [{"number": 3.0}]) and not agree(NUMBER, [{"number": 0}], [])


@pytest.mark.parametrize(
    ("controls", "label"),
    [
        (CHOICES, "1"), (CHOICES, ["Refund", "B"]), (CHOICES, None), (TAXONOMY, ["Shop > Free"]),
        (TAXONOMY, "Shop"), (RATING, 6), (RATING, 2.5), (RATING, True), (NUMBER, 11), (NUMBER, "3"),
        (SPANS, [{"quote": "x", "label": "Car"}]), (SPANS, ["x"]), ('<TextArea name="c" toName="text"/>', 7),
    ],
)  # fmt: skip
def test_what_the_editor_could_not_have_produced_is_no_answer(controls, label):
    with pytest.raises(NoAnswer, match="invalid_answer"):
        answer(controls, label)


def test_comment_box_counts_only_when_it_is_named():
    form = form_of(CHOICES + '<TextArea name="comment" toName="text"/>')
    plain = (Region("c", {"choices": ["B"]}),)
    commented = (*plain, Region("comment", {"text": ["unsure"]}))
    assert form.narrowed((), True).agree(plain, commented, Rule())
    named = ("c", "comment")
    assert not form.narrowed(named, True).agree(plain, commented, Rule(named))


def test_every_kind_of_input_reaches_the_model_as_text():
    inputs = (
        '<HyperText name="h" value="$h"/><Paragraphs name="p" value="$p" nameKey="who"/><Table name="t" '
        'value="$t"/>'
    )
    data = {
        "text": "a",
        "h": "<p>b &amp; c</p>",
        "p": [{"who": "Ann", "text": "d"}],
        "t": {"k": 1},
        "llm_note": "no",
    }
    assert (
        prompt.question(form_of(inputs + RATING), data, None).text
        == 'text: a\n\nh: b & c\n\np: \nAnn: d\n\nt: {"k":1}'
    )


def test_oversized_task_is_reported_and_not_shortened():
    with pytest.raises(NoAnswer, match="task_too_long"):
        answer(RATING, 3, "x" * 400_001)


def test_confidence_is_renormalised_over_the_labels():
    rivals = [Token(text, log(p)) for text, p in (("Sure", 0.5), ("Neg", 0.3), ("Ne", 0.05), ("Pos", 0.1))]
    tokens = [Token('{"label": "', 0), Token("Neg", log(0.3), rivals), Token('ative", "x": 1}', 0, [])]
    assert confidence(tokens, {"label": {"enum": ["Positive", "Negative"]}}) == pytest.approx(0.35 / 0.45)
    assert confidence(tokens[:2], {"label": {}}) is None
