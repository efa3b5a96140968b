"""Runs partial rounds on tasks whose labels are known, with the code that runs a live round."""

from collections import Counter
from collections.abc import Callable, Sequence
from random import Random
from statistics import fmean

from msgspec import Struct
lazy import numpy as np

from blind_policy.certification.audit import MINIMUM
from blind_policy.certification.partial.betting import errors_allowed
from blind_policy.certification.partial.review import review
from blind_policy.certification.partial.sheet import Case, Sheet
from blind_policy.certification.rounds import opened
from blind_policy.certification.states import allows, take
from blind_policy.errors import UserError
from blind_policy.settings import Settings
from blind_policy.study import Period, Round, Study

People = Callable[[Sheet, list[int]], None]
"""Given the rows of a wave, they label those, or others, in the sheet."""


class Run(Struct):
    """`recall` is by class, in the finished table. A `false` run certified a claim that does not hold."""

    handed: int
    errors: int
    recall: dict[str, float]
    false: bool


class Replay(Struct):
    """Means over the runs. Both shares are of all rows, before the audit takes its part."""

    rows: int
    ranked_by: list[str]
    runs: int
    false_runs: int
    max_error: float
    labels: float
    handed_share: float
    error_share: float
    recall: dict[str, float]


def replay(
    settings: Settings, cases: Sequence[Case], truths: Sequence[frozenset[str]], runs: int, seed: int
) -> Replay:
    if (size := len(cases)) <= MINIMUM:
        raise UserError(f"The table has {size} rows, and a round needs more than {MINIMUM}.")
    if unknown := set(settings.protected).difference(*truths):
        raise UserError(f"protect names {min(unknown)[:60]!r}, which is no human_label in the table.")
    sheet, rng = Sheet(cases), Random(seed)
    done = [run_round(settings, sheet, truths, rng) for _ in range(runs)]
    handed, errors = fmean(run.handed for run in done), fmean(run.errors for run in done)
    recall = {name: fmean(run.recall[name] for run in done) for name in sorted(done[0].recall)}
    false = sum(run.false for run in done)
    signals = {
        "confidence": any(c.confidence is not None for c in cases),
        "text": any(c.words for c in cases),
    }
    used = ["model_label", *(name for name, present in signals.items() if present)]
    return Replay(
        size, used, runs, false, settings.max_error, size - handed, handed / size, errors / size, recall
    )


def run_round(
    settings: Settings,
    sheet: Sheet,
    truths: Sequence[frozenset[str]],
    rng: Random,
    people: People | None = None,
) -> Run:
    """A case without a class stands for a task that the model did not answer."""
    study = Study("", "", "", "", "", 1, settings, periods=(Period(0, "after_label", 0, 0, "", True),))
    round_ = take(opened(study, 0, partial=True).rounds[0], "draw")
    sheet.reset()
    sheet.spent[:] = [not case.classes for case in sheet.cases]
    wave: list[str] = []
    while allows(round_, "close"):
        round_, wave, _ = review(round_, sheet, wave, f"{rng.getrandbits(128):x}")
        rows = [sheet.rows[key] for key in wave]
        if people:
            people(sheet, rows)
            continue
        for row in rows:
            sheet.label(row, truths[row] == sheet.cases[row].classes, truths[row])
    return _judged(round_, sheet, truths)


def _judged(round_: Round, sheet: Sheet, truths: Sequence[frozenset[str]]) -> Run:
    handed = np.flatnonzero((sheet.band == 0) & ~sheet.spent).tolist() if round_.passed else []
    errors = sum(truths[row] != sheet.cases[row].classes for row in handed)
    missed = Counter(name for row in handed for name in truths[row] - sheet.cases[row].classes)
    recall = {name: 1 - missed[name] / n for name, n in Counter(n for truth in truths for n in truth).items()}
    lost = any(recall.get(name, 1) < round_.minimum_recall - 1e-9 for name in round_.protect)
    return Run(len(handed), errors, recall, lost or errors > errors_allowed(round_, len(truths)))
