"""The headline and `estimate` through a study's life, on the stand-in Label Studio."""

import json

import pytest

from backend import Project, StudyFile
from tests.support import eventually
from tests.support.partial_rounds import corpus
from tests.support.stack import Stack
from tests.support.stand_in_round import Study
from tests.support.stand_in_studio import StandInStudio


@pytest.fixture
def new_study(tmp_path, model):
    with StandInStudio(0) as studio, Stack(tmp_path, studio.variables | model.variables) as stack:
        yield lambda rows, **settings: Study(studio, stack, model, rows, **settings)


def command(study, name, *words):
    return json.loads(study.stack.cli(name, 1, *words, "--format", "json"))


def test_sample_of_a_sorted_corpus_is_served_blind_and_gives_the_corpus_shares(new_study, monkeypatch):
    rows = sorted(corpus(3, 800, 0.85, rare=0.18), key=lambda row: row.human != "Neutral")
    truth, study = sum(row.human == "Neutral" for row in rows) / 800, new_study(rows)
    for task in study.studio.tasks.values():
        task["data"]["half"] = task["id"] % 2
    study.label(study.ids[:120])
    assert command(study, "estimate")["shares"] is None
    assert "still need a label" in study.stack.cli("estimate", 1, "--sample", 150, "--dry-run")

    study.stack.cli("set", 1, "display=before_label")
    drawn = command(study, "estimate", "--sample", 150)
    assert (drawn["population"], drawn["shares"]) == (800, None) and 105 < len(drawn["queue"]) < 145
    marked = [n for n, task in study.studio.tasks.items() if task["predictions"]]
    assert len(marked) == 50 and set(marked) <= set(drawn["queue"])
    study.label(drawn["queue"])
    found = eventually(lambda: (latest := command(study, "estimate", "--by", "half"))["shares"] and latest)
    assert found["shares"]["Neutral"]["value"] == pytest.approx(truth, abs=0.12) and found["n"] >= 150
    assert {name: own["population"] for name, own in found["groups"].items()} == {"0": 400, "1": 400}
    assert "their fields are half, text" in study.stack.cli("estimate", 1, "--by", "month", ok=False)

    report = command(study, "report")
    assert (report["drawn"]["n"], report["headline"]["describes"]) == (len(drawn["queue"]), "all 800 tasks")
    assert study.studio.settings["sampling"] == "Sequential sampling"
    assert not any(task["predictions"] for task in study.studio.tasks.values())

    study.stack.cli("export", 1, "-o", path := study.stack.folder / "study.json")
    for name, value in study.stack.variables.items():
        monkeypatch.setenv(name, value)
    live, file = Project(1), StudyFile(path)
    assert live.estimate() == file.estimate() and live.estimate()["shares"] == found["shares"]
    assert live.final().equals(file.final()) and live.report()["headline"] == file.report()["headline"]


@pytest.mark.parametrize(("partial", "accuracy"), [(True, 0.8), (False, 0.99)])
def test_project_with_only_drawn_labels_has_a_headline_and_after_its_handoff_an_estimate(
    new_study, partial, accuracy
):
    rows = corpus(5, 700, accuracy)
    study, truth = new_study(rows, minimum_recall=0), sum(row.human == row.model for row in rows) / 700
    study.certify(partial)
    assert study.work().status == "certified"
    report = command(study, "report")
    assert (report["blind"]["n"], report["headline"]["describes"]) == (0, "all 700 tasks")
    assert report["headline"]["value"] == pytest.approx(truth, abs=0.08)

    study.stack.cli("handoff", 1)
    study.label(command(study, "estimate", "--sample", 40)["queue"])
    found = eventually(lambda: (latest := command(study, "estimate"))["shares"] and latest)
    assert found["population"] == 700 and found["shares"]["Positive"]["value"] == pytest.approx(0.5, abs=0.2)
