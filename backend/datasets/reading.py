"""Opens a file, tells which kind it is, and gives its report or its certificate."""

import gc
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import msgspec

from backend.datasets.plain.export import report_plain_export
from backend.datasets.provenance import KEY
from backend.datasets.table import report_table
from backend.json_array import read_array
from blind_policy.certification.certificate import Certificate
from blind_policy.errors import UserError
from blind_policy.report import Report
from blind_policy.settings import Settings
lazy from backend.datasets.labelled_table import read_labelled
lazy from backend.datasets.own_export import (
    estimate_in_own_export,
    final_of_own_export,
    prove_own_export,
    report_own_export,
)
lazy from blind_policy.certification.partial.replay import Replay, replay
lazy from blind_policy.finishing.shares import CorpusEstimate

_EXPORT_JSON = "export the project as JSON instead"
_MEND = "correct that, or export it again"
_COMMENTED_JSON = re.compile(rb"(?:(?://|#)[^\n]*+\s*+|(?>/\*.*?\*/)\s*+)++(?:\[\s*)?\{", re.DOTALL)


@contextmanager
def opened(stored: Path, name: str = "") -> Iterator[IO[bytes]]:
    """Turns whatever goes wrong while the file is read into one sentence. An upload has a `name`."""
    path = name or stored
    # Collecting takes half the time of decoding, and decoded JSON has no cycles to collect.
    gc.disable()
    try:
        with stored.open("rb") as file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except msgspec.ValidationError as error:
        # A position counts from the start of a block, so only the field's name is of use.
        fault, _, place = str(error).partition(" - at ")
        last = re.findall(r"\.(\w+)", place)[-1:]
        field = f"{fault} for `{last[0]}`" if last else fault
        raise UserError(f"{path} is not in Label Studio's JSON format ({field}); {_MEND}.") from None
    except (msgspec.DecodeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        if isinstance(error, EOFError) or "truncated" in str(error):
            raise UserError(f"{path} is truncated; export or download it again.") from None
        raise UserError(f"{path} is damaged ({str(error).partition(' (byte')[0]}); {_MEND}.") from None
    except UnicodeError:
        raise UserError(
            f'{path} is not UTF-8 text; save it as UTF-8, which a spreadsheet calls "CSV UTF-8".'
        ) from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply to be an export.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None
    finally:
        gc.enable()


def report_file(path: Path, plain: Callable[[IO[bytes]], Report] | None = None) -> Report:
    """`plain` takes over a Label Studio export, where there is a store to join it to."""
    with opened(path) as file:
        if is_table(path, file):
            if plain:
                raise UserError(f"--project needs a Label Studio JSON export, and {path} is not one.")
            report = report_table(file)
        else:
            first = next(read_array(file, dict[str, Any]), [])[:1]
            file.seek(0)
            if first and KEY in first[0] and not plain:
                return report_own_export(file)
            if first and not {"data", "annotations"} & first[0].keys():
                raise UserError(
                    f"{path} is in JSON_MIN format, which drops every trace of a suggestion; {_EXPORT_JSON}."
                )
            report = (plain or report_plain_export)(file)
    report.title = report.title or path.name
    return report


def replay_file(path: Path, settings: Settings, runs: int, seed: int) -> Replay:
    with opened(path) as file:
        if not is_table(path, file):
            raise UserError(f"{path} is JSON; a replay needs a CSV table with human_label and model_label.")
        cases, truths = read_labelled(file)
    return replay(settings, cases, truths, runs, seed)


def certificate_of_file(path: Path, number: int | None = None) -> Certificate:
    with _own_export(path, "a certificate") as file:
        return prove_own_export(file, number)


def estimate_of_file(path: Path) -> CorpusEstimate | None:
    with _own_export(path, "an estimate") as file:
        return estimate_in_own_export(file)


def final_of_file(path: Path, output: IO[bytes], kind: str) -> None:
    with _own_export(path, "the final table") as file:
        final_of_own_export(file, output, kind)


@contextmanager
def _own_export(path: Path, what: str) -> Iterator[IO[bytes]]:
    with opened(path) as file:
        if is_table(path, file):
            raise UserError(f"{path} is not JSON; {what} needs the JSON from `blind-policy export`.")
        yield file


def is_table(path: Path | str, file: IO[bytes]) -> bool:
    """Or else it is a JSON array. Raises if it can be neither."""
    start = file.read(4096).removeprefix(b"\xef\xbb\xbf").lstrip()
    file.seek(0)
    if not start:
        raise UserError(f"{path} is empty.")
    if start.startswith(b"PK\x03\x04"):
        raise UserError(f"{path} is a workbook or a zip archive; save it as CSV, or unpack it.")
    if start.startswith((b"```", b"~~~")):
        raise UserError(f"{path} starts with a Markdown code fence; remove that line and the closing one.")
    if _COMMENTED_JSON.match(start):
        raise UserError(f"{path} starts with a comment, which JSON does not allow; remove it.")
    if start.startswith(b"{"):
        raise UserError(f"{path} is not a list of tasks or predictions; put them all in one JSON array.")
    return start[:1] != b"[" or start[1:].lstrip()[:1].isalpha()
