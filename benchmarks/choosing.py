"""`compare` and `prelabel --from`, as whole commands on real Label Studio (SQLite)."""

import os
from contextlib import ExitStack

from benchmarks.measure import header, row, whole_process
from tests.support import choices, eventually, rivals
from tests.support.model_server import ModelServer
from tests.support.project import Project, Server
from tests.support.stack import BIN, Stack

ROWS = 1_000_000


def labelled(server, stack, size):
    study = Project(server, stack, 0)
    texts = rivals.texts(size)
    study.add([{"data": {"text": x}, "annotations": [{"result": choices(rivals.truth(x))}]} for x in texts])
    return study


def command(*words):
    seconds, megabytes = whole_process(BIN / "blind-policy", *map(str, words))
    return seconds, f"{seconds:.1f} s, {megabytes:.0f} MB"


def run(folder, options):
    with ExitStack() as running:
        server, model = Server(folder / "label-studio"), running.enter_context(ModelServer())
        running.enter_context(server.process)
        stack = running.enter_context(Stack(folder, server.variables | model.variables))
        os.environ |= stack.variables
        model.behaviour, study = rivals.reply, labelled(server, stack, 500)
        study.connect("prepare_ahead=0", "earlier_labels=unassisted")
        eventually(lambda: study.report()["earlier"]["n"] == 500, 120)
        (rule := folder / "rule.txt").write_text("meh means Neutral.")
        model.delay, words = 0.5, ["--model", "better", "--model", "worse", "--instructions", rule]
        header("Work", "Time and memory")
        row("`compare`, 3 candidates on 500 labels", command("compare", study.id, *words)[1])
        row("The same again", command("compare", study.id, *words)[1])
        row("`report`, which makes the same check", command("report", study.id)[1])
        with (answers := folder / "answers.csv").open("w") as file:
            file.write("text,label,confidence,rationale\n")
            file.writelines(f"fine review {n},Neutral,0.9,{'It reads so. ' * 10}\n" for n in range(ROWS))
        row(
            f"`prelabel --from`, {ROWS:,} rows",
            command("prelabel", study.id, "--from", answers, "--skip-bad-rows")[1],
        )
