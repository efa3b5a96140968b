"""The first reading of a project, which pins its blind set."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from backend.label_studio.client import LabelStudio
from backend.label_studio.payloads import TaskPayload, read_task
from backend.store import Store
from backend.store.records import Progress
from backend.store.remains import Left
from backend.suggesters.versions import answerable
from backend.sync.intake import observe
from backend.sync.rollback import changed_after
from blind_policy.assignment import draw, drawing, enters_draw, opening_cut
from blind_policy.earlier import earlier_labels
from blind_policy.exposure import presume_exposed
from blind_policy.ledger import Sighting, Task
from blind_policy.study import Study


def pin_blind_set(
    store: Store, studio: LabelStudio, study: Study, changes: list[str], warnings: list[str]
) -> None:
    asked_at, (project, their_time) = store.now(), studio.project_of(study)
    answerable(study)
    left = store.remains.find(study.uid)
    study = _follow(store, study.uid, left) if left else study
    earlier = left.exposed if left else []
    exposed = {name for task in earlier for name in (task.key, task.content, *task.former) if name}

    sightings, doubted = [], set()
    for block in studio.tasks(project.id).everything(TaskPayload, project.task_number):
        for task in block:
            sightings.append(seen := read_task(task, study, asked_at, True))
            for label in seen.labels:
                label.before_study = True
                # An edit after today must not change what it said when the study began.
                label.first = label.first or (label.update if label.made_by != "prediction" else None)
            # What the earlier study recorded may be lost, or behind, so Label Studio's traces count too.
            if left and (seen.labels or changed_after(task, 0) or exposed & {seen.key, *seen.contents}):
                seen.used = True
                doubted.add(seen.key)

    def doubt(study: Study, task: Task) -> None:
        if task.key in doubted:
            presume_exposed(study, task)

    cut = opening_cut([draw(study, key) for key in drawing(sightings)], study.settings)
    tasks = observe(store, study.uid, sightings, cut, doubt if doubted else None)
    # With a margin, a project that was only just imported would be read twice. A row that the listing
    # missed shows in the totals.
    store.records.save(study.uid, Progress(since=their_time))

    blind = sum(task.blind_from is not None for task in tasks.values())
    changes.append(f"Pinned {blind:,} of {len(tasks):,} tasks as blind.")
    if groups := [
        n for content, n in Counter(seen.content for seen in sightings).items() if content and n > 1
    ]:
        changes.append(
            f"Found {sum(groups):,} twins, which are tasks that show the same content, in {len(groups):,} "
            "groups. Each group shares one arm and one answer."
        )
    if count := sum(len(earlier_labels(study, task)) for task in tasks.values() if task.labels):
        warnings.append(_about_earlier_labels(study, count))
    unfit = {
        "an earlier study may have exposed": [seen for seen in sightings if seen.key in doubted],
        "already carry labels or predictions": [
            seen for seen in sightings if not (enters_draw(seen) or seen.key in doubted)
        ],
        "open with a choice already made": [seen for seen in sightings if seen.preselected],
    }
    warnings += [
        f"Tasks that {why} cannot be blind: {_named(found)}." for why, found in unfit.items() if found
    ]


def _about_earlier_labels(study: Study, count: int) -> str:
    found = f"{count:,} labels from before today have no trace of a prediction."
    if study.settings.earlier_labels == "unassisted":
        return f"{found} They will score the model."
    return (
        f"{found} If they were given without suggestions, the setting earlier_labels=unassisted lets them "
        "score the model, compare others and plan."
    )


def _follow(store: Store, uid: str, left: Left) -> Study:
    _, study = store.studies.update(
        uid, lambda study: replace(study.with_earlier_views(left.views), follows_another=True)
    )
    store.remains.bequeath(left, uid)
    return study


def _named(sightings: Sequence[Sighting]) -> str:
    ids = sorted(seen.id for seen in sightings)
    return f"{len(ids):,} (ids {', '.join(map(str, ids[:10]))}{', ...' * (len(ids) > 10)})"
