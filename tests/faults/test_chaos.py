"""`FAULT_SEEDS=20 FAULT_LABELS=2000 pytest tests/faults/test_chaos.py` runs the long version."""

import os

import pytest

from tests.faults.chaos import Chaos

LABELS = int(os.environ.get("FAULT_LABELS", 400))


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAULT_SEEDS", 1))))
def test_nothing_leaks_changes_or_is_lost(seed, tmp_path):
    with Chaos(tmp_path, seed, LABELS) as chaos:
        assert chaos.run().violations() == []
        assert all(chaos.classes[kind] >= 20 for kind in ("blind", "shown", "drawn", "written_by_handoff"))
        assert len(chaos.studio.notes_written) >= 5 and len(chaos.struck) == 5


@pytest.mark.parametrize(
    ("sabotage", "violation"),
    [
        ("e.is_withheld = lambda study, task: task.reserved", "a withheld answer leaked"),
        (
            "record = e.record; e.record = lambda s, t, way, v: way == 'suggestion' or record(s, t, way, v); "
            "import backend.answering.traces as t; t.Traces.expect = lambda *_: None",
            "an exposed label counts as blind",
        ),
    ],
    ids=["withholding", "recording"],
)
def test_it_notices_a_missing_safeguard(sabotage, violation, tmp_path):
    with Chaos(tmp_path, 0, 400, f"import blind_policy.exposure as e; {sabotage}") as chaos:
        assert violation in chaos.run().violations()
