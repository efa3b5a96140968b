"""Files that `export` wrote, read without any server. The one here is in format 1."""

import gzip
import json
import random
from contextlib import suppress

import msgspec
import pytest

from backend.datasets.reading import certificate_of_file
from backend.formats import render
from blind_policy.errors import UserError
from blind_policy.ledger import Answer, Label, Revision
from tests.files.test_fuzz import ODD, places
from tests.method.world import result
from tests.support import ROOT, choices
from tests.support.edited_exports import REFUSED, UNSUPPORTED, first_with, header, last_round, record_of

STORED = gzip.decompress((ROOT / "tests/stored/format-1-export.json.gz").read_bytes())


@pytest.fixture
def tasks():
    return json.loads(STORED)


@pytest.fixture
def certificate(tmp_path):
    def read(tasks):
        (tmp_path / "file").write_text(json.dumps(tasks))
        return certificate_of_file(tmp_path / "file")

    return read


def store(task, record):
    task["blind_policy"]["record"] = json.loads(msgspec.json.encode(record))


def test_format_1_gives_the_figures_and_the_certificate_that_it_gave(tasks, report, certificate):
    expected = json.loads((ROOT / "tests/stored/format-1-figures.json").read_text())
    found, proof = json.loads(render(report(tasks), "json")), certificate(tasks)
    assert {name: found[name] for name in expected} == expected
    assert (proof.holds, proof.state, proof.revoked) == (True, "handed_off", False)
    assert msgspec.to_builtins(proof.counts) == pytest.approx(last_round(tasks)["handed"])


@pytest.mark.parametrize("edit", REFUSED)
def test_file_that_contradicts_itself_is_refused(tasks, certificate, edit):
    change, message = REFUSED[edit]
    change(tasks)
    with pytest.raises(UserError, match=f"{message}.*; use an unchanged file"):
        certificate(tasks)


@pytest.mark.parametrize("edit", UNSUPPORTED)
def test_claim_that_the_labels_do_not_support_does_not_hold(tasks, certificate, edit):
    UNSUPPORTED[edit](tasks)
    assert not certificate(tasks).holds


@pytest.mark.parametrize(("stored", "derived"), [("handed_off", "revoked"), ("undone", "undone")])
def test_revocation_is_derived_from_the_audit(tasks, certificate, stored, derived):
    last_round(tasks)["state"], version = stored, last_round(tasks)["version"]
    for task in (task for task in tasks if task["id"] in header(tasks)["handoff"]["queue"][:8]):
        record, at = record_of(task), last_round(tasks)["handed_at"] + 1
        record.labels = [
            Label(1, at, 1, "person", Revision(at, result("Negative")), None, False, at, 4, 0, True)
        ]
        record.labels[0].deleted, record.answers = True, {version: Answer(result("Positive"), "", None)}
        store(task, record)
        items = [{"id": "llm1", **choices("Positive")[0]}]
        del items[0]["origin"]
        task["blind_policy"]["answers"] = [
            {"model_version": version, "result": items, "rationale": "", "confidence": None}
        ]
    proof = certificate(tasks)
    assert (proof.revoked, proof.state) == (True, derived)
    assert "revoked this certificate" in render(proof, "markdown")


def test_certificate_says_that_a_study_came_before(tasks, certificate):
    assert "came before" not in render(certificate(tasks), "markdown")
    header(tasks)["study"]["follows_another"] = True
    assert "Another study of this project came before" in render(certificate(tasks), "markdown")


@pytest.mark.parametrize("change", [{"confidence": 0.99}, {"rating_tolerance": 1}, None])
def test_staleness_is_derived_from_the_study(tasks, certificate, change):
    study = header(tasks)["study"]
    tasks[1:] = [task for task in tasks[1:] if not record_of(task).covered]
    last_round(tasks).update(state="closed", handed=None)
    assert certificate(tasks).state == "closed"
    if change:
        study["settings"] |= change
    else:
        study["periods"][-1]["version"] = ""
    assert certificate(tasks).state == "stale"


def test_label_saved_during_a_format_1_export_is_no_contradiction(tasks, certificate):
    task = first_with(tasks, **{"class": "blind"})
    record = record_of(task)
    record.listed_at = record.labels[0].seen_at - 1
    store(task, record)
    task["annotations"].clear()
    assert certificate(tasks).holds


@pytest.mark.parametrize("shown_copy", ["listed", "withheld", "deleted"])
def test_format_1_label_whose_twin_was_shown_first_is_not_blind(tasks, report, shown_copy):
    before, shown = report(tasks), first_with(tasks, **{"class": "shown"})
    blind = first_with([None, *tasks[tasks.index(shown) :]], **{"class": "blind"})
    blind["data"], record = shown["data"], record_of(shown)
    if shown_copy == "withheld":
        record.answers = {}
        store(shown, record)
    elif shown_copy == "deleted":
        tasks.remove(shown)
        header(tasks)["deleted"].append(shown["blind_policy"]["record"])
    after = report(tasks)
    assert (after.blind.n, after.excluded["twin_exposed"]) == (before.blind.n - 1, 1)


def test_format_1_counts_for_withheld_answers_are_dropped_if_a_twin_was_shown(tasks, report):
    before, shown = report(tasks), first_with(tasks, **{"class": "shown"})
    blind = first_with([None, *tasks[tasks.index(shown) :]], **{"class": "blind"})
    record, version = record_of(blind), last_round(tasks)["version"]
    record.answers = {}
    store(blind, record)
    header(tasks)["rest"] = [
        [[version, "group", "all", "", "blind", 0.2, 1, 1], 1],
        [["", "excluded", "no_model_answer"], -1],
    ]
    assert report(tasks).blind.n == before.blind.n
    blind["data"] = shown["data"]
    after = report(tasks)
    assert after.blind.n == before.blind.n - 1 and "Export the project again" in after.warnings[-1]


@pytest.mark.parametrize(
    ("content", "message"),
    [([], "does not hold the study"), ([{"data": {}}], "does not hold the study"), ("a", "is not JSON")],
)
def test_certificate_needs_our_export(certificate, content, message):
    with pytest.raises(UserError, match=message):
        certificate(content)


@pytest.mark.parametrize("seed", range(2))
def test_damaged_export_gives_a_result_or_a_sentence(tasks, report, certificate, seed):
    rng, read = random.Random(seed), 0
    few = json.dumps([tasks[0], *(first_with(tasks, **x) for x in ({"machine": True}, {"class": "drawn"}))])
    for _ in range(400):
        damaged = json.loads(few)
        owner, key = rng.choice(list(places([task["blind_policy"] for task in damaged])))
        owner[key] = rng.choice(ODD)
        for reader in (report, certificate):
            with suppress(UserError):
                read += bool(render(reader(damaged), rng.choice(["text", "html", "json"])))
    assert read > 100
