"""Writes the model's labels into Label Studio.

Label Studio has no bulk route for annotations, so each goes in as a prediction and is then converted. An
import that timed out can still land after a rerun has sent its own. So each import has a name, and a task is
converted under one name only.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched

from backend.clock import iso
from backend.label_studio import LabelStudioError
from backend.label_studio.client import LabelStudio
from backend.label_studio.installation import Installation
from backend.progress import progress
from backend.store import Store
from backend.store.records import Link
from backend.sync.consequences import withdraw
from backend.sync.intake import refresh
from backend.tuning import Tuning
from blind_policy.certification.handing import handed_predictions, machine_labels, may_hold_another_answer
from blind_policy.classification import handoff_name
from blind_policy.exposure import expose_handoff, is_labelled, was_handed
from blind_policy.study import Round, Study

# After each import Label Studio recounts all tasks with a prediction, so imports have to be few.
_BATCH_IMPORTED = 100_000
_BATCH = 500


def write_labels(store: Store, studio: LabelStudio, study: Study, round_: Round) -> set[str]:
    """For the covered tasks that have no label and are not held back. Gives the keys of those written."""
    covered = (task for task in store.tasks.scan(study.uid) if task.covered == round_.number)
    todo = [key for _, key in sorted((t.id, t.key) for t in covered if not t.drawn and not is_labelled(t))]
    written: set[str] = set()

    def note(keys: Sequence[str]) -> None:
        written.update(keys)
        progress("Writing labels", min(len(written), len(todo) - 1), len(todo))

    progress("Writing labels", 0, len(todo))
    for keys in batched(todo, _BATCH_IMPORTED, strict=False):
        patiently(studio.tuning, study, partial(_write, store, studio, study, round_, keys, note))
    progress("Writing labels", len(todo), len(todo))
    return written


def patiently[T](tuning: Tuning, study: Study, work: Callable[[], T]) -> T:
    """Starts `work` again after an error of Label Studio's own, such as a locked database."""
    pauses = iter(tuning.pauses)
    while True:
        try:
            return work()
        except LabelStudioError as error:
            # After a timeout Label Studio may still be at work, and a second import would only add to it.
            if error.status != 500 or (pause := next(pauses, None)) is None:
                again = f"`blind-policy handoff {study.project}` resumes the handoff"
                raise LabelStudioError(f"{str(error).rstrip('.')}; {again}.", error.status) from None
            time.sleep(pause)


def _write(
    store: Store,
    studio: LabelStudio,
    study: Study,
    round_: Round,
    keys: Sequence[str],
    note: Callable[[Sequence[str]], None],
) -> None:
    """Calls `note` with the tasks that have their label already, and then with those that each step adds."""
    _catch_up(store, studio, study, keys)
    exposed = store.tasks.update(
        study.uid, keys, lambda study, task: (task, expose_handoff(study, task, round_.number))
    )
    note([key for key, (task, _) in exposed.items() if machine_labels(task)])
    form, predictions, by_name = study.versions[round_.version].form, {}, defaultdict(list)
    for task, answer in exposed.values():
        if answer and (stored := handed_predictions(task)):
            by_name[stored[0].version].append(task.key)
        elif answer:
            result = form.items(answer.result)
            predictions[task.key] = {"task": task.id, "result": result, "score": answer.confidence}
    rest, size = [*predictions], len(predictions)
    while part := rest[:size]:
        name = handoff_name(round_.version, iso(store.now()))
        if studio.import_predictions(study.project, [predictions[key] for key in part], name):
            by_name[name] += part
            del rest[:size]
        elif not (size := len(part) // 2):
            raise LabelStudioError("Label Studio's proxy does not let even one prediction through.")
    # While the import's name is the selected model, the stream prefills the tasks that are not done yet.
    select_our_model(store, studio, study)
    # Label Studio takes over twice as long to send us the labels in a webhook as to list them.
    with Installation(studio, studio.project_of(study)[0]).fewer_events():
        for name, named in by_name.items():
            for batch in batched(named, _BATCH, strict=False):
                tasks = [t for t in store.tasks.read(study.uid, batch).tasks.values() if not is_labelled(t)]
                studio.annotate_from_predictions(study.project, [task.id for task in tasks], name)
                # An import leaves out, without an error, what does not pass Label Studio's validation.
                listed = refresh(store, studio, study, [task.key for task in tasks])
                note([key for key, (task, _) in listed.items() if machine_labels(task)])


def _catch_up(store: Store, studio: LabelStudio, study: Study, keys: Sequence[str]) -> None:
    """An interrupted run may have got further than it knew, and texts may have been corrected since."""
    batch = store.tasks.read(study.uid, keys).tasks
    unsure = [key for key, task in batch.items() if was_handed(task) and not is_labelled(task)]
    for some in batched(unsure, _BATCH, strict=False):
        refresh(store, studio, study, some)
    batch |= store.tasks.read(study.uid, unsure).tasks
    withdraw(store, studio, study, filter(may_hold_another_answer, batch.values()), handed_predictions)


def select_our_model(store: Store, studio: LabelStudio, study: Study) -> None:
    """Importing or deleting predictions can switch the project's selected model."""
    link = store.records.find(study.uid, Link)
    if link and link.tab is not None:
        Installation(studio, studio.project_of(study)[0]).ensure_project()
