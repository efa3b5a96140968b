"""`report`."""

import sys
from argparse import Namespace

import msgspec

from backend.cli.context import open_services
from backend.formats.text import render_text
from backend.label_studio.client import LabelStudioError
from backend.services import Services
from backend.study.reconcile import reconcile
from backend.study.reporting import await_answers, live_report


def report(arguments: Namespace) -> None:
    with open_services() as services:
        uid = services.store.studies.uid_of(arguments.project)
        _bring_up_to_date(services, uid)
        result = live_report(services.store, uid)
    print(
        msgspec.json.format(msgspec.json.encode(result)).decode()
        if arguments.format == "json"
        else render_text(result)
    )


def _bring_up_to_date(services: Services, uid: str) -> None:
    """A study outlives its project and its Label Studio, so what we hold is reported without them."""
    if not services.knows_label_studio:
        print(
            "Not checked against Label Studio: LABEL_STUDIO_URL or LABEL_STUDIO_API_KEY is unset.",
            file=sys.stderr,
        )
        return
    try:
        reconcile(services, uid)
    except LabelStudioError as error:
        if error.status == 401:
            raise
        print(f"Not checked against Label Studio: {error}", file=sys.stderr)
    else:
        await_answers(services.store, uid, seconds=5)
