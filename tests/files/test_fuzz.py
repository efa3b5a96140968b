"""Seeded damage to real inputs. Our parsers must give a result or a UserError, and nothing else."""

import copy
import json
import random
import re
from contextlib import suppress

import pytest

from backend.datasets.reading import report_file
from backend.formats import render
from backend.label_studio.label_config import read_config
from backend.label_studio.payloads import Webhook, decode, read_webhook
from backend.store.events import Event, Events
from backend.suggesters import NoAnswer, prompt, reply
from blind_policy.errors import UserError
from blind_policy.ledger import merge
from tests.method.test_controls import BOXES, CHOICES, NUMBER, RATING, SPANS, TAXONOMY
from tests.method.world import World
from tests.support import capture

ODD = [
    None,
    True,
    -1,
    0,
    2**70,
    1e308,
    -0.5,
    "",
    "x",
    "\ud800",
    "0001-01-01T00:00:00+23:00",
    [],
    [[]],
    [None],
    {},
    {"a": {}},
]
CONTROLS = [BOXES, CHOICES, NUMBER, RATING, SPANS, TAXONOMY, '<TextArea name="c" toName="text"/>']


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(rng, value):
    value = copy.deepcopy(value)
    for owner, key in rng.sample(list(places(value)), rng.randint(1, 3)):
        owner[key] = copy.deepcopy(rng.choice(ODD))
    return json.dumps(value).encode()


@pytest.mark.parametrize("seed", range(3))
def test_exports(seed, tmp_path):
    rng, tasks, reported = random.Random(seed), capture("export-snapshot-expanded.json"), 0
    for _ in range(400):
        kind = rng.choice(
            ["choices", "labels", "rating", "taxonomy", "rectanglelabels", "textarea", "pairwise"]
        )
        content = damaged(rng, rng.sample(tasks, 2)).replace(b'"choices"', f'"{kind}"'.encode())
        (tmp_path / "file").write_bytes(content)
        with suppress(UserError):
            reported += bool(render(report_file(tmp_path / "file"), rng.choice(["text", "csv", "json"])))
    assert reported > 100


@pytest.mark.parametrize("seed", range(3))
def test_events(seed):
    rng, applied = random.Random(seed), 0
    hooks = [
        capture(f"webhook-{name}.json")
        for name in ("ANNOTATION_CREATED", "ANNOTATIONS_CREATED", "TASKS_CREATED")
    ]
    for _ in range(600):
        world, hook = World(), rng.choice(hooks)
        hook = hook | {"project": {name: hook["project"][name] for name in ("id", "created_at")}}
        with suppress(UserError):
            sightings = read_webhook(decode(damaged(rng, hook), Webhook, "It"), world.study, 1)
            for seen in Events.decode(Events.encode(Event("1.1", "x", sightings))).sightings:
                merge(world.study, world.task(True), seen)
            applied += bool(world.report())
    assert applied > 100


@pytest.mark.parametrize("seed", range(3))
def test_configs_and_replies(seed):
    rng, answered = random.Random(seed), 0
    values = [
        "",
        "$",
        "$text",
        "$a.b[9]",
        "text",
        "c",
        "text,text",
        "true",
        "nan",
        "-1",
        "1e99",
        "choice-selected",
        "²",
    ]
    names = [
        "value",
        "toName",
        "name",
        "visibleWhen",
        "whenTagName",
        "maxRating",
        "maxUsages",
        "allowNested",
        "alias",
    ]
    for _ in range(1500):
        xml = (
            '<View><Text name="text" '
            f'value="$text"/>{"".join(rng.sample(CONTROLS, rng.randint(1, 2)))}</View>'
        )
        for at in sorted(rng.sample([m.end() for m in re.finditer(r"<\w+", xml)], 2), reverse=True):
            xml = f'{xml[:at]} {rng.choice(names)}="{rng.choice(values)}"{xml[at:]}'
        with suppress(UserError, NoAnswer):
            form = read_config(xml).form.narrowed((), True)
            asked = prompt.question(
                form, {"text": rng.choice(["a b", *ODD[:7]]), "a": rng.choice(ODD[10:])}, None
            )
            assert prompt.system_prompt(form, "") and prompt.schema(asked.form)
            label = rng.choice([*ODD, "B", ["Shop"], 3, [{"quote": "a", "label": "Place"}]])
            answered += bool(asked.form.words(reply.read_reply(asked, json.dumps({"label": label})).result))
    assert answered > 10


def test_number_past_64_bits_is_stored():
    hook = capture("webhook-ANNOTATION_CREATED.json")
    hook["annotation"]["result"][0]["value"] = {"number": 10**20}
    event = Event("1.1", "x", read_webhook(decode(json.dumps(hook).encode(), Webhook, "It"), None, 1))
    assert Events.decode(Events.encode(event)).sightings[0].labels[0].first.result[0].value == {
        "number": str(10**20)
    }
