"""Every annotation template that ships with Label Studio yields a valid suggestion, or says why not."""

import json
import re
from collections import Counter
from pathlib import Path

import yaml
from label_studio_sdk.label_interface import LabelInterface
from msgspec.structs import replace

from backend.label_studio.label_config import UnsupportedConfig
from backend.local.programs import label_studio_program
from backend.suggesters import prompt
from backend.suggesters.files import File
from backend.suggesters.versions import answerable, config_notes
from blind_policy.study import Source
from tests.method.world import World
from tests.support import ROOT
from tests.support.model_server import example_of


def templates():
    (folder,) = (
        Path(label_studio_program()).parents[1].glob("lib/*/site-packages/label_studio/annotation_templates")
    )
    return {path: yaml.safe_load(path.read_text())["config"] for path in sorted(folder.rglob("*.yml"))}


def suggestion(form):
    data = {name: "Lyon" for item in form.inputs for name in re.findall(r"\$([\w.\[\]]+)", item.template)}
    data |= {c.from_data[1:]: [{"value": "A"}] for c in form.controls if getattr(c, "from_data", "")}
    asked = prompt.question(form, data, lambda _: File(b"\x89PNG Lyon", ""))
    return form.items(prompt.read_reply(asked, json.dumps(example_of(prompt.schema(asked.form)))).result)


def test_every_template_is_suggested_or_explained():
    found = Counter()
    for path, config in templates().items():
        study = replace(World().study, label_config=config, default_source=Source("openai", "m"))
        try:
            form = answerable(study)
        except UnsupportedConfig as error:
            assert re.search("is left alone|set source_url|nothing to suggest", str(error)), path
            found["source" if "source_url" in str(error) else "none"] += 1
            continue
        result, theirs = suggestion(form), LabelInterface(config)
        assert result, path
        for item in result:
            control = theirs.get_control(item["from_name"])
            assert control.tag.lower() == item["type"], path
            assert getattr(control, "dynamic_value", False) or control.validate_value(item["value"]), (
                path,
                item,
            )
        found["some" if any("left alone" in note for note in config_notes(study)) else "all"] += 1
    counts = " ".join((ROOT / "docs/controls.md").read_text().split())
    assert (
        f"Of the {found.total()} templates that ship with Label Studio, the LLM answers every control of "
        f"{found['all']} and some of {found['some']}. Another {found['source']} need your own backend as the "
        f"source, and {found['none']} have"
    ) in counts
