"""A study with a handoff as the first release stored it. Never regenerate the files.

That release made them against the stand-in Label Studio, whose state is stored too, with simulated
annotators: 120 tasks, 16 labels before the round, 30 in it, and 2 of the audit's 20.
"""

import base64
import gzip
import json

import pytest

from backend.sync.changes import change_study
from tests.support import ROOT, eventually
from tests.support.stack import Stack
from tests.support.stand_in_studio import StandInStudio
from tests.support.wire import annotation

STORED = ROOT / "tests/stored"
REPORT = json.loads((STORED / "format-1-handoff-report.json").read_text())


def stored(name):
    return json.loads(gzip.decompress((STORED / f"format-1-handoff-{name}.json.gz").read_bytes()))


@pytest.fixture
def studio():
    with StandInStudio(0) as studio:
        studio.load(stored("label-studio"))
        yield studio


@pytest.fixture
def stack(tmp_path, studio, model):
    with Stack(tmp_path, studio.variables | model.variables, serve=False) as stack:
        yield stack


def load_redis(stack):
    for key, held in stored("redis").items():
        if "zset" in held:
            stack.store.redis.zadd(key, held["zset"])
        else:
            stack.store.redis.hset(key, mapping={k: base64.b64decode(v) for k, v in held["hash"].items()})


def report_of(stack, source=1):
    return json.loads(stack.cli("report", source, "--format", "json"))


def as_released(now, then=REPORT):
    """Without the fields that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_released(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [*map(as_released, now, then, strict=True)]
    return now


def figures(report):
    """All but the time of the check, and the link with that run's port."""
    report = as_released(report)
    return report | {"checked_at": None, "handoff": report["handoff"] | {"link": None}}


@pytest.mark.parametrize("source", ["redis", "backup"])
def test_released_handoff_gives_the_same_report_and_can_be_audited_and_undone(stack, studio, source):
    if source == "redis":
        load_redis(stack)
    else:
        stack.cli("restore", STORED / "format-1-handoff-backup.gz")
    report = report_of(stack)
    assert figures(report) == figures(REPORT) and report["excluded"] == REPORT["excluded"]
    assert ("Redis lost writes" in stack.cli("certificate", 1)) == (source == "backup")
    assert "Nothing needed repair" in stack.cli("handoff", 1)

    for task in map(studio.tasks.get, report["handoff"]["queue"]):
        studio.store(task, "annotations", annotation(task, "Negative", id=10_000 + task["id"]))
    eventually(lambda: report_of(stack)["handoff"]["status"] == "revoked")
    assert f"Removed {REPORT['handoff']['machine_labels']} machine" in stack.cli("handoff", 1, "--undo")
    left = [made for task in studio.tasks.values() for made in task["annotations"]]
    assert len(left) == 16 + 30 + 20 and all(made["updated_by"] for made in left)
    assert report_of(stack)["handoff"]["status"] == "revoked"


def test_released_export_gives_the_same_figures_and_certificate(stack):
    export = STORED / "format-1-handoff-export.json.gz"
    report = as_released(report_of(stack, export))
    assert all(report[name] == REPORT[name] for name in ("blind", "shown", "drawn", "gap", "excluded"))
    assert report["handoff"]["status"] == "handed_off"
    assert json.loads(stack.cli("certificate", export, "--format", "json"))["holds"]


def test_study_that_was_disconnected_before_the_upgrade_exports_its_answers(stack, tmp_path):
    load_redis(stack)
    [uid] = stack.store.studies.uids()
    change_study(stack.store, uid, connected=False)
    stack.cli("export", 1, "-o", tmp_path / "export.json")

    def answered(entries):
        return {entry["id"] for entry in entries if entry["blind_policy"]["answers"]}

    assert answered(json.loads((tmp_path / "export.json").read_text())) == answered(stored("export"))
