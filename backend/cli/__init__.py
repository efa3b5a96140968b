"""The `blind-policy` command. Only the standard library is imported until a command runs."""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from backend.cli.arguments import parsers
from blind_policy.errors import UserError


def _start_quickly() -> None:
    """On a small project, importing and exiting are much of a command's time."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # httpx imports its own command line, with click and rich, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    root, commands = parsers()
    # Only a parser without subcommands can take KEY=VALUE on either side of an option.
    known = words and words[0] in commands
    arguments = (
        commands[words[0]].parse_intermixed_args(words[1:]) if known else root.parse_args(words or ["-h"])
    )
    _start_quickly()
    module, _, function = arguments.run.partition(".")
    try:
        getattr(importlib.import_module(f"backend.cli.{module}"), function)(arguments)
        sys.stdout.flush()
    except UserError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
