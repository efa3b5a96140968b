"""Looks for each way in which a study can fail without anyone noticing."""

import re
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from backend.handoff.handing_over import handoff_problems, repair_handoffs
from backend.label_studio import LabelStudioError, notice
from backend.label_studio.client import LabelStudio
from backend.label_studio.installation import PRELABELLING, Installation
from backend.label_studio.label_config import UnsupportedConfig, read_config
from backend.label_studio.note import without_tag
from backend.label_studio.payloads import Project
from backend.projects.connecting import UNCERTAINTY_SAMPLING, install, samples_unevenly
from backend.projects.probing import await_probe, findings_of
from backend.store import UNAVAILABLE, Store, fitness
from backend.store.records import REPAIR, Diagnosis, Finding, Link
from backend.suggesters.versions import answerable
from backend.sync.reconcile import reconcile
from blind_policy.cells import TotalCell
from blind_policy.content import NOTE_KEY
from blind_policy.errors import UserError
from blind_policy.study import Study

CHECKS = frozendict(
    label_studio="We reach Label Studio, and it takes our token",
    backend="Label Studio reaches this backend",
    second_backend="The project has no second ML backend",
    webhook="The webhook is on, with its secret",
    prelabelling="Prelabelling is on, with this backend selected",
    note="The note's tag and the Disagreements tab are in place",
    label_config="The label config can be answered, and preselects nothing",
    sampling="Sampling treats both arms alike",
    foreign_predictions="No blind task has a prediction from elsewhere",
    handoff="No task that was handed off is still served",
    **fitness.CHECKS,
    events="Every webhook could be applied",
    worker="A worker is running",
    model="The model answers",
    alerts="The address for alerts takes them",
)
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


def diagnose(store: Store, studio: LabelStudio, uid: str, afresh: bool = True) -> Diagnosis:
    """Unless it is `afresh`, the model is not paid to show again what is known of it."""
    study = store.studies.get(uid)
    link = store.records.find(uid, Link)
    if not study.connected or link is None:
        raise UserError(f"Project {study.project} is disconnected; run `blind-policy connect` first.")
    faults, sound = fitness.examine(store.redis)
    in_redis = [Finding(f.check, f"{f.problem}.", f"{f.fix[:1].upper()}{f.fix[1:]}.") for f in faults]
    if "redis_writes" not in sound:
        # Every other check writes.
        diagnosis = Diagnosis(store.now(), in_redis, sound)
        with suppress(*UNAVAILABLE):
            _keep(store, study, diagnosis)
        return diagnosis
    checked = [check for check in CHECKS if check in sound or check not in fitness.CHECKS]
    try:
        reconcile(store, studio, uid)
        findings = list(_in_label_studio(store, studio, store.studies.get(uid), link))
    except UserError as error:
        gone = isinstance(error, LabelStudioError) and error.status == 404
        fix = "Check LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY."
        fix = "If it was deleted, back the study up and delete it." if gone else fix
        findings = [Finding("label_studio", str(error), fix)]
        checked = checked[checked.index("redis_version") :]
    by_worker, unchecked = _by_worker(store, study, afresh)
    known = {finding.check for finding in findings}
    findings += [
        *in_redis,
        *_of_events(store),
        *(finding for finding in by_worker if finding.check not in known),
    ]
    for finding in findings:
        finding.fix = finding.fix.replace("PROJECT", str(study.project))
    failed = {finding.check for finding in findings} | unchecked
    diagnosis = Diagnosis(store.now(), findings, [check for check in checked if check not in failed])
    _keep(store, study, diagnosis)
    return diagnosis


def _keep(store: Store, study: Study, diagnosis: Diagnosis) -> None:
    store.records.save(study.uid, diagnosis)
    if study.settings.notify_url:
        store.jobs.schedule("notify", study.uid)


def repair(store: Store, studio: LabelStudio, uid: str) -> list[str]:
    """Applies the safe fixes, and gives what changed."""
    study, link = store.studies.get(uid), store.records.get(uid, Link)
    installation = Installation(studio, studio.project_of(study)[0])
    with store.claims.hold(f"connect:{uid}"):
        install(store, installation, study, link.url, study.settings)
    installation.changes += repair_handoffs(store, studio, uid)
    if store.events.set_aside():
        store.events.retry_set_aside()
        installation.changes.append("Queued the webhooks that were set aside again.")
    return installation.changes


def _in_label_studio(store: Store, studio: LabelStudio, study: Study, link: Link) -> Iterator[Finding]:
    project, _ = studio.project_of(study)
    installation = Installation(studio, project)
    ours = installation.backend()
    if ours is None:
        problem = "The project has lost its ML backend, so nobody gets a suggestion."
        yield Finding("backend", problem, safe=True)
    elif ours["state"] != "CO":
        problem = f"Label Studio cannot use the backend at {ours['url']}."
        fix = f"Check that `blind-policy serve` runs and can be reached there. If it can: {REPAIR}"
        yield Finding("backend", problem, fix, safe=ours["state"] == "ER")
    for other in installation.others():
        problem = f"The project has a second ML backend, {other!r}, which can put predictions on blind tasks."
        fix = "Remove it under Settings > Model; to use it, set source_url."
        yield Finding("second_backend", problem, fix)
    if not installation.webhook_is_sound(link.url, f"{study.uid}:{link.secret}"):
        problem = (
            "The webhook is missing, switched off, or has the wrong address, events or secret, so first "
            "labels can be lost."
        )
        yield Finding("webhook", problem, safe=True)
    yield from _of_project(project, link, installation)
    if study.settings.display == "after_label" and notice.listed_entry(studio, study.uid) is None:
        yield Finding("note", notice.NO_NOTICE, safe=True)
    if samples_unevenly(store, project):
        yield Finding(
            "sampling", UNCERTAINTY_SAMPLING, "Choose sequential or random sampling under Settings > General."
        )
    yield from (in_config := list(_of_config(replace(study, label_config=project.label_config))))
    count = store.tasks.count(study.uid, TotalCell("preselected"))
    if count and not in_config:
        problem = f"{count:,} unlabelled tasks open with a choice already made, so none of them can be blind."
        yield Finding("label_config", problem, 'Take "selected" out of the choices in their data.')
    yield from (Finding("handoff", problem, safe=True) for problem in handoff_problems(store, studio, study))
    if count := store.tasks.count(study.uid, TotalCell("foreign")):
        problem = (
            f"{count:,} unlabelled blind tasks carry a prediction from another source, so their labels will "
            "be excluded."
        )
        fix = "Delete those predictions in the Data Manager, and stop importing them."
        yield Finding("foreign_predictions", problem, fix)


def _of_project(project: Project, link: Link, installation: Installation) -> Iterator[Finding]:
    if wrong := [name for name, value in PRELABELLING.items() if getattr(project, name) != value]:
        problem = (
            f"Prelabelling has been changed ({', '.join(wrong)}), so suggestions are not served as planned."
        )
        yield Finding("prelabelling", problem, safe=True)
    config = _COMMENT.sub("", project.label_config)
    if config.count(f"${NOTE_KEY}") == without_tag(config).count(f"${NOTE_KEY}"):
        yield Finding(
            "note", "The label config has lost the note's tag, so no reveal can be seen.", safe=True
        )
    if link.tab not in installation.tabs():
        yield Finding("note", "The Disagreements tab has been deleted.", safe=True)


def _of_config(study: Study) -> Iterator[Finding]:
    fix = "Edit it under Settings > Labeling Interface."
    try:
        answerable(study)
        yield from (
            Finding("label_config", problem, fix) for problem in read_config(study.label_config).preselected
        )
    except UnsupportedConfig as error:
        yield Finding("label_config", str(error), fix)


def _of_events(store: Store) -> Iterator[Finding]:
    if count := store.events.set_aside():
        problem = f"{count:,} webhooks kept failing and were set aside; the backend's log says why."
        yield Finding("events", problem, safe=True)


def _by_worker(store: Store, study: Study, afresh: bool) -> tuple[list[Finding], set[str]]:
    """Also gives the checks that could not be made."""
    if not store.jobs.worker_runs():
        problem = "No worker is running, so webhooks wait and no answer is prepared."
        fix = "Start `blind-policy serve` or `blind-policy worker`."
        return [Finding("worker", problem, fix)], {"model", "alerts"}
    probe = await_probe(store, study.uid, afresh)
    made = {"model": probe and probe.answered, "alerts": probe and study.settings.notify_url}
    return [*findings_of(probe)], {check for check in made if not made[check]}
