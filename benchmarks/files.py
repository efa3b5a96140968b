"""`report FILE` on made-up files, whole process, beside a pandas and scikit-learn script."""

import sys
from pathlib import Path

from benchmarks.measure import header, row, whole_process
from tests.support.exports import simulated_tasks, span_tasks, write_export, write_table
from tests.support.stack import BIN

_REPORT = (BIN / "blind-policy", "report")
_KAPPA = (sys.executable, Path(__file__).with_name("pandas_kappa.py"))


def run(folder, options):
    header("File", "Tasks or rows", "Size", "blind-policy, whole report", "pandas, kappa only")
    for size in options.sizes:
        path = write_export(folder / "export.json", simulated_tasks(size))
        _row("Export, one choice", size, path, _best(_KAPPA, path, size))
        _row("Export, one to five spans", size, write_export(path, span_tasks(size)))
        _row("Table", size, write_table(folder / "table.csv", size))


def _row(kind, size, path, baseline=""):
    row(kind, f"{size:,}", f"{path.stat().st_size / 1e6:,.1f} MB", _best(_REPORT, path, size), baseline)


def _best(command, path, size):
    seconds, memory = min(whole_process(*command, path) for _ in range(3 if size <= 100_000 else 1))
    return f"{seconds:.2f} s, {memory:,.0f} MB"
