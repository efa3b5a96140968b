"""The commands that set a study up."""

from argparse import Namespace

from msgspec.structs import asdict

from backend.cli.context import open_services
from backend.formats.text import printable
from backend.study import connection
from blind_policy.settings import Settings


def connect(arguments: Namespace) -> None:
    values = dict(arguments.settings)
    Settings().changed(values)
    with open_services() as services:
        done = connection.connect(services, arguments.project, arguments.url, values, arguments.new_study)
    study = done.study
    lines = [f"Project {study.project}, {study.title!r}, is connected in {study.settings.display} mode."]
    lines += [f"- {change}" for change in done.changes or ["Nothing needed changing in Label Studio."]]
    lines += [f"Note: {warning}" for warning in done.warnings]
    print("\n".join(map(printable, lines)))


def disconnect(arguments: Namespace) -> None:
    with open_services() as services:
        changes = connection.disconnect(services, arguments.project)
    if not changes:
        print(f"Project {arguments.project} was not connected.")
        return
    print(f"Project {arguments.project} is disconnected.")
    print("\n".join(f"- {printable(change)}" for change in changes))
    print("The study's data is kept, as are the labels, predictions and notes in Label Studio.")


def change(arguments: Namespace) -> None:
    values = dict(arguments.settings)
    Settings().changed(values)
    with open_services() as services:
        study = connection.change_settings(services, services.store.studies.uid_of(arguments.project), values)
    for name, value in asdict(study.settings).items():
        print(printable(f"{name}={value}"))


def password(arguments: Namespace) -> None:
    with open_services() as services:
        print(services.admin_login()[1])
