"""`report FILE` on a made-up snapshot, whole process, beside a pandas and scikit-learn script."""

import sys
from pathlib import Path

from benchmarks.measure import header, row, whole_process
from tests.support.exports import simulated_tasks, write_export
from tests.support.stack import BIN


def run(folder, options):
    header("Tasks", "File", "blind-policy, whole report", "pandas, kappa only", "Ratio")
    for size in options.sizes:
        path = write_export(folder / "export.json", simulated_tasks(size))
        runs = 3 if size <= 100_000 else 1
        ours = min(whole_process(BIN / "blind-policy", "report", path) for _ in range(runs))
        theirs = min(
            whole_process(sys.executable, Path(__file__).with_name("pandas_kappa.py"), path)
            for _ in range(runs)
        )
        cells = (f"{seconds:.2f} s, {memory:,.0f} MB" for seconds, memory in (ours, theirs))
        row(f"{size:,}", f"{path.stat().st_size / 1e6:,.0f} MB", *cells, f"{theirs[0] / ours[0]:.1f}x")
