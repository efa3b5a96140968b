"""A project that is far too large for Label Studio's own export to pass its proxy.

With fewer tasks, a tenth of the export's time would be too short for any request.
"""

import time

import pandas as pd
import pytest

from backend.local.processes import free_port
from tests.support.deployed import label_studio_at, nginx
from tests.support.handing_off import LOW_BAR, certify
from tests.support.project import Project
from tests.support.stack import Stack

TASKS = 20_000


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_project_whose_export_takes_ten_timeouts_connects_hands_off_and_exports(
    label_studio, model, tmp_path
):
    direct, port = label_studio.behind(label_studio.upstream), free_port()
    study = Project(direct, None, TASKS)
    began = time.monotonic()
    study.call("POST", f"{study.path}exports/", {})
    # Set by this machine's speed, so that the test is as hard on a quick machine as on a slow one.
    limit = (time.monotonic() - began) / 10
    proxied = label_studio.behind(f"http://127.0.0.1:{port}/studio")
    with (
        nginx(tmp_path / "nginx", port, label_studio_at("/studio", direct.upstream, limit)),
        Stack(tmp_path, proxied.variables | model.variables) as study.stack,
    ):
        cli, answers = study.stack.cli, tmp_path / "answers.csv"
        assert f"of {TASKS:,} tasks as blind" in study.connect(*LOW_BAR)
        pd.DataFrame({"task": study.ids, "label": "Positive"}).to_csv(answers, index=False)
        cli("prelabel", study.id, "--from", answers)
        certify(study)
        said = cli("handoff", study.id)
        cli("export", study.id, "--final", "-o", tmp_path / "final.csv")

    final, totals = pd.read_csv(tmp_path / "final.csv"), study.call("GET", study.path)
    written = (final.source == "machine").sum()
    assert len(final) == TASKS and written > 0.9 * TASKS and f"Wrote {written:,} machine labels" in said
    assert totals["total_annotations_number"] == totals["finished_task_number"] == written + 14
    assert (
        study.call("GET", "/api/tasks/", project=study.id, page_size=1)["total_annotations"] == written + 14
    )
    assert "\n504 " in (tmp_path / "nginx/access.log").read_text()
