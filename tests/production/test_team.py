"""The random test of tests/live/test_team.py, on PostgreSQL. `TEAM_SEEDS=5` runs more seeds."""

import os

import pytest

from tests.support.stack import Stack
from tests.support.team.run import Team


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEAM_SEEDS", 1))))
def test_promises_and_counts_hold_on_postgresql(seed, tmp_path, label_studio, model):
    with Stack(tmp_path, label_studio.variables | model.variables, serve=False) as stack:
        team = Team(label_studio, stack, model, seed)
        assert team.violations() == [], team.story()
        assert team.record.kinds >= {"blind", "shown"}, team.story()
