"""The first reading of a project, which pins its blind set."""

from backend.clock import now
from backend.label_studio.payloads import TaskPayload, read_task
from backend.services import Services
from backend.store.records import Progress
from backend.study.changes import answerable
from backend.study.intake import observe
from backend.study.reconcile import read_project
from blind_policy.assignment import draw, enters_draw, opening_cut
from blind_policy.study import Study


def pin_blind_set(services: Services, study: Study, changes: list[str], warnings: list[str]) -> None:
    asked_at, (project, their_time) = now(), read_project(services, study)
    answerable(study)
    blocks = services.label_studio.export(project.id, TaskPayload, project.task_number)
    sightings = [read_task(task, study, asked_at, True) for block in blocks for task in block]
    for seen in sightings:
        for label in seen.labels:
            label.before_study = True
    draws = [draw(study, seen.key) for seen in sightings if enters_draw(seen)]
    tasks = observe(services.store, study.uid, sightings, opening_cut(draws, study.settings))
    # With a margin, a project that was only just imported would be read twice. A row that the export
    # missed shows in the totals.
    services.store.records.save(study.uid, Progress(since=their_time))

    blind = sum(task.blind_from is not None for task in tasks.values())
    changes.append(f"Pinned {blind:,} of {len(tasks):,} tasks as blind.")
    if used := sorted(seen.id for seen in sightings if not enters_draw(seen)):
        ids = ", ".join(map(str, used[:10])) + (", ..." if len(used) > 10 else "")
        warnings.append(
            f"Tasks that already carry labels or predictions cannot be blind: {len(used):,} (ids {ids})."
        )
