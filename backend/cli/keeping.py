"""`export`, `backup`, `restore` and `delete`."""

import gzip
import sys
from argparse import Namespace
from typing import IO, cast

from backend.cli.context import open_services, writing
from backend.store.backup import restore_backup, write_backup
from blind_policy.errors import UserError
lazy from backend.cli.finishing import export_final
lazy from backend.sync.rollback import await_recovery


def export(arguments: Namespace) -> None:
    if arguments.final:
        export_final(arguments)
        return
    if arguments.format in ("jsonl", "parquet") or arguments.output.suffix.lower() == ".parquet":
        raise UserError("Only the final table is written as JSON Lines or Parquet; add --final.")
    endings = [ending.lower() for ending in arguments.output.suffixes]
    as_csv = arguments.format == "csv" if arguments.format else ".csv" in endings[-2:]
    with open_services() as services, writing(arguments.output) as file:
        uid = services.store.studies.uid_of(arguments.project)
        output = cast(IO[bytes], gzip.GzipFile("", "wb", 3, file)) if endings[-1:] == [".gz"] else file
        count = services.write_export(uid, output, as_csv)
        if output is not file:
            output.close()
    _say(arguments, f"Exported {count:,} {'labels' if as_csv else 'tasks'} to {arguments.output}.")


def backup(arguments: Namespace) -> None:
    with open_services() as services, writing(arguments.output) as file:
        count = write_backup(services.store, services.store.studies.uid_of(arguments.project), file)
    warning = "It holds withheld answers, so keep it from annotators."
    _say(arguments, f"Saved {count:,} tasks to {arguments.output}. {warning}")


def _say(arguments: Namespace, text: str) -> None:
    print(text, file=sys.stderr if str(arguments.output) == "-" else sys.stdout)


def restore(arguments: Namespace) -> None:
    with open_services() as services:
        try:
            study = restore_backup(services.store, arguments.file)
        except OSError as error:
            raise UserError(f"Cannot read {arguments.file}: {error.strerror}.") from None
        checked = await_recovery(services.store, study.uid, seconds=5)
    until = "" if checked else ", as are new ones until the study has been checked against Label Studio"
    print(
        f"Restored the study of project {study.project}. Labels given since the backup are excluded{until}.\n"
        f"Run `blind-policy doctor {study.project} --fix` to give Label Studio this Redis's credentials."
    )


def delete(arguments: Namespace) -> None:
    with open_services() as services:
        uid = services.store.studies.uid_of(arguments.project)
        if not arguments.yes:
            raise UserError(
                f"This would destroy the blind set, answers and first labels of project {arguments.project}; "
                "take a backup, then add --yes."
            )
        services.store.remains.keep(uid)
        services.store.studies.discard(uid)
    print(
        f"Deleted the study of project {arguments.project}. `blind-policy disconnect "
        f"{arguments.project}` cleans Label Studio."
    )
