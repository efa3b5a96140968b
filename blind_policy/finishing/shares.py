"""Each class's share of the whole corpus: the sample's labels, with the model's as a control variate."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import ceil, hypot
from typing import NamedTuple

from msgspec import Struct
from msgspec.json import encode

from blind_policy.errors import UserError
from blind_policy.estimates import Interval, prediction_powered
from blind_policy.finishing.sampling import FEWEST, MOST_SPOILT, Frame, Unit
from blind_policy.form import Result
from blind_policy.study import Study

MOST_GROUPS = 200
_FEWEST_IN_PART = 10
# Sampled tasks are always answered, so the model's labels mislead unless nearly all the others are too.
_ANSWERED = 0.99
Classes = frozenset[str]


class Shares(Struct, kw_only=True):
    """Of `population` tasks, from `n` unassisted labels. `reason` says why there are no `shares` yet.

    `more_labels` would bring every interval within the margin that was asked for.
    """

    population: int
    n: int
    shares: dict[str, Interval] | None = None
    reason: str | None = None
    more_labels: int | None = None


class CorpusEstimate(Shares, kw_only=True):
    """`queue` has the ids of the sampled tasks that still need a label. `left_out` tasks were in no draw."""

    project: int
    queue: list[int]
    left_out: int
    margin: float
    model_version: str | None
    by: str | None = None
    groups: dict[str, Shares] = {}


class Observed(NamedTuple):
    """So many twins, and the classes that people and the model gave them."""

    tasks: int
    people: Classes
    model: Classes


class Part(NamedTuple):
    """One stratum of one group. `rest` counts its unsampled tasks by the model's classes."""

    sample: list[Observed]
    rest: Counter[Classes]

    @property
    def tasks(self) -> int:
        return self.rest.total() + sum(one.tasks for one in self.sample)


def estimate_corpus(
    study: Study, frame: Frame, margin: float, by: str | None = None, groups: Mapping[str, str] = frozendict()
) -> CorpusEstimate:
    """`groups` are by task key."""
    form, rule = study.versions[study.version].form, study.settings.rule
    if not any(control.classifies for control in form.compared(rule)):
        raise UserError("No compared control puts a task in a class, so there are no shares to estimate.")
    known: dict[bytes, Classes] = {}

    def classes(result: Result) -> Classes:
        return known.get(name := encode(result)) or known.setdefault(name, form.classes(result, rule))

    tasks = [task for stratum in frame.strata for unit in stratum.units for task in unit.tasks]
    answered = sum(study.version in task.answers or study.version in task.failures for task in tasks)
    uses_model = answered >= _ANSWERED * len(tasks)
    parts: defaultdict[str | None, defaultdict[int, Part]] = defaultdict(
        lambda: defaultdict(lambda: Part([], Counter()))
    )
    for number, stratum in enumerate(frame.strata):
        for place, unit in enumerate(stratum.units):
            answer = unit.tasks[0].answers.get(study.version)
            said = classes(answer.result) if answer and uses_model else Classes()
            given = _given(unit, answer.result if answer else None) if place < stratum.size else None
            sizes = Counter(groups[t.key] for t in unit.tasks if t.key in groups).items() if groups else ()
            for group, size in (*sizes, (None, len(unit.tasks))):
                if given is None:
                    parts[group][number].rest[said] += size
                else:
                    parts[group][number].sample.append(Observed(size, classes(given), said))
    if len(parts) > MOST_GROUPS + 1:
        raise UserError(f"{by} has more than {MOST_GROUPS} different values; choose a field with fewer.")
    names = sorted(
        {name for part in parts[None].values() for one in part.sample for name in one.people | one.model}
    )
    reason = _not_yet(frame)
    found = {group: shares_of([*own.values()], names, margin, reason) for group, own in parts.items()}
    whole = found.pop(None)
    return CorpusEstimate(
        population=whole.population,
        n=whole.n,
        shares=whole.shares,
        reason=whole.reason,
        more_labels=whole.more_labels,
        project=study.project,
        queue=[task.id for task in frame.waiting],
        left_out=frame.left_out,
        margin=margin,
        model_version=study.version if uses_model else None,
        by=by,
        groups={str(group): found[group] for group in sorted(found, key=str)},
    )


def _given(unit: Unit, answer: Result | None) -> Result | None:
    """The few sampled tasks that were exposed are not like the others, so their nearest label stands in."""
    if not unit.spoilt:
        return unit.label
    labels = (x.last.result for task in unit.tasks for x in task.labels if not (x.deleted or x.last.skipped))
    return next(labels, answer)


def _not_yet(frame: Frame) -> str | None:
    units, size = frame.strata[0]
    sample = [unit for stratum in frame.strata for unit in stratum.sample]
    if size < min(FEWEST, len(units)):
        return "no sample has been drawn, and the labels so far describe only the tasks that people reached"
    if waiting := len(frame.waiting):
        unserved = not all(task.drawn for task in frame.waiting)
        again = ", and the corpus has changed since it was drawn, so it has to be drawn again" * unserved
        return f"{waiting:,} of the sample's {len(sample):,} tasks still need a label{again}"
    if (spoilt := sum(unit.spoilt for unit in sample)) > MOST_SPOILT * len(sample):
        return f"{spoilt:,} of the sample's {len(sample):,} tasks were skipped or exposed, which is too many"
    return None


def shares_of(
    parts: Sequence[Part], names: Sequence[str], margin: float, reason: str | None = None
) -> Shares:
    found = Shares(population=sum(part.tasks for part in parts), n=sum(len(part.sample) for part in parts))
    if not parts or any(len(part.sample) < _FEWEST_IN_PART and part.rest for part in parts):
        reason = reason or f"it needs {_FEWEST_IN_PART} sampled tasks, also among any that were handed over"
    if reason:
        found.reason = reason
        return found
    found.shares, weights = {}, [part.tasks / found.population for part in parts]
    for name in names:
        own = [*zip(weights, (_share(part, name) for part in parts), strict=True)]
        value = min(1.0, sum(weight * one.value for weight, one in own))
        below = hypot(*(weight * (one.value - one.low) for weight, one in own))
        above = hypot(*(weight * (one.high - one.value) for weight, one in own))
        found.shares[name] = Interval(value, max(0.0, value - below), min(1.0, value + above))
    widest = max((max(x.high - x.value, x.value - x.low) for x in found.shares.values()), default=0)
    found.more_labels = max(0, min(ceil(found.n * (widest / margin) ** 2), found.population) - found.n)
    return found


def _share(part: Part, name: str) -> Interval:
    n, tasks = len(part.sample), sum(one.tasks for one in part.sample)
    people = [one for one in part.sample if name in one.people]
    counts = (
        sum(one.tasks for one in people if name in one.model),
        sum(one.tasks for one in people),
        sum(one.tasks for one in part.sample if name in one.model),
    )
    # The model's share of a handful of tasks would give their withheld answers away.
    rest = part.rest.total() if part.rest.total() >= _FEWEST_IN_PART else 0
    said = sum(count for classes, count in part.rest.items() if name in classes) if rest else 0
    worth = tasks / sum(one.tasks**2 for one in part.sample)
    # The weight of the model's labels is fitted on the sample, which uses some of it up.
    return prediction_powered(*counts, tasks, said, rest, worth * max(n - 2, 1) / n)
