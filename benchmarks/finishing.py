"""Simulated studies: the headline, `estimate` on `--data`, and mending."""

import csv
import random
from statistics import fmean, stdev

from benchmarks.measure import header, row
from tests.support import finishing
from tests.support.partial_rounds import Row

RUNS = 1000


def _stance(folder):
    with (folder / "pac-stance.csv").open(newline="") as file:
        rows = [
            Row("", x["human_label"], x["model_label"], float(x["confidence"])) for x in csv.DictReader(file)
        ]
    random.Random(0).shuffle(rows)
    return {"shuffled": rows, "sorted by class": sorted(rows, key=lambda one: one.human)}


def run(folder, options):
    runs = [finishing.headline_during_partial_round(seed) for seed in range(300)]
    header("During a partial round", "Mean error", "Its standard error", "Intervals that cover")
    for name, value in (
        ("headline", lambda r: r.headline),
        ("plain mean of drawn labels", lambda r: r.drawn),
    ):
        found = [(value(report), truth) for report, truth in runs]
        errors = [getattr(own, "value", None) or own.agreement for own, _ in found]
        errors = [100 * (estimate - truth) for estimate, (_, truth) in zip(errors, found, strict=True)]
        covered = fmean(own.low <= truth <= own.high for own, truth in found)
        row(
            name,
            f"{fmean(errors):+.2f} points",
            f"{stdev(errors) / len(errors) ** 0.5:.2f}",
            f"{covered:.1%}",
        )

    runs = [finishing.mended_and_by_chance(seed) for seed in range(40)]
    sent, by_chance = (fmean(one[side] for one in runs) for side in (0, 1))
    expected = fmean(one[2].steps[0].mended for one in runs)
    print(
        f"\n100 second labels met {sent:.1f} turned labels ({expected:.1f} expected), and {by_chance:.1f} "
        "at random.\n"
    )

    if options.data:
        header("Stance", "Covered, whole corpus", "Covered, three groups", "Labels saved")
        for name, rows in _stance(options.data).items():
            # The groups differ in their mix of classes.
            groups = [
                random.Random(n).choice("abc" + "a" * (one.human == "agrees")) for n, one in enumerate(rows)
            ]
            whole, by_group, labels = finishing.coverage(rows, groups, RUNS, 200, reached=120)
            row(name, f"{whole:.1%}", f"{by_group:.1%}", f"{1 - labels:.0%}")
