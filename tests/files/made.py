"""Small exports. Times are whole minutes."""

import json
from itertools import count

from tests.support import ROOT, choices

CASES = ROOT / "tests/cases"
_numbers = count(1)


def case(name):
    return json.loads((CASES / name).read_text())


def _time(minute):
    return f"2026-01-02T09:{minute:02}:00Z"


def _result(given):
    return choices(given) if isinstance(given, str) else given


def label(given, at, edited=None, person=1, **more):
    times = {"created_at": _time(at), "updated_at": _time(edited or at)}
    people = {"completed_by": person, "updated_by": person}
    return {"id": next(_numbers), "lead_time": 5, "result": _result(given), **times, **people, **more}


def prediction(given, at, version="m1"):
    return {"id": next(_numbers), "created_at": _time(at), "model_version": version, "result": _result(given)}


def task(labels=(), predictions=(), **data):
    data = data or {"text": f"item {next(_numbers)}"}
    return {"data": data, "annotations": [*labels], "predictions": [*predictions]}


def classes(report):
    counts = {"shown": report.shown.n, "blind": report.blind.n, "relabel": report.relabels.n}
    return {name: n for name, n in (counts | report.excluded).items() if n}
