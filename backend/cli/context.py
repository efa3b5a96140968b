"""What commands share: their services, a question, and a file that is written whole."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from backend.cli.progress import ProgressLine
from backend.formats.text import printable
from backend.progress import watched_by
from blind_policy.errors import UserError
lazy from backend.bootstrap import Services
lazy from backend.environment import Environment
lazy from backend.local.redis_server import redis_url
lazy from backend.store.fitness import naming_the_cause


@contextmanager
def open_services() -> Iterator[Services]:
    environment, line = Environment(), ProgressLine()
    try:
        with watched_by(line):
            services = Services(environment, redis_url(environment))
            with naming_the_cause(services.store.redis):
                yield services
    finally:
        line.stop()


def confirm(plan: object, arguments: Namespace, harmless: bool = False, aside: bool = False) -> None:
    """Prints what is about to happen, and asks only a person at a terminal. A dry run ends here.

    It goes `aside`, to standard error, where standard output is for a result that a program may read.
    """
    stream = sys.stderr if aside and not arguments.dry_run else sys.stdout
    print(*map(printable, str(plan).splitlines()), sep="\n", file=stream, flush=True)
    if arguments.dry_run:
        sys.exit(0)
    if sys.stdin.isatty() and not (arguments.yes or harmless):
        print("Go on? [y/N] ", end="", file=stream, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise UserError("Nothing was done.")


def write_out(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode(errors="replace"))


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """An earlier file stays until the new one is whole. Only its owner can read it."""
    try:
        if str(path) == "-" or (path.exists() and not path.is_file()):
            with os.fdopen(os.dup(1), "wb") if str(path) == "-" else path.open("wb") as stream:
                yield stream
            return
        with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
            try:
                yield file.file
                file.close()
                Path(file.name).replace(path)
            finally:
                Path(file.name).unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
