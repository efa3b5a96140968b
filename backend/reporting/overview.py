"""All projects at a glance."""

from msgspec import Struct

from backend.label_studio.client import LabelStudio
from backend.reporting.live import live_report
from backend.store import Store
from backend.store.records import Diagnosis
from blind_policy.errors import UserError
from blind_policy.report import Report


class Summary(Struct):
    """`report` is None, and `problems` says why, for a study that Redis has lost."""

    project: int
    title: str
    connected: bool
    report: Report | None
    problems: list[str]


class Candidate(Struct):
    project: int
    title: str


def summaries(store: Store, studio: LabelStudio) -> list[Summary]:
    found = []
    for uid in store.studies.uids():
        try:
            study, report = store.studies.get(uid), live_report(store, studio, uid)
            problems = [finding.problem for finding in store.records.get(uid, Diagnosis).findings]
            found.append(
                Summary(study.project, study.title, study.connected, report, problems * study.connected)
            )
        except UserError as error:
            found.append(Summary(int(uid.partition(".")[0]), "", False, None, [str(error)]))
    return sorted(found, key=lambda summary: -summary.project)


def candidates(store: Store, studio: LabelStudio) -> list[Candidate]:
    """Label Studio's projects that are not connected."""
    studies = store.studies
    connected = {
        study.project for study in map(studies.get, filter(studies.exists, studies.uids())) if study.connected
    }
    return [Candidate(number, title) for number, title in studio.titles() if number not in connected]
