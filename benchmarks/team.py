"""Three simulated annotators in Chromium take a model that is right 3 times in 4 to a partial handoff."""

import csv
import json
import time
from collections import Counter
from contextlib import ExitStack
from statistics import mean

from benchmarks.measure import header, row
from tests.support.handing_off import annotations, by_machine
from tests.support.model_server import ModelServer
from tests.support.partial_rounds import corpus
from tests.support.project import Project, Server
from tests.support.stack import Stack
from tests.support.stand_in_round import answer_as_in
from tests.support.stream_team import work_the_stream

TEXTS = 2000


def run(folder, options):
    rows = corpus(7, TEXTS)
    with (folder / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "human_label", "model_label", "confidence"), *rows])
    with ExitStack() as running:
        server, model = Server(folder / "label-studio"), running.enter_context(ModelServer())
        running.enter_context(server.process)
        stack = running.enter_context(Stack(folder, server.variables | model.variables))
        answer_as_in(model, by_text := {one.text: one for one in rows})
        study = Project(server, stack, [{"text": one.text} for one in rows])
        study.connect()
        stack.cli("certify", study.id)
        logins, truths = [server.sign_up()[0] for _ in range(3)], {one.text: one.human for one in rows}
        began = time.monotonic()
        met = work_the_stream(
            study, logins, truths, lambda: not stack.store.studies.get(study.uid).rounds[0].passed
        )
        minutes, labels = (
            (time.monotonic() - began) / 60,
            Counter(len(x) for x in annotations(study).values()),
        )
        stack.cli("handoff", study.id)
        listed = study.listed()
        machine = [by_text[listed[number]["data"]["text"]] for number in by_machine(study)]
        holds = json.loads(stack.cli("certificate", study.id, "--format", "json"))["holds"]
        replayed = json.loads(stack.cli("replay", folder / "table.csv", "--runs", 40, "--format", "json"))
        given = sum(map(len, met))
        header("Figure", "Value")
        row("The model's agreement", f"{mean(one.human == one.model for one in rows):.1%}")
        row("Labels given", f"{given:,} in {minutes:.0f} minutes")
        row("Tasks labelled twice", sum(n for count, n in labels.items() if count > 1))
        row("Tasks that opened with a suggestion", sum(bool(ticked) for own in met for _, ticked in own))
        row("Pages that had to be reloaded", len([*folder.glob("stuck-*.png")]))
        row("Labels excluded", study.report()["excluded"].keys() - {"written_by_handoff"} or "none")
        row(
            "Labels that `replay` needs", f"{replayed['labels']:,.0f} ({given / replayed['labels'] - 1:+.1%})"
        )
        row(
            "Machine labels, and the wrong ones",
            f"{len(machine):,}, {sum(x.human != x.model for x in machine)}",
        )
        row("The certificate holds", holds)
