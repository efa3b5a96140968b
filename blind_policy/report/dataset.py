"""What anchoring did to the dataset's label shares, and how far the model's confidence can be believed."""

from collections import Counter, defaultdict

from msgspec import Struct

from blind_policy.cells import CalibrationCell, Cells, ClassifiedCell, ShareCell
from blind_policy.estimates import Interval, Share, prediction_powered, wilson
from blind_policy.report.agreement import GAP_MINIMUM, ratio


class LabelShare(Struct):
    """`corrected` estimates the share that unassisted people would have given on the labelled `tasks`.

    It says nothing of the other tasks: people seldom reach a corpus in random order. Of those tasks,
    `blind_tasks` have a blind label.
    """

    control: str
    label: str
    blind: float | None
    shown: float | None
    model: float | None
    corrected: Interval | None
    tasks: int
    blind_tasks: int


class Band(Struct):
    at_least: float
    n: int
    confidence: float
    agreement: Interval


class Calibration(Struct):
    """`error` is the mean distance between confidence and blind agreement, over the bands."""

    error: float
    bands: list[Band]


def shares_of(cells: Cells, version: str) -> list[LabelShare]:
    """The arm "both" holds the shown labels of tasks that also have a blind one."""
    tasks = Counter({(cell.control, cell.arm): n for cell, n in cells.of(ClassifiedCell, version)})
    given: defaultdict[tuple[str, str], Counter[tuple[str, str]]] = defaultdict(Counter)
    for cell, times in cells.of(ShareCell, version):
        for who, gave in (("person", cell.person), ("model", cell.model), ("both", cell.person & cell.model)):
            given[cell.control, cell.label][cell.arm, who] += times * gave
    shares = []
    for (control, label), count in sorted(given.items()):
        n, rest = tasks[control, "blind"], tasks[control, "shown"]
        blind = (count["blind", "both"], count["blind", "person"], count["blind", "model"])
        corrected = None
        if n >= GAP_MINIMUM:
            worth = cells.worth(version, "classified", control, n)
            corrected = prediction_powered(*blind, n, count["shown", "model"], rest, worth)
        given_blind = ratio(count["blind", "person"], n)
        shown = ratio(count["shown", "person"] + count["both", "person"], rest + tasks[control, "both"])
        model = ratio(count["blind", "model"] + count["shown", "model"], n + rest)
        shares.append(LabelShare(control, label, given_blind, shown, model, corrected, n + rest, n))
    return shares


def calibration_of(cells: Cells, version: str) -> Calibration | None:
    counts = Counter({(cell.band, cell.of): n for cell, n in cells.of(CalibrationCell, version)})
    bands = []
    for level in sorted({level for level, _ in counts}):
        n = counts[level, "agree"] + counts[level, "disagree"]
        agreement = wilson(
            Share(counts[level, "agree"] / n, n * cells.worth(version, "calibration", level, n))
        )
        bands.append(Band(level, n, counts[level, "thousandths"] / n / 1000, agreement))
    if not bands:
        return None
    distance = sum(band.n * abs(band.confidence - band.agreement.value) for band in bands)
    return Calibration(distance / sum(band.n for band in bands), bands)
