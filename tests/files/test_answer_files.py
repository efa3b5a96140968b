"""Files of answers, as people save them."""

import io
import json

import msgspec
import pytest

from backend.datasets.answers.cells import answer_of
from backend.datasets.answers.sheets import json_sheet, table_sheet
from backend.label_studio.payloads import TaskPayload
from blind_policy.errors import UserError
from tests.method.world import World
from tests.support import CONFIG, choices
from tests.support.wire import task

SEVERAL = CONFIG.replace('"single"', '"multiple"').replace(
    "</View>", '<Rating name="stars" toName="text"/></View>'
)


def read(content, config=CONFIG, match="", **data):
    """What each row that matches task 7 says."""
    world, made = World(config=config), task("Nice  café", 7)
    payload = msgspec.convert(made | {"data": made["data"] | data}, TaskPayload)
    if isinstance(content, str):
        sheet = table_sheet(io.BytesIO(content.encode()), world.study, world.form, match)
    else:
        sheet = json_sheet(io.BytesIO(json.dumps(content).encode()), world.study, match, "")
    rows = [row for _, key, row in sheet.rows if key == sheet.key_of(payload)]
    answers = [answer_of(row, world.form, payload, config) for row in rows]
    return [answer and (world.form.words(answer.result), answer.confidence) for answer in answers]


@pytest.mark.parametrize(
    "content",
    [
        "task,label,confidence\n7,Negative,0.5\n8,Positive,1",
        "\ufeffOur run\n\nTask ID;Model label;Score\n7.0; negative. ;50%\n;;\n",
        "id\tprediction\tconfidence\n7\tNEGATIVE\t0,5",
        "id,text,label,confidence\n7,Other,Positive,1\n1,Nice cafe\u0301,Negative,.5",
        "text,label,model_label,confidence\nNice café,Positive,Negative,0.5",
        [{"task": 7, "result": choices("Negative"), "score": 0.5}],
        [
            {
                "id": 99,
                "data": {"text": "Nice café"},
                "predictions": [{"result": choices("Negative"), "score": 0.5}],
            }
        ],
    ],
)
def test_each_way_of_saving_gives_the_same_answer(content):
    assert read(content) == [("Negative", 0.5)]


def test_several_controls_take_a_column_each():
    rows = [
        '7,"Positive, neutral",4.0',
        '7,"[""Neutral"", ""Positive""]",4',
        "7,,2",
        "7,Positive,6",
        "7,Good,1",
    ]
    both = ("label: Neutral, Positive; stars: 4", None)
    found = read("\n".join(["task,label,stars", *rows]), SEVERAL)
    assert found == [both, both, ("label: nothing; stars: 2", None), None, None]


def test_rows_are_matched_by_the_field_that_is_named():
    assert read("id,label\nA1,Neutral\n7,Positive", match="data.id", id="A1") == [("Neutral", None)]
    assert read("id,label\nA1,Neutral\n7,Positive", match="task", id="A1") == [("Positive", None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n7,Neutral", "could be Label Studio's task id or the field id"),
        ("task,label,confidence\n7,Neutral,85", "Line 2: the confidence must be from 0 to 1"),
        ("task,mood\n7,Neutral", "lacks model_label or label"),
        ([{"id": 7, "predictions": [3]}], "only as ids"),
        ([{"id": 7, "label": "Neutral"}], "neither a result nor predictions"),
        ([{"task": 7, "result": [], "model_version": name} for name in "ab"], "several model versions"),
    ],
)
def test_ambiguous_file_is_refused_with_its_cause(content, message):
    with pytest.raises(UserError, match=message):
        read(content, id=3)
