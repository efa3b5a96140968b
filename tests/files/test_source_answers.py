"""The controls that a team's own source answers under."""

import pytest

from backend.label_studio.label_config import read_config
from backend.label_studio.payloads import TaskPayload
from backend.suggesters import NoAnswer
from backend.suggesters.prediction import first_prediction, read_prediction
from tests.files.made import CASES, case

CONFIG = (CASES / "wrong-from-name.xml").read_text()
WIDER = CONFIG.replace(
    "</View>",
    '<DateTime name="when" toName="text"/><TextArea name="comment" toName="text"/><Repeater on="$parts">'
    '<Rating name="stars_{{idx}}" toName="text"/></Repeater></View>',
)
(WRONG,) = first_prediction(case("wrong-from-name.reply.json")["results"])["result"]
RIGHT = WRONG | {"from_name": "ner"}


def read(result, config):
    form = read_config(config).form.narrowed((), False)
    return read_prediction(form, TaskPayload(1, None, {"text": "In Oslo"}), {"result": result}, config)


@pytest.mark.parametrize("config", [CONFIG, WIDER], ids=["alone", "wider"])
@pytest.mark.parametrize(
    "result",
    [
        [WRONG],
        [RIGHT, WRONG],
        *([WRONG | {"from_name": name}] for name in ("text", "NER", "", None, ["ner"], "stars_x")),
        [{"type": "labels", "value": WRONG["value"]}],
        [RIGHT | {"value": [RIGHT["value"]]}],
    ],
)
def test_answer_under_an_unknown_control_is_invalid(result, config):
    with pytest.raises(NoAnswer) as refused:
        read(result, config)
    assert refused.value.reason == "invalid_answer"


@pytest.mark.parametrize("spans", [[], [RIGHT]])
@pytest.mark.parametrize(
    "other",
    [*({"from_name": name, "value": {}} for name in ("when", "comment", "stars_12")), {"type": "relation"}],
)
def test_answer_under_a_control_that_is_left_alone_is_dropped(spans, other):
    assert [region.control for region in read([*spans, other], WIDER).result] == ["ner"] * len(spans)
