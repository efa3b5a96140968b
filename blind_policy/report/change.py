"""The last change of model version: why it came, and how the two versions compare."""

from datetime import UTC, datetime
from itertools import pairwise

from msgspec import Struct

from blind_policy.cells import Cells, PairedCell, TotalCell
from blind_policy.estimates import Interval, paired_difference, totals
from blind_policy.study import SECOND, ModelVersion, Study


class Change(Struct):
    """The new version began with `period`, and has been `scored` on so many of the `unassisted` labels.

    `difference` is its agreement less that of the `previous` version, on the `n` labels that score both.
    """

    at: str
    period: int
    previous: str
    changed: list[str]
    scored: int
    unassisted: int
    n: int
    difference: Interval | None

    @property
    def cause(self) -> str:
        day, time = self.at[:10], self.at[11:16]
        return (
            f"A new model version began on {day} at {time} UTC, because {' and '.join(self.changed)} changed."
        )


def change_of(study: Study, cells: Cells, scored: int) -> Change | None:
    if not (study.uid and study.version and study.successions):
        return None
    previous, current = study.successions[-1]
    index = 1 + max(n for n, period in enumerate(study.periods) if period.version != current)
    at = datetime.fromtimestamp(study.periods[index].start // SECOND, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    clusters = {(c.labels, c.lead): n for c, n in cells.of(PairedCell, current) if c.earlier == previous}
    return Change(
        at,
        index,
        previous,
        _differences(study.versions[previous], study.versions[current]),
        scored,
        cells[TotalCell("unassisted")],
        totals(clusters)[0],
        paired_difference(clusters) if clusters else None,
    )


def version_changes(study: Study) -> list[tuple[int, str, str, list[str]]]:
    """(time, earlier version, later version, what differs) for each change, in order."""
    return [
        (b.start, a.version, b.version, _differences(study.versions[a.version], study.versions[b.version]))
        for a, b in pairwise(period for period in study.periods if period.version)
        if a.version != b.version
    ]


def _differences(old: ModelVersion, new: ModelVersion) -> list[str]:
    """The prompt also follows the kind of source and the label config, so it is named only by itself."""
    alike = old.source.kind == new.source.kind
    differs = {
        "the model": old.source != new.source,
        "the reading of the label config": alike and old.form != new.form,
        "the instructions": alike and old.form == new.form and old.prompt != new.prompt,
        "the examples": alike and old.examples != new.examples,
    }
    return [name for name, changed in differs.items() if changed]
