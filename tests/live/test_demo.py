"""The demo as a new user runs it, with its real small model."""

import json
import re
import signal
import socket
import subprocess

import pytest

from backend.local.processes import Process
from tests.support import ROOT, eventually
from tests.support.browser import Annotator
from tests.support.stack import BIN


def start(folder, log, *options):
    variables = {"BLIND_POLICY_HOME": str(folder), "OPENAI_MODEL": ""}
    demo = Process("The demo", [BIN / "blind-policy", "demo", *options], folder / log, variables, folder)
    return demo.wait_until(lambda: "Ctrl-C stops" in demo.log.read_text(), 800)


def printed(demo, name):
    return re.search(rf"{name}: +(\S+)", demo.log.read_text())[1]


def report(folder, project=1):
    command = f". {folder}/demo/env && blind-policy report {project} --format json"
    return json.loads(subprocess.run(["sh", "-c", command], capture_output=True, check=True).stdout)


@pytest.mark.long
def test_demo_shows_real_suggestions_stops_on_ctrl_c_and_resumes(tmp_path, browser):
    with start(tmp_path, "first.log") as demo:
        address, login = printed(demo, "Label here"), (printed(demo, "Email"), printed(demo, "Password"))
        annotator = Annotator(browser, address.partition("/projects")[0], login)
        annotator.page.goto(address)
        texts = (ROOT / "backend/local/sample_reviews.txt").read_text().splitlines()
        prefilled = 0
        for task, text in enumerate(texts[:8], 1):
            annotator.sees(text)
            if annotator.page.request.get(f"{annotator.url}/api/predictions/?task={task}").json():
                annotator.sees_prefilled()
                prefilled += 1
                annotator.page.screenshot(path=tmp_path / "suggestion.png")
            else:
                annotator.tick("Neutral")
            annotator.press("Submit")
        annotator.page.context.close()
        before = report(tmp_path)
        assert before["shown"]["n"] == prefilled > 0
        assert before["model_version"].startswith("smollm2")
        ports = re.findall(
            r"127\.0\.0\.1:(\d+)",
            (tmp_path / "demo/env").read_text() + (tmp_path / "demo/backend.log").read_text(),
        )
        demo.stop(signal.SIGINT)

    assert "Stopped." in demo.log.read_text() and len(set(ports)) == 4
    for port in ports:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", int(port)))

    with start(tmp_path, "second.log", "--simulate") as demo:
        assert printed(demo, "Password") == login[1]
        after = report(tmp_path)
        assert (after["shown"], after["tasks"], after["blind_tasks"]) == (before["shown"], 201, 41)
        simulated = eventually(lambda: (found := report(tmp_path, 2))["shown"]["n"] > 60 and found, 500)
        assert simulated["gap"] and simulated["ceiling"]
        assert [person["name"].split()[0] for person in simulated["by_annotator"]] == ["Simulated"] * 3
        demo.stop(signal.SIGINT)
