"""The commands that set a study up."""

from argparse import Namespace

from backend.answering.showing import prompt_for
from backend.cli.context import open_services
from backend.formats.text import printable
from backend.projects.doctor import CHECKS
from backend.reporting.notifications import signing_secret
from backend.store.fitness import require_usable
from blind_policy.errors import UserError
from blind_policy.settings import as_typed, check


def connect(arguments: Namespace) -> None:
    values = dict(arguments.settings)
    check(values)
    with open_services() as services:
        done = services.connect(arguments.project, arguments.url, values, arguments.new_study)
    study = done.study
    lines = [f"Project {study.project}, {study.title!r}, is connected in {study.settings.display} mode."]
    lines += [f"- {change}" for change in done.changes or ["Nothing needed changing in Label Studio."]]
    lines += [f"Note: {warning}" for warning in done.warnings]
    print("\n".join(map(printable, lines)))


def disconnect(arguments: Namespace) -> None:
    with open_services() as services:
        changes = services.disconnect(arguments.project)
    if not changes:
        print(f"Project {arguments.project} was not connected.")
        return
    print(f"Project {arguments.project} is disconnected.")
    print("\n".join(f"- {printable(change)}" for change in changes))
    print("The study's data is kept, as are the labels, predictions and notes in Label Studio.")


def change(arguments: Namespace) -> None:
    values = dict(arguments.settings)
    check(values)
    with open_services() as services:
        study = services.change_settings(services.store.studies.uid_of(arguments.project), values)
    for name, value in study.settings.shown().items():
        print(printable(f"{name}={as_typed(value)}"))


def doctor(arguments: Namespace) -> None:
    with open_services() as services:
        require_usable(services.store.redis)
        uid = services.store.studies.uid_of(arguments.project)
        if arguments.prompt is not None:
            prompt = prompt_for(services.store, services.label_studio, uid, arguments.prompt or None)
            print(*map(printable, prompt.split("\n")), sep="\n")
            return
        diagnosis = services.diagnose(uid)
        if arguments.fix and any(finding.safe for finding in diagnosis.findings):
            for change in services.repair(uid) or ["Sent the backend's settings again."]:
                print(f"fixed   {printable(change)}")
            diagnosis = services.diagnose(uid)
    for check_name in diagnosis.passed:
        print(f"ok      {CHECKS[check_name]}")
    for finding in diagnosis.findings:
        print(f"BROKEN  {printable(finding.problem)}\n        Fix: {finding.fix}")
    if count := len(diagnosis.findings):
        raise UserError(f"Project {arguments.project} has {count} problem{'s' * (count > 1)}.")


def password(arguments: Namespace) -> None:
    with open_services() as services:
        studies = services.store.studies
        if arguments.signing:
            print(signing_secret(studies.get(studies.uid_of(arguments.signing))))
        else:
            print(services.admin_login()[1])
