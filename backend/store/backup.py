"""A study as one file: gzipped JSON lines of a header, each task's record, and the study's own hash.

The hash comes last because it is read last, when it knows every period and version that a record mentions.
"""

import gzip
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from backend.store import Store
from backend.store.migrations import FORMAT, check_format
from backend.store.records import Progress
from backend.store.remains import Left
from backend.store.studies import decode_study, key
from backend.store.tasks import Totals
from blind_policy.errors import UserError
from blind_policy.ledger import Task
from blind_policy.study import Study

_KIND = "blind-policy backup"
# These are counted again as the records are written.
_DERIVED = {"format", "revision", "writes", *Totals._fields}


class _Header(Struct):
    kind: str
    format: int
    uid: str
    started_at: int


class _Footer(Struct):
    tasks: int
    fields: dict[str, str]
    disagreements: list[str]


def write_backup(store: Store, uid: str, output: IO[bytes]) -> int:
    with gzip.open(output, "wb", compresslevel=3) as file:
        file.write(msgspec.json.encode(_Header(_KIND, FORMAT, uid, store.now())) + b"\n")
        count = 0
        for task in store.tasks.scan(uid):
            file.write(msgspec.json.encode(task) + b"\n")
            count += 1
        stored = store.redis.hgetall(key(uid, "study"))
        fields = {
            name.decode(): value.decode() for name, value in stored.items() if name.decode() not in _DERIVED
        }
        file.write(msgspec.json.encode(_Footer(count, fields, store.records.disagreements(uid, 0))) + b"\n")
    return count


def restore_backup(store: Store, path: Path) -> Study:
    """The whole file is checked before anything is written, and the study exists only once it is whole."""
    try:
        header, footer = _check(path)
        study = decode_study(header.uid, b"%d" % header.format, footer.fields["state"].encode())
    except msgspec.DecodeError, gzip.BadGzipFile, zlib.error, EOFError, KeyError, UnicodeDecodeError:
        raise UserError(f"{path} is not a whole blind-policy backup.") from None
    if store.studies.exists(study.uid):
        raise UserError(
            f"This Redis already holds the study of project {study.project}; to replace it, first run "
            f"`blind-policy delete {study.project} --yes`."
        )
    # Under another name, no server can draw anew for a task whose record has not arrived yet.
    staging = f"{study.uid}/restoring"
    store.studies.discard(staging)
    # Whatever happened after the backup began is lost, as in any rollback.
    left = store.remains.find(study.uid) or Left(FORMAT)
    study = study.rolled_back(header.started_at).with_earlier_views(left.views)
    store.studies.create(study, staging)
    records = (msgspec.json.decode(line, type=Task) for line in islice(_lines(path), 1, footer.tasks + 1))
    while batch := {task.key: task for task in islice(records, 1000)}:
        store.tasks.update(staging, batch, lambda *_: None, lambda _, name: batch[name])
    store.remains.bequeath(left, staging)
    if others := {name: value for name, value in footer.fields.items() if name != "state"}:
        store.redis.hset(key(staging, "study"), mapping=others)
    store.records.save(
        staging, msgspec.structs.replace(store.records.get(staging, Progress), mark=store.now())
    )
    store.studies.adopt(staging, study)
    store.records.add_disagreements(study.uid, {name: -n for n, name in enumerate(footer.disagreements)})
    return study


def _check(path: Path) -> tuple[_Header, _Footer]:
    lines = _lines(path)
    header = msgspec.json.decode(next(lines, b""), type=_Header)
    check_format(header.format)
    count, last = 0, next(lines, b"")
    for line in lines:
        msgspec.json.decode(last, type=Task)
        count, last = count + 1, line
    footer = msgspec.json.decode(last, type=_Footer)
    if header.kind != _KIND or footer.tasks != count:
        raise EOFError
    return header, footer


def _lines(path: Path) -> Iterator[bytes]:
    with gzip.open(path) as file:
        yield from file
