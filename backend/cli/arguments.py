"""Each command's arguments."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from backend.formats import MEDIA_TYPES


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{message[:1].upper()}{message[1:]}; see `{self.prog} --help`.\n")


def _number(what: str, least: int = 0, most: float = float("inf")) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is not {what}")
        return int(text)

    return read


_project = _number("a project number, such as the 8 in /projects/8/data")
_round, _port = _number("a round's number"), _number("a port number", 1, 65535)
_few = _number("a number from 1 to 100", 1, 100)


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write a setting as KEY=VALUE, not {text!r}")
    return name.strip(), value.strip()


def _prices(text: str) -> tuple[str, tuple[float, float]]:
    name, _, prices = text.rpartition("=")
    try:
        prompt, reply = map(float, prices.split(","))
        if name and 0 <= prompt <= 1e12 and 0 <= reply <= 1e12:
            return name, (prompt, reply)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"write prices as MODEL=INPUT,OUTPUT, such as gpt-4o=2.5,10, not {text!r}"
    )


def parsers() -> tuple[_Parser, dict[str, _Parser]]:
    root = _Parser(prog="blind-policy", description="Measure how far LLM suggestions anchor your annotators.")
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, run: str, text: str, project: bool = True) -> _Parser:
        parser = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        parser.set_defaults(run=run)
        if project:
            parser.add_argument("project", metavar="PROJECT", type=_project, help="the project's number")
        return parser

    demo = add("demo", "running.demo", "start everything locally, with a sample project", project=False)
    demo.add_argument(
        "--simulate", action="store_true", help="add simulated annotators, to fill the dashboard"
    )

    serve = add("serve", "running.serve", "run the web server and a worker", project=False)
    serve.add_argument("--host", default="127.0.0.1", help="address to listen on (default %(default)s)")
    serve.add_argument("-p", "--port", type=_port, default=9090, help="default %(default)s")
    serve.add_argument("--processes", metavar="N", type=_few, default=2, help="default %(default)s")
    serve.add_argument(
        "--no-worker", action="store_true", help="leave background work to `blind-policy worker`"
    )

    add("worker", "running.worker", "run a worker alone", project=False)

    connect = add("connect", "studies.connect", "set a Label Studio project up, and pin its blind set")
    connect.add_argument("--url", required=True, help="this backend's address, as Label Studio sees it")
    connect.add_argument("--new-study", action="store_true", help="draw anew if Redis has lost the study")
    connect.add_argument("settings", metavar="KEY=VALUE", type=_setting, nargs="*", default=[])

    add("disconnect", "studies.disconnect", "undo what connect changed, and keep the study's data")

    settings = add("set", "studies.change", "change a project's settings, and print them")
    settings.add_argument("settings", metavar="KEY=VALUE", type=_setting, nargs="*", default=[])

    def add_output(parser: _Parser, formats: list[str]) -> _Parser:
        parser.add_argument("--format", choices=formats, default="text")
        parser.add_argument(
            "-o", "--output", metavar="FILE", type=Path, default=Path("-"), help="default: print it"
        )
        return parser

    def add_reader(name: str, text: str, formats: list[str]) -> _Parser:
        parser = add(name, f"reports.{name}", text, project=False)
        parser.add_argument("source", metavar="PROJECT|FILE", help="a project's number, or a file")
        return add_output(parser, formats)

    report = add_reader("report", "print blind and shown agreement and the gap between them", [*MEDIA_TYPES])
    report.add_argument(
        "--project", metavar="ID", type=_project, help="join a plain export to its stored answers"
    )

    export = add("export", "keeping.export", "write the dataset with each label's provenance")
    export.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help=".json or .csv, also .gz"
    )
    export.add_argument(
        "--format", choices=["json", "csv", "jsonl", "parquet"], help="default: by the file's name"
    )
    export.add_argument("--final", action="store_true", help="one row per task, as .csv, .jsonl or .parquet")

    prelabel = add("prelabel", "handing_off.prelabel", "compute the model's answers ahead, into our store")
    source = prelabel.add_mutually_exclusive_group()
    source.add_argument("--try", dest="trials", metavar="N", type=_few, help="print the prompt and N answers")
    source.add_argument("--from", dest="file", metavar="FILE", type=Path, help="use a file's answers instead")
    source.add_argument(
        "--from-predictions", action="store_true", help="use the project's predictions instead"
    )

    documents = ["text", "json", "markdown"]
    compare = add_output(
        add("compare", "choosing.compare", "score other models on the unassisted labels"), documents
    )

    def add_candidates(
        flag: str, name: str, metavar: str, text: str, kind: Callable[[str], object] = str
    ) -> None:
        compare.add_argument(
            flag, dest=name, metavar=metavar, type=kind, action="append", default=[], help=text
        )

    add_candidates("--model", "models", "NAME", "another model on the same server")
    add_candidates("--instructions", "instructions", "FILE", "other instructions, as a text file", Path)
    add_candidates("--source-url", "source_urls", "URL", "another ML backend")
    add_candidates("--from", "files", "FILE", "answers made elsewhere", Path)
    add_candidates(
        "--prices", "prices", "MODEL=IN,OUT", "what a million of its prompt and reply tokens cost", _prices
    )
    for reading in (prelabel, compare):
        reading.add_argument(
            "--match", metavar="FIELD", default="", help="match rows by `task` or a data field"
        )
        reading.add_argument(
            "--model-version", metavar="NAME", default="", help="take only these predictions"
        )
        reading.add_argument(
            "--skip-bad-rows", action="store_true", help="leave out the rows that do not fit"
        )

    improve = add_output(
        add("improve", "choosing.improve", "search for better instructions and examples"), documents
    )
    calls = _number("a number from 200 to 1000000", 200, 1_000_000)
    improve.add_argument("--calls", metavar="N", type=calls, help="ask the model at most so many times")
    improve.add_argument(
        "--teacher", metavar="MODEL", default="", help="the model that writes the instructions"
    )
    adopt = add("adopt", "choosing.adopt", "put a candidate of the last comparison or search in use")
    adopt.add_argument("name", metavar="CANDIDATE", nargs="?", help="default: the winner")
    confusions = add_output(
        add("confusions", "choosing.confusions", "show where the model is wrong"), documents
    )
    confusions.add_argument(
        "--each", metavar="N", type=_few, default=5, help="tasks for each; default %(default)s"
    )

    add_output(add("plan", "reports.plan", "compare the routes to a finished dataset"), documents)
    replay = add("replay", "reports.replay", "run partial rounds on a fully labelled table", project=False)
    replay.add_argument(
        "file", metavar="FILE", type=Path, help="CSV: human_label, model_label, confidence, text"
    )
    replay.add_argument("settings", metavar="KEY=VALUE", type=_setting, nargs="*", default=[])
    runs = _number("a number from 1 to 10000", 1, 10_000)
    replay.add_argument("--runs", metavar="N", type=runs, default=20, help="default %(default)s")
    replay.add_argument("--seed", metavar="S", type=int, default=0, help="default %(default)s")
    add_output(replay, documents)

    certify = add("certify", "handing_off.certify", "open a certification round, or say how it stands")
    scope = certify.add_mutually_exclusive_group()
    scope.add_argument("--partial", action="store_const", const=True, help="hand over the safe part only")
    scope.add_argument(
        "--whole", dest="partial", action="store_const", const=False, help="try all tasks at once"
    )
    certify.add_argument(
        "--restart", action="store_true", help="give up the open round; the next needs more labels"
    )

    handoff = add("handoff", "handing_off.handoff", "write the model's labels for what is certified")
    handoff.add_argument("--undo", action="store_true", help="remove the labels that the handoff wrote")
    handoff.add_argument(
        "--round", metavar="N", type=_round, help="the handoff to undo, if there are several"
    )
    count = _number("a number of tasks", 0, 10_000_000)
    estimate = add_output(
        add("estimate", "finishing.estimate", "give each class's share of the corpus"), documents
    )
    estimate.add_argument("--sample", metavar="N", type=count, help="draw so many tasks for blind labels")
    estimate.add_argument("--by", metavar="FIELD", help="also for each value of this field of the data")
    estimate.add_argument(
        "--margin", metavar="M", type=float, default=0.05, help="the wanted precision; default %(default)s"
    )
    mend = add_output(add("mend", "finishing.mend", "find the labels that the suggestion turned"), documents)
    mend.add_argument("--tasks", metavar="N", type=count, help="have so many wait for a second label")
    adjudicate = add("adjudicate", "finishing.adjudicate", "list people's conflicts in a tab of Label Studio")

    for spending in (prelabel, compare, improve, adopt, estimate, mend, adjudicate, certify, handoff):
        spending.add_argument("-y", "--yes", action="store_true", help="do not ask first")
        spending.add_argument("--dry-run", action="store_true", help="only say what it would do")

    certificate = add_reader(
        "certificate", "work the certificate out, from a project or its export", documents
    )
    certificate.add_argument("--round", metavar="N", type=_round, help="default: the latest that passed")

    doctor = add("doctor", "studies.doctor", "check the set-up, and name each fix")
    doctor.add_argument("--fix", action="store_true", help="apply the safe fixes")
    doctor.add_argument(
        "--prompt",
        metavar="TASK",
        type=_number("a task's id"),
        nargs="?",
        const=0,
        help="only print a task's prompt",
    )

    backup = add("backup", "keeping.backup", "save a study to a file")
    backup.add_argument("-o", "--output", metavar="FILE", type=Path, required=True)
    restore = add("restore", "keeping.restore", "load a study from a backup", project=False)
    restore.add_argument("file", metavar="FILE", type=Path)
    delete = add("delete", "keeping.delete", "delete a study from Redis")
    delete.add_argument("--yes", action="store_true", help="needed, since it cannot be undone")

    password = add("password", "studies.password", "print the admin's password", project=False)
    password.add_argument(
        "--signing", metavar="PROJECT", type=_project, help="print the secret that signs its alerts"
    )
    return root, commands.choices
