"""Backups, and a Redis that goes back in time."""

import gzip
import json
import shutil
import signal

import pytest

from tests.support import ROOT, eventually
from tests.support.stack import Stack, no_label_studio
from tests.support.stand_in_studio import StandInStudio
from tests.support.wire import WireStudy, annotation, task

STORED = ROOT / "tests/stored"


@pytest.fixture
def stack(tmp_path, model):
    with Stack(tmp_path, model.variables | no_label_studio()) as stack:
        yield stack


def test_backup_brings_a_deleted_study_back_whole(stack):
    s = WireStudy(stack.services, stack.url, [task() for _ in range(40)])
    blind, _ = s.arms()
    s.predict(*s.tasks)
    s.submit(blind[0], "Negative")
    eventually(lambda: s.report()["blind"]["n"] and all(record.answers for record in s.records().values()))
    before, arms = s.report(), s.arms()
    stack.cli("backup", s.number, "-o", "study.gz")
    assert (stack.folder / "study.gz").stat().st_mode & 0o077 == 0
    assert "already holds" in stack.cli("restore", "study.gz", ok=False)
    assert "add --yes" in stack.cli("delete", s.number, ok=False)
    lost = annotation(blind[1], "Positive")

    stack.cli("delete", s.number, "--yes")
    assert not stack.store.redis.keys(f"bp:{{{s.uid}}}:*") and not any(s.predict(*s.tasks))
    whole = (stack.folder / "study.gz").read_bytes()
    newer = gzip.compress(gzip.decompress(whole).replace(b'"format":3', b'"format":4', 1))
    for content, message in ((whole[:-30], "not a whole"), (b"{}", "not a whole"), (newer, "format 4")):
        (stack.folder / "bad.gz").write_bytes(content)
        assert message in stack.cli("restore", "bad.gz", ok=False)
    assert not stack.store.redis.keys(f"bp:{{{s.uid}}}:*")

    assert "until the study has been checked" in stack.cli("restore", "study.gz")
    assert s.report() | {"usage": 0} == before | {"usage": 0} and s.arms() == arms
    s.webhook("ANNOTATION_CREATED", annotation=lost, task=blind[1])
    # Without Label Studio, there is no telling which tasks were opened since the backup.
    s.submit(blind[2], "Positive")
    assert (s.report()["blind"]["n"], s.report()["excluded"]) == (1, {"uncertain_after_rollback": 2})


@pytest.mark.parametrize("stored", ["format-1", "format-2"])
def test_files_of_earlier_releases_still_open(stack, stored):
    """Never regenerate them."""
    expected = json.loads((STORED / f"{stored}-figures.json").read_text())
    stack.cli("restore", STORED / f"{stored}-backup.gz")
    for source in ("1", STORED / f"{stored}-export.json.gz"):
        report = json.loads(stack.cli("report", source, "--format", "json", LABEL_STUDIO_URL=""))
        assert {name: report[name] for name in expected} == expected
        assert report["handoff"]["status"] == "handed_off"
        assert json.loads(stack.cli("certificate", source, "--format", "json", LABEL_STUDIO_URL=""))["holds"]


def test_lost_tally_is_rebuilt_and_a_new_rule_recounts(stack):
    config = '<View><Text name="text" value="$text"/><Rating name="label" toName="text"/></View>'
    s = WireStudy(stack.services, stack.url, [task()], config)
    s.predict(*s.tasks)
    s.submit(s.tasks[0], result=[{"from_name": "label", "value": {"rating": 2}}])
    eventually(lambda: s.report()["blind"]["n"])
    stack.store.redis.delete(f"bp:{{{s.uid}}}:tally")
    assert (s.report()["blind"]["n"], s.report()["blind"]["agree"]) == (1, 0)
    stack.cli("set", s.number, "rating_tolerance=1")
    assert (s.report()["blind"]["n"], s.report()["blind"]["agree"]) == (1, 1)


@pytest.mark.parametrize("witness", ["a running server", "Label Studio"])
def test_rollback_is_noticed_and_its_labels_are_excluded(tmp_path, model, witness):
    with StandInStudio(0) as studio, Stack(tmp_path, studio.variables | model.variables) as stack:
        tasks = studio.add(10)
        uid = stack.services.connect(1, stack.url, {}).study.uid
        eventually(lambda: all(record.answers for record in stack.store.tasks.scan(uid)))
        studio.store(tasks[0], "annotations", annotation(tasks[0], "Positive"))
        stack.services.reconcile(uid)
        shutil.copytree(tmp_path / "redis", tmp_path / "earlier")

        studio.store(tasks[1], "annotations", annotation(tasks[1], "Positive"))
        stack.services.reconcile(uid)
        stack.kill()
        stack.redis.stop(signal.SIGKILL)
        shutil.rmtree(tmp_path / "redis")
        (tmp_path / "earlier").rename(tmp_path / "redis")
        stack.start_redis()
        if witness == "Label Studio":
            stack.cli("report", 1)
        else:
            next(iter(studio.kept["webhooks"].values()))["headers"].pop("X-Blind-Policy-Mark")
            stack.services.reconcile(uid)
        studio.store(tasks[2], "annotations", annotation(tasks[2], "Positive"))
        stack.services.reconcile(uid)
        report = stack.services.live_report(uid)
        assert (report.blind.n, report.excluded, report.blind_tasks) == (
            2,
            {"uncertain_after_rollback": 1},
            10,
        )


def test_restore_with_many_changed_tasks_reads_them_once(tmp_path, model):
    with StandInStudio(0) as studio, Stack(tmp_path, studio.variables | model.variables) as stack:
        uid = stack.services.connect(1, stack.url, {}).study.uid
        stack.kill()
        stack.cli("backup", 1, "-o", "study.gz")
        stack.cli("delete", 1, "--yes")
        labelled, *_ = studio.add(1100)
        studio.store(labelled, "annotations", annotation(labelled, "Positive"))
        before = studio.full_readings
        stack.cli("restore", "study.gz")
        report = json.loads(stack.cli("report", 1, "--format", "json"))
        assert (studio.full_readings - before, report["excluded"]) == (1, {"uncertain_after_rollback": 1})
        assert stack.store.studies.get(uid).uncertain_since is None


def test_mark_moves_with_each_write_and_rests_while_idle(tmp_path, model):
    with StandInStudio(0) as studio, Stack(tmp_path, studio.variables | model.variables) as stack:
        uid = stack.services.connect(1, stack.url, {}).study.uid
        stack.kill()
        (hook,) = studio.kept["webhooks"]

        def mark():
            stack.services.reconcile(uid)
            return int(studio.kept["webhooks"][hook]["headers"]["X-Blind-Policy-Mark"])

        idle = mark()
        assert mark() == idle
        del studio.kept["webhooks"][hook]["headers"]["X-Blind-Policy-Mark"]
        put_back = mark()
        studio.add(1)
        assert mark() > put_back >= idle
        assert not stack.store.studies.get(uid).uncertain
