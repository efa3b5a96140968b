"""Writes the final table as CSV, JSON Lines or Parquet."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import batched
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec
lazy import pyarrow as pa
lazy from pyarrow.parquet import ParquetWriter

from backend.datasets.final.rows import Final, cells_of
from backend.formats.spreadsheet import as_cell
from blind_policy.content import as_text
from blind_policy.finishing.resolution import Origin
from blind_policy.form import Form

KINDS = frozendict(csv="text/csv", jsonl="application/jsonl", parquet="application/vnd.apache.parquet")


def write_final(form: Form, finals: Iterable[Final], output: IO[bytes], kind: str) -> Counter[Origin]:
    """Gives the number of rows from each source."""
    sources = Counter[Origin]()
    with TemporaryFile() as file:
        spool = _Spool(file)
        for final in finals:
            spool.add(cells_of(form, final), final.data)
            sources[final.resolved.origin] += 1
        {"csv": _csv, "jsonl": _json_lines, "parquet": _parquet}[kind](spool.columns(), spool.rows(), output)
    return sources


def _csv(columns: Mapping[str, type], rows: Iterable[list[Any]], output: IO[bytes]) -> None:
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    text = io.TextIOWrapper(output, encoding="utf-8-sig", newline="")
    writer = csv.writer(text)
    writer.writerow(map(as_cell, columns))
    writer.writerows(map(as_cell, row) for row in rows)
    text.detach()


def _json_lines(columns: Mapping[str, type], rows: Iterable[list[Any]], output: IO[bytes]) -> None:
    output.writelines(msgspec.json.encode(dict(zip(columns, row, strict=True))) + b"\n" for row in rows)


def _parquet(columns: Mapping[str, type], rows: Iterable[list[Any]], output: IO[bytes]) -> None:
    types = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
    schema = pa.schema([(name, types[kind]) for name, kind in columns.items()])
    with ParquetWriter(output, schema) as writer:
        for batch in batched(rows, 5000, strict=False):
            writer.write_table(pa.table([*map(list, zip(*batch, strict=True))], schema=schema))


class _Spool:
    """Keeps the rows until all the data's fields and their types are known."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.count = file, 0
        self._own: dict[str, type] = {}
        self._kinds: dict[str, set[type]] = {}
        self._filled: dict[str, int] = {}

    def add(self, cells: Mapping[str, Any], data: Mapping[str, Any]) -> None:
        self._own = self._own or {name: type(value) for name, value in cells.items()}
        for name, value in data.items():
            too_large = type(value) is int and abs(value) >= 2**53
            self._kinds.setdefault(name, set()).add(str if too_large else type(value))
            self._filled[name] = self._filled.get(name, 0) + 1
        self._file.write(msgspec.json.encode([[*cells.values()], data]) + b"\n")
        self.count += 1

    def _kind(self, field: str) -> type:
        kinds = self._kinds[field] if self._filled[field] == self.count else {str}
        return next(
            (kind for kind in (bool, int) if kinds == {kind}), float if kinds <= {int, float} else str
        )

    def columns(self) -> dict[str, type]:
        """The id, the data, and then the label. A field that is named like one of ours gets a prefix."""
        (first, *ours), taken = (
            (self._own or {"task": int, "label": str, "source": str}).items(),
            {*self._own},
        )
        theirs = {}
        for field in self._kinds:
            name = field
            while name in taken or (name != field and name in self._kinds):
                name = f"data.{name}"
            taken.add(name)
            theirs[name] = self._kind(field)
        return dict([first, *theirs.items(), *ours])

    def rows(self) -> Iterator[list[Any]]:
        self._file.seek(0)
        kinds = [(field, self._kind(field)) for field in self._kinds]
        for line in self._file:
            (task, *ours), data = msgspec.json.decode(line)
            yield [
                task,
                *(as_text(data.get(f)) if kind is str else kind(data[f]) for f, kind in kinds),
                *ours,
            ]
