"""The steps that bring what an earlier release stored, in Redis, a backup or an export, up to today's format.

Each format only adds fields, so the earlier ones decode as they are. These steps fill in what format 1 did
not record.
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from blind_policy.certification.rounds import without_open_cuts
from blind_policy.errors import UserError
from blind_policy.form import Form
from blind_policy.ledger import Task
from blind_policy.study import Study
from blind_policy.twins import link
from blind_policy.views import View, read_by

FORMAT = 3


def check_format(stored: int, what: str = "This study is stored") -> None:
    if stored > FORMAT:
        raise UserError(
            f"{what} in format {stored}, and this release reads up to {FORMAT}; upgrade blind-policy."
        )


def upgrade_study(study: Study, stored: int) -> Study:
    check_format(stored)
    if stored < 2:
        study = without_open_cuts(keep_revocations(look_for_twins(study)))
    return study


def keep_revocations(study: Study) -> Study:
    return replace(study, rounds=tuple(replace(r, revoked=r.state == "revoked") for r in study.rounds))


def look_for_twins(study: Study) -> Study:
    """Until Label Studio has been read again, and for deleted tasks, the digests of answers tell twins."""
    shown = set(study.views[0].variables)

    def tells_tasks_apart(form: Form) -> bool:
        # A digest leaves out what no model is given, such as audio.
        return {name for name in shown if not name[1].isdigit()} <= read_by(form)

    forms = dict.fromkeys(version.form for version in reversed(study.versions.values()))
    earlier = (View((), form) for form in forms if tells_tasks_apart(form))
    return replace(study, views=(study.views[0], *earlier), matched=False)


def name_content_by_its_answer(study: Study, task: Task) -> Task:
    if not task.content and not study.matched:
        forms = [view.form for view in study.views]
        digests = (a.digest for v, a in reversed(task.answers.items()) if study.versions[v].form in forms)
        task.content = next(digests, "")
    return task


def link_exported_twins(study: Study, records: Iterable[Task]) -> list[Task]:
    """For the records of an export in format 1. The store does the same as it counts its own again."""
    tasks = [name_content_by_its_answer(study, task) for task in records]
    groups: defaultdict[str, list[Task]] = defaultdict(list)
    for task in tasks:
        groups[task.content or task.key].append(task)
    for group in groups.values():
        link(study, group)
    return tasks
