import gzip
import io
import json
import random
from collections import Counter

import pytest

from backend.datasets.reading import report_file
from backend.json_array import read_array
from blind_policy.errors import UserError
from tests.support import capture, choices
from tests.support.exports import simulated_tasks, span_tasks, write_export

SNAPSHOT = capture("export-snapshot-expanded.json")


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        *((task, "shown") for task in (2, 5, 6, 7, 10)),
        (4, "skipped"), (12, "copied_from_prediction"), (9, "relabel"), (1, "first_version_lost"),
        (3, "no_model_answer"), (8, "no_model_answer"),
    ],
)  # fmt: skip
def test_each_task_of_a_real_snapshot_gets_its_class(report, task, expected):
    found = report([t for t in SNAPSHOT if t["id"] in (task, 11)])
    counts = {"shown": found.shown.n, "blind": found.blind.n, "relabel": found.relabels.n, **found.excluded}
    assert {name: n for name, n in counts.items() if n} == {expected: 1}


def test_snapshot_has_no_gap_and_says_that_its_arms_are_not_random(report):
    found = report(SNAPSHOT)
    assert (found.blind.n, found.shown.n, found.gap) == (
        0,
        5,
        None,
    ) and "not known to be random" in found.warnings[0]


def test_large_export_equals_an_independent_count_however_it_is_saved(report):
    tasks = list(simulated_tasks(3000))
    found = report(tasks)
    for arm, blind in ((found.blind, True), (found.shown, False)):
        pairs = [(t["annotations"][0], t["predictions"][0]) for t in tasks]
        same = [
            a["result"][0]["value"] == p["result"][0]["value"]
            for a, p in pairs
            if blind != bool(a["parent_prediction"])
        ]
        assert (arm.n, arm.agree) == (len(same), sum(same))
    assert not found.gap.randomised and len(found.by_annotator) == 12
    assert report(gzip.compress(json.dumps(tasks, indent=2, sort_keys=True).encode())) == found
    assert report(b"\xef\xbb\xbf" + json.dumps(tasks, indent=1).replace("\n", "\r\n").encode()) == found


def test_control_that_turns_up_late_is_compared_on_every_task(report):
    tasks = list(simulated_tasks(2000))
    tasks[0]["annotations"][0]["result"] += choices("x", control="rare")
    tasks[-1]["predictions"][0]["result"] += choices("x", control="rare")
    whole = report(tasks)
    assert report(tasks, patterns=1) == whole and len(whole.by_control) == 2


def test_export_from_before_annotations_had_an_origin_or_a_parent(report):
    old = ["id", "completed_by", "was_cancelled", "created_at", "updated_at", "lead_time"]
    task = SNAPSHOT[5] | {
        "annotations": [
            {k: SNAPSHOT[5]["annotations"][0][k] for k in old} | {"result": choices("Positive", origin=None)}
        ]
    }
    assert report([task]).shown.agree == 1


def test_block_that_is_cut_inside_an_item_grows_until_it_is_whole():
    items = [{"id": n, "parts": [{"id": k, "parts": []} for k in range(400)]} for n in range(400)]
    blocks = list(read_array(io.BytesIO(json.dumps(items).encode()), dict))
    assert [item for block in blocks for item in block] == items


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{"text": "a", "id": 2, "label": "Negative", "annotator": 1, "annotation_id": 2}],
         "JSON_MIN.*export the project as JSON"),
        (b'"annotation_id","annotator","id","label"\n1,"1",1,"Neutral"\n', "Label Studio's CSV.*as JSON"),
        ([SNAPSHOT[1] | {"predictions": [286]}], "only as ids.*--project ID.*only_id"),
        ([SNAPSHOT[2]], "has no predictions"),
        ([SNAPSHOT[1] | {"annotations": [SNAPSHOT[1]["annotations"][0] | {"result": [{"from_name": "x"}]}]}],
         "and the labels for 'x'; if it was renamed"),
        (json.dumps(SNAPSHOT).encode()[:-200], "is truncated; export"),
        (gzip.compress(json.dumps(SNAPSHOT).encode())[:-200], "is truncated; export"),
        (b"```json\n[{}]\n```", "starts with a Markdown code fence"),
        (b"// May\r\n# batch 2\r\n[\n {}]", "starts with a comment"),
        (b"/* May,\n batch 2 */ [{}]", "starts with a comment"),
        (b"Here it is, as JSON:\n\n```json\n[{}]\n```", "JSON starts on line 3, with other text before it"),
        (b"<!-- May -->\n[\n {}]", "JSON starts on line 2"),
        (b"// May\n[]", "JSON starts on line 2"),
        (b"[\n // May\n {}]", "does not allow //"),
        (b"[{}]\n```", "does not allow ```"),
        ([{"data": {"score": float("nan")}}], "does not allow NaN"),
        ([{"data": {"score": float("-inf")}}], "does not allow Infinity"),
        ([SNAPSHOT[1] | {"annotations": [{"id": "2"}]}], "got `str` for `id`"),
        (b"", "is empty"), ([], "has no tasks"), ({"tasks": []}, "not a list of tasks"),
        ([1], "not in Label Studio's JSON format"),
        (b'[{"data": ' + b"[" * 100_000, "nested too deeply"),
        ([SNAPSHOT[1] | {"blind_policy": {"header": {"format": 4}}}], "format 4.*upgrade"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_unusable_file_names_the_cause_and_gives_no_number(report, content, message):
    with pytest.raises(UserError, match=message):
        report(content)


def test_spans_beside_choices_equal_an_independent_count(tmp_path):
    rng, tasks = random.Random(0), list(simulated_tasks(600))
    agreeing = {"blind": 0, "shown": 0}
    for task in tasks:
        (label,), (prediction,) = task["annotations"], task["predictions"]
        start, shift = rng.randrange(500), rng.random() < 0.3
        same = label["result"][0]["value"] == prediction["result"][0]["value"] and not shift
        agreeing["shown" if label["parent_prediction"] else "blind"] += same
        for made, at in ((label, start + shift), (prediction, start)):
            value = {"start": at, "end": at + 4, "labels": ["Place"]}
            made["result"].append({"from_name": "spans", "type": "labels", "value": value})
    report = report_file(write_export(tmp_path / "spans.json", tasks))
    assert {"blind": report.blind.agree, "shown": report.shown.agree} == agreeing


def test_spans_alone_equal_an_independent_count(report):
    tasks, expected = list(span_tasks(600)), Counter()
    for task in tasks:
        (label,), (prediction,) = task["annotations"], task["predictions"]
        given, marked = (sorted(str(item["value"]) for item in x["result"]) for x in (label, prediction))
        expected["shown" if label["parent_prediction"] else "blind", given == marked] += 1
    found = report(tasks)
    for arm, counts in (("blind", found.blind), ("shown", found.shown)):
        assert (counts.agree, counts.n - counts.agree) == (expected[arm, True], expected[arm, False])
    assert report(tasks, patterns=1) == found
