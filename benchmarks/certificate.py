"""Simulated whole rounds on 20,000 tasks, at threshold 0.90 and 95% confidence, checked after every label."""

import random
from concurrent.futures import ProcessPoolExecutor
from math import log
from statistics import mean, median

from benchmarks.measure import header, row
from tests.support.rounds import TRAPS, audit_labels, plain, point_estimate

RUNS = 400
SOUND = {f"true {agreement}": agreement for agreement in (0.93, 0.95, 0.98)}


def _scenario(name):
    rng, scenario = random.Random(name), TRAPS.get(name) or plain(SOUND[name])
    runs = (scenario(rng, 20_000) for _ in range(RUNS))
    return [(result, next(filter(None, map(point_estimate, streams)), None)) for result, streams in runs]


def run(folder, options):
    with ProcessPoolExecutor(2) as pool:
        header("Scenario", "False handoffs", "Point-estimate rule hands off")
        for name, runs in zip(TRAPS, pool.map(_scenario, TRAPS), strict=True):
            row(name, f"{mean(r.false for r, _ in runs):.1%}", f"{mean(bool(n) for _, n in runs):.0%}")
        print()
        header(
            "Scenario",
            "Certified within 1,000 labels",
            "Median labels",
            "Point-estimate rule",
            "Information limit",
        )
        for (name, p), runs in zip(SOUND.items(), pool.map(_scenario, SOUND), strict=True):
            labels = [r.labels for r, _ in runs if r.certified]
            limit = log(20) / (p * log(p / 0.9) + (1 - p) * log((1 - p) / 0.1))
            row(
                name,
                f"{len(labels) / RUNS:.1%}",
                f"{median(labels):.0f}",
                f"{median(n for _, n in runs if n):.0f}",
                f"{limit:.0f}",
            )
    rng = random.Random(0)
    false = mean(audit_labels(rng, 0.9, 1000) is not None for _ in range(2000))
    caught = median(audit_labels(rng, 0.8, 1000) or 1001 for _ in range(RUNS))
    print(
        f"\nAn audit of 1,000 revokes at true 0.90 in {false:.1%} of runs, and at 0.80 after a median "
        f"of {caught:.0f} labels."
    )
