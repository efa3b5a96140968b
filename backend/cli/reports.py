"""`report`, `certificate`, `plan` and `replay`: the commands that only read."""

import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from backend.cli.context import open_services, write_out
from backend.datasets.reading import certificate_of_file, replay_file, report_file
from backend.formats import render
from backend.label_studio import LabelStudioError
from blind_policy.certification.certificate import prove
from blind_policy.report import Report
from blind_policy.settings import Settings
lazy from backend.bootstrap import Services
lazy from backend.datasets.joining import report_joined


def report(arguments: Namespace) -> None:
    write_out(arguments.output, render(_report(arguments.source, arguments.project), arguments.format))


def _report(source: str, project: int | None) -> Report:
    if not source.isdecimal() and project is None:
        return report_file(Path(source))
    with open_services() as services:
        if source.isdecimal():
            return services.live_report(_up_to_date(services, int(source)))
        return report_file(
            Path(source), partial(report_joined, services.store, services.store.studies.uid_of(project or 0))
        )


def certificate(arguments: Namespace) -> None:
    if arguments.source.isdecimal():
        with open_services() as services:
            uid = _up_to_date(services, int(arguments.source))
            proof = prove(services.store.studies.get(uid), services.store.tasks.scan(uid), arguments.round)
    else:
        proof = certificate_of_file(Path(arguments.source), arguments.round)
    write_out(arguments.output, render(proof, arguments.format))
    proof.require_valid()


def plan(arguments: Namespace) -> None:
    with open_services() as services:
        write_out(
            arguments.output,
            render(services.plan_routes(_up_to_date(services, arguments.project)), arguments.format),
        )


def replay(arguments: Namespace) -> None:
    settings = Settings().changed(dict(arguments.settings))
    write_out(
        arguments.output,
        render(replay_file(arguments.file, settings, arguments.runs, arguments.seed), arguments.format),
    )


def _up_to_date(services: Services, project: int) -> str:
    """A study outlives its project and its Label Studio, so what we hold is reported without them."""

    uid = services.store.studies.uid_of(project)
    if not services.label_studio.is_known:
        print(
            "Not checked against Label Studio: LABEL_STUDIO_URL or LABEL_STUDIO_API_KEY is unset.",
            file=sys.stderr,
        )
        return uid
    try:
        services.bring_up_to_date(uid)
    except LabelStudioError as error:
        if error.status == 401:
            raise
        print(f"Not checked against Label Studio: {error}", file=sys.stderr)
    return uid
