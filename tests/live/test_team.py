"""Both promises and the counts, while three simulated annotators label and an admin acts at random.

`TEAM_SEEDS=20 pytest tests/live/test_team.py` runs the long version. A seed fixes the texts, the model and
the order of the actions. The study's salt and the timing vary, so a failure prints what happened.
"""

import os
from functools import partial

import pytest

from tests.support.stack import Stack
from tests.support.team.record import NOTE_SERVED, SERVED_BLIND
from tests.support.team.run import Team
from tests.support.team.site import patient_label_studio


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = patient_label_studio(tmp_path_factory.mktemp("label-studio"))
    with server.process:
        yield server


@pytest.fixture
def new_team(tmp_path, server, model):
    with Stack(tmp_path, server.variables | model.variables, serve=False) as stack:
        yield partial(Team, server, stack, model)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEAM_SEEDS", 1))))
def test_promises_and_counts_hold_whatever_the_admin_does(seed, new_team):
    team = new_team(seed)
    assert team.violations() == [], team.story()
    assert team.record.kinds >= {"blind", "shown"}, team.story()


@pytest.mark.parametrize(
    ("sabotage", "violation"),
    [
        ('import blind_policy.views as v; v.View.read = lambda *_: v.Content("", "", 0)', SERVED_BLIND),
        ("import blind_policy.reveals as r; r.withdrawal_due = lambda *_: False", NOTE_SERVED),
    ],
    ids=["twins", "withdrawal"],
)
def test_it_notices_a_missing_safeguard(sabotage, violation, new_team):
    team = new_team(0, sabotage)
    assert violation in team.violations(rounds=4, until=violation), team.story()
