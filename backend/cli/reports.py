"""`report` and `certificate`, of a project or of a file."""

import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from backend.cli.context import open_services, writing
from backend.datasets.reading import certificate_of_file, report_file
from backend.formats import render
from blind_policy.certification.certificate import prove
from blind_policy.errors import UserError
from blind_policy.report import Report
lazy from backend.bootstrap import Services
lazy from backend.datasets.joining import report_joined
lazy from backend.label_studio.client import LabelStudioError
lazy from backend.reporting.live import bring_up_to_date, live_report


def report(arguments: Namespace) -> None:
    _print(arguments, render(_report(arguments.source, arguments.project), arguments.format))


def _report(source: str, project: int | None) -> Report:
    if not source.isdecimal() and project is None:
        return report_file(Path(source))
    with open_services() as services:
        if source.isdecimal():
            return live_report(services, _up_to_date(services, int(source)))
        return report_file(
            Path(source), partial(report_joined, services.store, services.store.studies.uid_of(project or 0))
        )


def certificate(arguments: Namespace) -> None:
    if arguments.source.isdecimal():
        with open_services() as services:
            uid = _up_to_date(services, int(arguments.source))
            proof = prove(services.store.studies.get(uid), services.store.tasks.scan(uid))
    else:
        proof = certificate_of_file(Path(arguments.source))
    _print(arguments, render(proof, arguments.format))
    if proof.revoked:
        raise UserError("The certificate is revoked.")
    if not proof.holds:
        raise UserError(
            "The labels do not support the claim. An export proves it only once its drawn tasks have "
            "all their labels."
        )
    if proof.state in ("stale", "abandoned"):
        raise UserError(f"The certificate is {proof.state}.")


def _print(arguments: Namespace, text: str) -> None:
    with writing(arguments.output) as file:
        file.write(text.encode(errors="replace"))


def _up_to_date(services: Services, project: int) -> str:
    """A study outlives its project and its Label Studio, so what we hold is reported without them."""

    uid = services.store.studies.uid_of(project)
    if not services.knows_label_studio:
        print(
            "Not checked against Label Studio: LABEL_STUDIO_URL or LABEL_STUDIO_API_KEY is unset.",
            file=sys.stderr,
        )
        return uid
    try:
        bring_up_to_date(services, uid)
    except LabelStudioError as error:
        if error.status == 401:
            raise
        print(f"Not checked against Label Studio: {error}", file=sys.stderr)
    return uid
