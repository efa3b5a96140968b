"""The baseline for `report FILE`: only Cohen's kappa per arm, as a data scientist would write it."""

import json
import sys
from pathlib import Path

import pandas
from sklearn.metrics import cohen_kappa_score

tasks = json.loads(Path(sys.argv[1]).read_text())
labels = pandas.json_normalize(tasks, "annotations", ["id"], meta_prefix="task.")
predictions = pandas.json_normalize(tasks, "predictions", ["id"], meta_prefix="task.")
both = labels[~labels.was_cancelled].merge(predictions, on="task.id", suffixes=("_person", "_model"))
for side in ("person", "model"):
    both[side] = both[f"result_{side}"].map(lambda result: result[0]["value"]["choices"][0])
for shown, arm in both.groupby(both.parent_prediction.notna()):
    print("shown" if shown else "blind", cohen_kappa_score(arm.person, arm.model))
