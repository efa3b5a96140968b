"""Partial rounds: `replay` on `--data`, a rare class, how near `plan` comes, and false certificates."""

import json
import random
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import mean

from benchmarks.measure import header, row
from tests.support.partial_rounds import RARE, TRAPS, corpus, planned_and_needed
from tests.support.partial_rounds import run as run_round
from tests.support.stack import BIN

RUNS = 1000


def _trap(name):
    rng = random.Random(name)
    runs = [TRAPS[name](rng, 500) for _ in range(RUNS)]
    return name, f"{mean(one.false for one in runs):.1%}", f"{mean(one.handed for one in runs) / 500:.0%}"


def _rare(signal, settings):
    runs = [run_round(corpus(n, 2400, 0.99, 0.05, signal), random.Random(n), **settings) for n in range(20)]
    said = " ".join(f"`{name}={value}`" for name, value in settings.items()) or "the defaults"
    return (
        signal,
        said,
        f"{mean(r.recall[RARE] for r in runs):.2f}",
        f"{mean(r.handed for r in runs) / 2400:.0%}",
    )


def _replay(path, runs, *settings):
    began = time.perf_counter()
    command = [BIN / "blind-policy", "replay", path, *settings, "--runs", str(runs), "--format", "json"]
    done = json.loads(subprocess.check_output(command))
    seconds = (time.perf_counter() - began) / runs
    shares = (f"{done[name]:.1%}" for name in ("handed_share", "error_share"))
    return path.name, " ".join(settings), *shares, f"{done['false_runs']} of {runs}", f"{seconds:.1f} s"


def run(folder, options):
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        if options.data:
            header("Data", "Settings", "Handed over", "Wrong", "False", "A run")
            jobs = [
                pool.submit(_replay, options.data / f"pac-{name}.csv", runs, f"max_error={error}", *check)
                for name, runs in (("stance", 100), ("imagenet", 30))
                for error in (0.05, 0.1)
                for check in (["minimum_recall=0"], [])
            ]
            for job in jobs:
                row(*job.result())
            print()
        header("Chance of a telling word", "Settings", "Recall of the rare class", "Handed over")
        cases = [(0.6, {"minimum_recall": 0}), (0.6, {}), (0.6, {"protect": RARE}), (0, {})]
        for cells in pool.map(_rare, *zip(*cases, strict=True)):
            row(*cells)
        pairs = [*pool.map(planned_and_needed, range(200))]
        near = mean(abs(planned - needed) <= 0.25 * needed for planned, needed in pairs)
        print(f"\n`plan` was within 25% of the labels needed in {near:.0%} of {len(pairs)} studies.\n")
        header("Trap", "False certificates", "Handed over")
        for cells in pool.map(_trap, TRAPS):
            row(*cells)
