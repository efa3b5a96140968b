"""Rankings, regions of every medium, and what is said about regions."""

import json

import numpy as np
import pytest
from label_studio_sdk.converter.brush import mask2rle
from msgspec import convert

from backend.label_studio.label_config import read_config
from backend.label_studio.payloads import Item, TaskPayload, read_result
from backend.suggesters import NoAnswer, prompt
from backend.suggesters.prediction import read_prediction
from backend.suggesters.reply import read_reply
from blind_policy.controls.base import Rule
from blind_policy.form import Region

LABELS = '<Label value="A"/><Label value="B"/>'
SPANS = f'<Text name="t" value="$t"/><Labels name="c" toName="t">{LABELS}</Labels>'
RELATIONS = SPANS + '<Relations><Relation value="likes"/><Relation value="knows"/></Relations>'
MOOD = (
    '<Choices name="mood" toName="t" perRegion="true" whenLabelValue="A"><Choice value="glad"/>'
    '<Choice value="sad"/></Choices>'
)
LIST = '<List name="l" value="$l"/><Ranker name="r" toName="l">{}</Ranker>'
BUCKETS = LIST.format('<Bucket name="good" title="Good"/><Bucket name="bad"/>')
DATA = {"t": "Ann saw Bob and Ann", "l": [{"id": n, "title": f"T{n}"} for n in (1, 2, 3)]}
ANN, BOB, LAST = ({"quote": q, "before": b} for q, b in (("Ann", ""), ("Bob", "saw"), ("Ann", "Bob and")))
MARKED = [ANN | {"label": "A"}, BOB | {"label": "B"}, LAST | {"label": "A"}]


def form_of(config):
    return read_config(f"<View>{config}</View>").form


def suggested(config, *labels, data=DATA):
    form = form_of(config)
    reply = json.dumps(dict(zip(prompt.fields(form), labels, strict=True)))
    return form.items(read_reply(prompt.question(form, data, None), reply).result)


def stored(items):
    return read_result(convert(items, list[Item]))


def agree(config, first, second, **rule):
    return form_of(config).agree(stored(first), stored(second), Rule(**rule))


def from_source(config, items):
    form = form_of(config)
    return form.items(read_prediction(form, TaskPayload(1, None, DATA), {"result": items}).result)


def test_relation_joins_the_spans_that_were_meant_and_agrees_under_any_ids():
    *spans, arrow = items = suggested(RELATIONS, MARKED, [{"from": LAST, "to": BOB, "label": "likes"}])
    assert (arrow["from_id"], arrow["to_id"], arrow["labels"]) == (spans[2]["id"], spans[1]["id"], ["likes"])
    assert form_of(RELATIONS).words(stored(items)).endswith('Relations: "Ann" likes "Bob"')
    assert from_source(RELATIONS, items) == items
    own = [span | {"id": f"p{number}"} for number, span in enumerate(spans)]

    def drawn(start, end, **more):
        return [*own, arrow | {"from_id": start, "to_id": end, **more}]

    assert agree(RELATIONS, items, drawn("p2", "p1")) and agree(
        RELATIONS, items, drawn("p1", "p2", direction="left")
    )
    for other in (own, drawn("p1", "p2"), drawn("p0", "p1"), drawn("p2", "p1", labels=["knows"])):
        assert not agree(RELATIONS, items, other)
    with pytest.raises(NoAnswer, match="invalid_answer"):
        from_source(RELATIONS, drawn("p2", "nowhere"))


def test_label_stored_without_its_relations_still_matches_label_studios():
    items = suggested(RELATIONS, MARKED, [{"from": ANN, "to": BOB, "label": "likes"}])
    assert stored(items) == tuple(Region("c", item["value"]) for item in items[:-1])
    assert stored(items) != stored([*items[:-1], items[-1] | {"labels": ["knows"]}])


def test_answer_for_a_region_shares_its_id_and_counts_only_on_that_region():
    def moods(first, last):
        answers = [ANN | {"answer": first}, BOB | {"answer": "sad"}, LAST | {"answer": last}]
        return suggested(MOOD + SPANS, MARKED, answers)

    items = moods("glad", "sad")
    assert [item["id"] for item in items] == ["llm1", "llm2", "llm3", "llm1", "llm3"]
    assert agree(MOOD + SPANS, items, items[::-1]) and not agree(MOOD + SPANS, items, moods("sad", "glad"))
    bare = items[3] | {"value": {"choices": ["glad"]}}
    assert agree(MOOD + SPANS, items, from_source(MOOD + SPANS, [*items[:3], bare, items[4]]))


def test_ranking_is_compared_in_order_and_without_its_pool():
    ranking, sorting = LIST.format(""), suggested(BUCKETS, {"good": ["3", "1"], "bad": []})
    assert prompt.question(form_of(ranking), DATA, None).text.startswith("l: \nid 1: T1\nid 2: T2")
    assert not agree(ranking, suggested(ranking, ["3", "1", "2"]), suggested(ranking, ["1", "3", "2"]))
    assert sorting[0]["value"] == {"ranker": {"good": ["3", "1"], "bad": [], "_": ["2"]}}
    assert agree(BUCKETS, sorting, [sorting[0] | {"value": {"ranker": {"good": ["3", "1"]}}}])
    assert form_of(BUCKETS).words(stored(sorting)) == "Good: 3 > 1"


@pytest.mark.parametrize(
    ("config", "labels"),
    [
        (LIST.format(""), [["1", "2"]]),
        (LIST.format(""), [["1", "2", "4"]]),
        (BUCKETS, [{"good": ["1"], "bad": ["1"]}]),
        (BUCKETS, [{"ugly": ["1"]}]),
        (RELATIONS, [MARKED[:1], [{"from": ANN, "to": BOB, "label": "likes"}]]),
        (RELATIONS, [MARKED, [{"from": ANN, "to": BOB, "label": "hates"}]]),
        (SPANS + MOOD, [MARKED, [ANN | {"answer": "cross"}]]),
        (SPANS + MOOD, [[], [ANN | {"answer": "glad"}]]),
    ],
)
def test_what_the_editor_could_not_hold_is_no_answer(config, labels):
    with pytest.raises(NoAnswer, match="invalid_answer"):
        suggested(config, *labels)


def test_span_of_a_dialogue_is_never_a_speakers_name_and_counts_utf16():
    config = (
        f'<Paragraphs name="p" value="$p"/><ParagraphLabels name="c" toName="p">{LABELS}</ParagraphLabels>'
    )
    turns = [{"author": "Ann", "text": "Hi"}, {"author": "Bob", "text": "🙂 Ann!"}]
    (item,) = suggested(config, MARKED[:1], data={"p": turns})
    assert [item["value"][key] for key in ("start", "end", "startOffset", "endOffset")] == ["1", "1", 3, 6]


def test_span_of_a_page_from_a_source_agrees_by_its_xpath():
    config = (
        f'<HyperText name="t" value="$t"/><HyperTextLabels name="c" toName="t">{LABELS}</HyperTextLabels>'
    )
    (ours,) = suggested(config, MARKED[1:2])
    path = {
        "start": "/text()[1]",
        "end": "/text()[1]",
        "startOffset": 8,
        "endOffset": 11,
        "hypertextlabels": ["B"],
    }
    submitted = [ours | {"value": path | {"globalOffsets": {"start": 8, "end": 11}}}]
    assert agree(config, [ours], submitted) and agree(
        config, from_source(config, [ours | {"value": path}]), submitted
    )


def mask(left, right):
    pixels = np.zeros((20, 40), np.uint8)
    pixels[5:15, left:right] = 255
    return {"format": "rle", "rle": mask2rle(pixels)}


def triangle(left, size):
    return {"points": [[left, 0], [left + size, 0], [left, size]]}


def track(*keys):
    return {
        "sequence": [
            {"frame": n, "x": x, "y": 0, "width": 20, "height": 20, "enabled": True} for n, x in keys
        ]
    }


def day(start, end):
    return {"start": f"{start}/01/2020", "end": f"{end}/01/2020"}


ELLIPSE = {"x": 50, "y": 50, "radiusX": 10, "radiusY": 20}
GEOMETRY = [
    ("PolygonLabels", "Image", triangle(0, 40), triangle(4, 38), triangle(0, 20)),
    ("PolygonLabels", "Image", triangle(0, 40), triangle(0, 30), {"points": [[40, 40], [40, 0], [0, 40]]}),
    ("EllipseLabels", "Image", ELLIPSE, ELLIPSE | {"x": 53, "rotation": 4}, ELLIPSE | {"rotation": 90}),
    ("KeyPointLabels", "Image", {"x": 5, "y": 5}, {"x": 6, "y": 6, "width": 0.3}, {"x": 7, "y": 7}),
    ("BrushLabels", "Image", mask(0, 20), mask(9, 22), mask(11, 22)),
    ("Labels", "Audio", {"start": 1, "end": 3}, {"start": 1.4, "end": 3.2}, {"start": 2.1, "end": 3}),
    ("TimeSeriesLabels", 'TimeSeries timeFormat="%d/%m/%Y"', day(10, 20), day(12, 21), day(10, 31)),
    ("TimelineLabels", "Video", *({"ranges": [{"start": 1, "end": end}]} for end in (1, 2, 3))),
    (
        "VideoRectangle",
        "Video",
        track((1, 0), (41, 60)),
        track((1, 2), (21, 30), (41, 58)),
        track((1, 60), (41, 0)),
    ),
]


@pytest.mark.parametrize(
    ("tag", "medium", "model", "near", "far"), GEOMETRY, ids=[case[0] for case in GEOMETRY]
)
def test_geometry_agrees_when_each_covers_half_of_the_other(tag, medium, model, near, far):
    config = f'<{medium} name="m" value="$m"/><{tag} name="c" toName="m">{LABELS}</{tag}>'
    config += f'<Labels name="v" toName="m">{LABELS}</Labels>' * (medium == "Video")

    def drawn(place, label="A"):
        return [{"from_name": "c", "value": place | {form_of(config).controls[0].labels_key: [label]}}]

    answer = from_source(config, drawn(model))
    assert answer[0]["type"] == tag.lower() and not form_of(config).controls[0].askable
    assert agree(config, answer, drawn(near))
    assert not any(agree(config, answer, other) for other in (drawn(far), drawn(model, "B"), []))
    for broken in (drawn(model, "C"), drawn(dict.fromkeys(model, "x")), drawn(dict.fromkeys(model, (1, 2)))):
        with pytest.raises(NoAnswer, match="invalid_answer"):
            from_source(config, broken)


def test_box_stays_on_its_page():
    config = (
        f'<Image name="m" valueList="$m"/><RectangleLabels name="c" toName="m">{LABELS}</RectangleLabels>'
    )
    value = {"x": 1, "y": 1, "width": 5, "height": 5, "rectanglelabels": ["A"]}
    (box,) = from_source(config, [{"from_name": "c", "value": value, "item_index": 1}])
    assert (box["value"], box["item_index"]) == (value, 1)
    assert agree(config, [box], [box]) and not agree(config, [box], [box | {"item_index": 0}])
