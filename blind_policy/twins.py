"""Twins are tasks that show the same content. They share an arm, an answer and every exposure.

Each twin's record holds its own copy of what they share, so every other rule reads one record. The store
calls these functions on all the twins of a task that changed, in the same write.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from blind_policy.classification import answering_version
from blind_policy.exposure import is_labelled, lacks_labels, was_handed
from blind_policy.ledger import Exposure, Label, Task, Twins, Way
from blind_policy.study import Study
from blind_policy.views import read_by


class _Leak(NamedTuple):
    """An answer for the twins' content that got out at `time` or, unless that is `exact`, some time after."""

    time: int
    exact: bool
    task: str
    way: Way
    version: str
    period: int


def is_stub(task: Task) -> bool:
    """Whether it only stands for an exposed task that a restore or an earlier study left unknown."""
    return task.deleted and not (task.stated_at or task.labels or task.blind_chance)


def adopt_arm(new: Sequence[Task], elders: Sequence[Task]) -> None:
    """New tasks take the arm of the twins that came before them, or else of the first among them."""
    leader = max(elders or new[:1], key=lambda task: task.blind_from is not None)
    for task in new:
        task.blind_from, task.blind_chance = leader.blind_from, leader.blind_chance
        task.twins = Twins(leader.lot) if task is not leader else None


def link(study: Study, tasks: Sequence[Task], former: Sequence[Task] = ()) -> None:
    """For tasks that were not known to be twins until now. `former` tasks once showed the same content.

    Only times can say which labels came before an exposure, and where those leave doubt, none did.
    """
    _trace_moved_labels([*tasks, *former])
    _inherit(study, tasks, [*tasks, *former], by_time=True)
    share(study, tasks)


def share(study: Study, tasks: Sequence[Task]) -> None:
    """Brings all the tasks of one content up to date with each other."""
    if len(tasks) < 2:
        for task in tasks:
            task.twins = None
        return
    _trace_moved_labels(tasks)
    _inherit(study, tasks, tasks, by_time=False)
    if study.knows_twins:
        _share_answers(study, tasks)
    _summarise(tasks)


def _inherit(study: Study, tasks: Sequence[Task], sources: Sequence[Task], by_time: bool) -> None:
    if taught := [source.taught for source in sources if source.taught]:
        for task in tasks:
            task.taught = min(taught)
    kinds: defaultdict[tuple[str, str], list[_Leak]] = defaultdict(list)
    for leak in sorted(leak for source in sources for leak in _leaks(study, source)):
        kinds[leak.way, leak.version].append(leak)
    for task in tasks if kinds else ():
        inherited: dict[tuple[str, str], Exposure] = {(e.way, e.version): e for e in task.exposures if e.twin}
        for kind, leaks in kinds.items():
            first = next((leak for leak in leaks if leak.task != task.key), None)
            if first is None:
                continue
            leak = first
            if kind not in inherited:
                before = task.labels_at(leak.time) if by_time or leak.exact else task.standing_labels()
                task.exposures.append(Exposure(leak.way, leak.version, leak.period, before, twin=True))
            elif leak.exact and (known := inherited[kind]).before:
                earlier = task.labels_at(leak.time)
                known.before = {key: result for key, result in known.before.items() if key in earlier}


def _leaks(study: Study, task: Task) -> Iterator[_Leak]:
    stored = {answering_version(p.version): p.created_at for p in reversed(task.predictions)}
    own = [exposure for exposure in task.exposures if not exposure.twin]
    for exposure in own:
        exact = exposure.way in ("suggestion", "handoff") and exposure.version in stored
        time = stored[exposure.version] if exact else _no_sooner_than(study, task, exposure)
        yield _Leak(time, exact, task.key, exposure.way, exposure.version, exposure.period)
    # Someone else's prediction anchors people as much as ours.
    for version in stored.keys() - {exposure.version for exposure in own}:
        yield _Leak(stored[version], True, task.key, "suggestion", "", 0)
    if not (stored or own) and any(label.had_prediction and not label.moved_from for label in task.labels):
        yield _Leak(task.created_at, True, task.key, "suggestion", "", 0)


def _no_sooner_than(study: Study, task: Task, exposure: Exposure) -> int:
    start = study.periods[exposure.period].start if exposure.period > 0 else 0
    return max(start, task.created_at, *(x.created_at for x in task.labels if x.key in exposure.before))


def _trace_moved_labels(tasks: Sequence[Task]) -> None:
    """Remove Duplicated Tasks moves labels to a twin. Each goes on counting where it was given."""
    origins: dict[str, tuple[Task, Label]] = {}
    held = ((task, label) for task in tasks for label in task.labels)
    for task, label in sorted(held, key=lambda pair: (bool(pair[1].moved_from), pair[1].seen_at)):
        home, original = origins.setdefault(label.key, (task, label))
        if home is not task:
            label.moved_from, original.confirmed = home.key, True
            if label.update and label.update.at > original.last.at:
                original.update = label.update


def _share_answers(study: Study, tasks: Sequence[Task]) -> None:
    alike: defaultdict[str, list[Task]] = defaultdict(list)
    for task in tasks:
        if not task.outdated:
            alike[task.spelling].append(task)
    # A version that read a field which is no longer shown may have been given different texts.
    shown = set(study.views[0].variables)
    versions = {version for task in tasks for version in (*task.answers, *task.failures)}
    for version in sorted(v for v in versions if read_by(study.versions[v].form) <= shown):
        for group in alike.values():
            answers = (task.answers[version] for task in group if version in task.answers)
            answer = min(answers, key=lambda answer: answer.unexplained, default=None)
            failures = [task.failures[version] for task in group if version in task.failures]
            for task in group:
                if answer:
                    own = task.answers.setdefault(version, answer)
                    if own.unexplained and own.result == answer.result:
                        task.answers[version] = answer
                    task.failures.pop(version, None)
                elif failures:
                    task.failures[version] = max(failures, key=lambda failure: failure.at)


def _summarise(tasks: Sequence[Task]) -> None:
    def among_others(group: Sequence[Task], holds: Callable[[Task], object]) -> Callable[[Task], bool]:
        found = [task for task in group if holds(task)][:2]
        return lambda task: any(other is not task for other in found)

    def stays_with_people(task: Task) -> bool:
        return not was_handed(task) and (not task.covered or task.reserved or is_labelled(task))

    waiting = [task for task in tasks if lacks_labels(task)]
    facts = (
        among_others(waiting, lambda task: True),
        among_others(waiting, lambda task: task.reserved or task.errand == "sample"),
        among_others(waiting, lambda task: task.blind_from is not None and not task.exposures),
        among_others(waiting, stays_with_people),
        among_others(tasks, lambda task: task.labels),
    )
    memberships = [set() if is_labelled(task) else set(task.rounds) for task in waiting]
    rounds = tuple(sorted(set.intersection(*memberships))) if waiting else ()
    lot = next((task.twins.lot for task in tasks if task.twins), tasks[0].key)
    for task in tasks:
        task.twins = Twins(lot, rounds, *(fact(task) for fact in facts))
