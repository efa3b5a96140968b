"""Each kind of control, from the model's reply to the comparison."""

import json

import pytest

from backend.label_studio.label_config import read_config
from backend.suggesters import NoAnswer, prompt
from backend.suggesters.reply import read_reply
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
MAY = "May I ask if May is in Turkey? Turkey is tasty."
RATING, NUMBER = '<Rating name="c" toName="text"/>', '<Number name="c" toName="text" min="0" max="10"/>'


def form_of(controls):
    return read_config(f'<View><Text name="text" value="$text"/>{controls}</View>').form


def answer(controls, label, text="x", **data):
    asked = prompt.question(form_of(controls), {"text": text, **data}, None)
    return [region.value for region in read_reply(asked, json.dumps({"label": label})).result]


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


def test_a_span_is_placed_for_each_time_that_it_is_quoted_across_line_ends():
    assert offsets("Иван\r\nЛидия, идти Лидия", "Лидия", "Лидия", "Лидия") == [(6, 11), (18, 23)]
    assert offsets("Yorkshire, New\r\nYork, York", "York", "New York") == [(11, 20), (22, 26)]


@pytest.mark.parametrize(
    ("text", "quotes", "placed"),
    [
        (MAY, [("May", "I ask if"), ("Turkey", "May is in")], [(13, 16), (23, 29)]),
        (MAY, [("May", ""), ("Turkey", "in Turkey?")], [(0, 3), (31, 37)]),
        (MAY, [("May", "ask if May"), ("May", "I ask if")], [(13, 16)]),
        (MAY, [("ask", None), ("May", None), ("Turkey", None)], [(6, 9), (13, 16), (23, 29)]),
        ("New York or York", [("New York", ""), ("York", "New")], [(0, 8), (4, 8)]),
        ("北京。我住在北京市", [("北京", "我住在")], [(6, 8)]),
        ("Un cafe\u0301 a\u0300 Orle\u0301ans", [("café", "Un"), ("Orléans", "à")], [(3, 8), (12, 20)]),
        ("To Orléans", [("Orle\u0301ans", "To")], [(3, 10)]),
        ("In L\u2019Aquila\u00a0city", [("L'Aquila city", "In")], [(3, 16)]),
        (
            "\ufeffOslo \u2764\ufe0f 👍🏽 OSLO",
            [("Oslo", ""), ("\u2764", ""), ("👍", "")],
            [(1, 5), (6, 8), (9, 11)],
        ),
        ("To OSLO", [("Oslo", "To")], [(3, 7)]),
    ],
)
def test_span_lands_on_the_occurrence_that_the_model_meant(text, quotes, placed):
    found = answer(SPANS, [{"quote": q, "before": before, "label": "Place"} for q, before in quotes], text)
    assert [(span["start"], span["end"]) for span in found] == placed
    assert [span["text"] for span in found] == [text[start:end] for start, end in placed]


@pytest.mark.parametrize("quotes", [["Paris"], ["Lyon", "Paris"], [" "]])
def test_quote_that_is_not_in_the_text_is_no_answer(quotes):
    with pytest.raises(NoAnswer, match="invalid_answer"):
        offsets("Shipped from Lyon.", *quotes)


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
