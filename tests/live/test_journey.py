"""From `connect` to a certified dataset, with a simulated annotator in Chromium. The model says Positive."""

from playwright.sync_api import expect

from tests.support import eventually
from tests.support.handing_off import LOW_BAR, by_machine, standing


def test_from_connect_to_a_certified_dataset(cold, project, annotator, tmp_path):
    study = project(60)
    cli = study.stack.cli
    study.connect(*LOW_BAR)
    (blind, *_), (shown, *_) = study.arms()
    texts = {number: task["data"]["text"] for number, task in study.listed().items()}

    annotator.quick_view(study.id, shown)
    annotator.sees_prefilled()
    annotator.press("Submit")

    cli("set", study.id, "display=after_label")
    annotator.quick_view(study.id, blind)
    annotator.sees(texts[blind])
    eventually(lambda: study.records()[blind].answers)
    assert annotator.ticked() == []
    annotator.tick("Negative")
    annotator.press("Submit")
    expect(annotator.editor).to_contain_text("It chose: Positive")
    report = study.report()
    assert [(report[arm]["n"], report[arm]["agree"]) for arm in ("shown", "blind")] == [(1, 1), (1, 0)]

    cli("certify", study.id, "--whole")
    annotator.stream(study.id)
    for task in standing(study).queue[:14]:
        annotator.sees(texts[task])
        assert annotator.ticked() == []
        annotator.tick("Positive")
        annotator.press("Submit")
    eventually(lambda: standing(study).status == "certified")

    assert "Wrote 24 machine labels" in cli("handoff", study.id)
    assert len(by_machine(study).keys() - {shown}) == 24
    cli("export", study.id, "-o", tmp_path / "dataset.json")
    assert "of the 44 tasks covered" in cli("certificate", tmp_path / "dataset.json", "--format", "json")
