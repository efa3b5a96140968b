"""The Python API: a study's report, estimate and final table, from a project or from a file."""

import io
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import IO, Any

import msgspec
lazy import pandas as pd

from backend.bootstrap import Services
from backend.datasets.final.estimating import USUAL_MARGIN
from backend.datasets.reading import estimate_of_file, final_of_file, report_file
from backend.environment import Environment
from backend.local.redis_server import redis_url
from blind_policy.errors import UserError


class Project:
    """A connected project. It needs the same environment variables as the commands."""

    def __init__(self, number: int) -> None:
        environment = Environment()
        self._services = Services(environment, redis_url(environment))
        self._uid = self._services.store.studies.uid_of(number)

    def report(self) -> dict[str, Any]:
        """As `report --format json` gives it."""
        self._services.bring_up_to_date(self._uid)
        return _plain(self._services.live_report(self._uid))

    def estimate(self, by: str | None = None, margin: float = USUAL_MARGIN) -> dict[str, Any]:
        """As `estimate --format json` gives it."""
        self._services.bring_up_to_date(self._uid)
        return _plain(self._services.estimate(self._uid, by, margin))

    def final(self) -> pd.DataFrame:
        """One row for each task, as `export --final` writes it."""
        return _frame(lambda output: self._services.export_final(self._uid, output, "parquet"))


class StudyFile:
    """Any file that `report` reads. Only the JSON from `export` also has an estimate and a final table."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self._path = Path(path)

    def report(self) -> dict[str, Any]:
        return _plain(report_file(self._path))

    def estimate(self) -> dict[str, Any]:
        """As it stood when the file was written, since it rests on answers that the file withholds."""
        if (found := estimate_of_file(self._path)) is None:
            raise UserError(f"{self._path} holds no estimate; draw a sample, then export the project again.")
        return _plain(found)

    def final(self) -> pd.DataFrame:
        return _frame(lambda output: final_of_file(self._path, output, "parquet"))


def _plain(result: object) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(result), type=dict[str, Any])


def _frame(write: Callable[[IO[bytes]], object]) -> pd.DataFrame:
    write(file := io.BytesIO())
    return pd.read_parquet(file)
