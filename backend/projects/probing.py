"""The checks that only a worker can make, since they depend on its own variables and network."""

from collections.abc import Iterator

from msgspec.structs import replace

from backend.answering.health import note_outcome, try_a_task
from backend.clock import comes_true
from backend.reporting.notifications import address_problem
from backend.store import Store
from backend.store.records import Finding, ModelHealth, Probe
from backend.suggesters import REASONS, NoAnswer
from backend.suggesters.registry import Sources, abilities
from backend.suggesters.versions import source_of
from blind_policy.errors import UserError
from blind_policy.study import SECOND, Study

_WAIT_SECONDS = 45
_PAY_AGAIN = 24 * 3600 * SECOND


def await_probe(store: Store, uid: str, afresh: bool) -> Probe | None:
    """Unless it is `afresh`, what was paid for before may stand."""
    if afresh:
        store.records.drop(uid, Probe)
        store.records.save(uid, replace(store.records.get(uid, ModelHealth), answered=""))
    before = store.records.get(uid, Probe).at
    store.jobs.schedule("probe", uid)
    done = comes_true(lambda: store.records.get(uid, Probe).at not in (0, before), _WAIT_SECONDS)
    return store.records.find(uid, Probe) if done else None


def findings_of(probe: Probe | None) -> Iterator[Finding]:
    if probe is None:
        problem = f"The model gave no answer within {_WAIT_SECONDS} seconds."
        yield Finding("model", problem, "See the model server's log, and check again.")
        return
    if probe.label_studio:
        problem = f"The running backend cannot use Label Studio. {probe.label_studio}"
        fix = "Correct LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY where the backend runs, and restart it."
        yield Finding("label_studio", problem, fix)
    if probe.problem:
        cause, _, fix = REASONS[probe.problem].partition("; ")
        fix = f"{fix[:1].upper()}{fix[1:]}." if fix else "See the model server's log."
        yield Finding("model", f"No answers are coming, because {cause}.", fix)
    if probe.alerts:
        yield Finding("alerts", f"Alerts do not arrive, because {probe.alerts}.", "Correct notify_url.")


def probe_model(store: Store, sources: Sources, uid: str) -> None:
    study, probe = store.studies.get(uid), Probe(at=store.now())
    try:
        sources.studio.project_of(study)
    except UserError as error:
        probe.label_studio = str(error)
    probe.alerts = address_problem(store, study)
    try:
        _check_model(store, sources, study, probe)
    except NoAnswer as error:
        probe.problem = error.reason
        if error.paid and not probe.paid_at:
            probe.paid_at = probe.at
    except UserError as error:
        probe.label_studio = probe.label_studio or str(error)
    store.records.save(uid, probe)


def _check_model(store: Store, sources: Sources, study: Study, probe: Probe) -> None:
    if source_of(study) is None:
        raise NoAnswer("unknown_model")
    sources.of(study, study.version).probe(study)
    # Another backend may just have named a new version.
    study, last = store.studies.get(study.uid), store.records.get(study.uid, Probe)
    health, probe.version = store.records.get(study.uid, ModelHealth), study.version
    if not study.version:
        return
    if not abilities(source_of(study)).live or (health.answered == study.version and not health.problem):
        probe.answered = True
        note_outcome(store, study, study.version, "")
    elif last.version == study.version and last.paid_at and probe.at - last.paid_at < _PAY_AGAIN:
        probe.paid_at = last.paid_at
        raise NoAnswer(last.problem, paid=True)
    elif not probe.label_studio:
        probe.answered = try_a_task(store, sources, study)
