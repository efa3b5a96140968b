"""The exact prompt for a task. No model is called, and no answer is read, so nothing is exposed."""

from functools import partial

import msgspec

from backend.label_studio.client import LabelStudio
from backend.label_studio.payloads import TaskPayload
from backend.store import Store
from backend.suggesters import REASONS, NoAnswer, prompt
from backend.suggesters.files import Files
from blind_policy.errors import UserError


def prompt_for(store: Store, studio: LabelStudio, uid: str, task_id: int | None) -> str:
    """Without a `task_id`, for the first task that waits for a label. Raises UserError if there is none."""
    study = store.studies.get(uid)
    version = study.versions.get(study.version)
    if version is None:
        raise UserError("No model answers for this project, so there is no prompt.")
    if not version.prompt:
        raise UserError("This project's source is given each task as it is, so there is no prompt.")
    task = _task(store, studio, uid, study.project, task_id)
    try:
        asked = prompt.question(version.form, task.data, partial(Files(studio).fetch, task.id))
    except NoAnswer as error:
        raise UserError(f"Task {task.id} has no prompt, because {REASONS[error.reason]}.") from None
    schema = msgspec.json.encode(prompt.schema(asked.form)).decode()
    return "\n\n".join(
        [
            f"System message:\n{prompt.with_examples(version.prompt, version.examples)}",
            f"User message, for task {task.id}:\n{asked.text}",
            f"Schema of the reply:\n{schema}",
        ]
    )


def _task(store: Store, studio: LabelStudio, uid: str, project: int, number: int | None) -> TaskPayload:
    if number is None:
        if waiting := studio.tasks(project).untouched(1):
            return waiting[0]
        number = next((task.id for task in store.tasks.scan(uid) if not task.deleted), None)
    if number is None:
        raise UserError("The project has no tasks yet, so there is no prompt to show.")
    found = next(studio.tasks(project).by_id([number]), None) if 0 < number < 2**63 else None
    if found is None:
        raise UserError(f"Project {project} has no task {number}.")
    return found
