"""Every annotation template that ships with Label Studio yields a valid suggestion, or says why not."""

import json
from collections import Counter

import pytest
from label_studio_sdk.label_interface import LabelInterface
from msgspec import convert
from msgspec.structs import replace

from backend.label_studio.label_config import UnsupportedConfig
from backend.label_studio.payloads import Item, TaskPayload, read_result
from backend.suggesters import prompt
from backend.suggesters.files import File
from backend.suggesters.prediction import read_prediction
from backend.suggesters.reply import read_reply
from backend.suggesters.versions import answerable, config_notes
from blind_policy.controls.base import Rule
from blind_policy.study import Source
from tests.method.world import World
from tests.support import ROOT
from tests.support.shipped import prediction_for, reply_to, site, task_for, templates


def study_of(config, source):
    return replace(World().study, label_config=config, default_source=Source(source, "m"))


def sample(address):
    return File((site() / "core/static_build" / address.removeprefix("/static/")).read_bytes(), "")


def answer(config, source):
    form, data = answerable(study_of(config, source)), task_for(config)
    if source == "url":
        return form, read_prediction(
            form, TaskPayload(1, None, data), {"result": prediction_for(config, data)}
        )
    asked = prompt.question(form, data, sample)
    return form, read_reply(asked, json.dumps(reply_to(prompt.schema(asked.form))))


def sort(name, config):
    for source in ("openai", "url"):
        try:
            form, given = answer(config, source)
        except UnsupportedConfig as error:
            assert ("set source_url" if source == "openai" else "") in str(error) or "left alone" in str(
                error
            )
            continue
        items = form.items(given.result)
        assert items and form.agree(read_result(convert(items, list[Item])), given.result, Rule()), name
        assert not form.agree((), given.result, Rule()), name
        for item in (item for item in items if item["type"] != "relation"):
            assert LabelInterface(config).get_control(item["from_name"]).tag.lower() == item["type"], name
        if "<Chat" in config:
            return "enterprise"
        notes = config_notes(study_of(config, source))
        return "source" if source == "url" else "some" if any("left alone" in x for x in notes) else "all"
    return "none"


def test_every_template_is_suggested_or_explained(capsys):
    found = Counter(sort(name, config) for name, config in templates().items())
    suggested = found["all"] + found["some"] + found["source"]
    with capsys.disabled():
        print(f"\n{suggested} of {found.total()} templates get suggestions: {dict(found)}")
    assert suggested >= 58
    assert (
        f"Of the {found.total()} templates that ship with Label Studio, {suggested} get suggestions. The LLM "
        f"answers every control of {found['all']} and some of {found['some']}, and {found['source']} need"
    ) in " ".join((ROOT / "docs/controls.md").read_text().split())


# Its validator knows no nested choices from a task's data, which serp-ranking has.
@pytest.mark.parametrize(
    "name", [n for n, config in templates().items() if "<Chat" not in config and n != "serp-ranking"]
)
def test_label_studio_takes_the_suggestion_as_a_prediction(name):
    """It validates the predictions that a handoff imports."""
    config = templates()[name]
    if (kind := sort(name, config)) == "none":
        assert name == "pdf_ocr"
        return
    form, given = answer(config, "url" if kind == "source" else "openai")
    prediction = {"result": form.items(given.result), "model_version": "m", "score": 0.5}
    assert LabelInterface(config).validate_prediction(prediction, return_errors=True) == []
