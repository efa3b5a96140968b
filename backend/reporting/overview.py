"""All projects at a glance."""

from itertools import count

from msgspec import Struct

from backend.bootstrap import Services
from backend.projects.doctor import Diagnosis
from backend.reporting.live import live_report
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


def summaries(services: Services) -> list[Summary]:
    found = []
    for uid in services.store.studies.uids():
        try:
            study, report = services.store.studies.get(uid), live_report(services, uid)
            problems = [finding.problem for finding in services.store.records.get(uid, Diagnosis).findings]
            found.append(
                Summary(study.project, study.title, study.connected, report, problems * study.connected)
            )
        except UserError as error:
            found.append(Summary(int(uid.partition(".")[0]), "", False, None, [str(error)]))
    return sorted(found, key=lambda summary: -summary.project)


def candidates(services: Services) -> list[Candidate]:
    """Label Studio's projects that are not connected."""
    studies = services.store.studies
    connected = {
        study.project for study in map(studies.get, filter(studies.exists, studies.uids())) if study.connected
    }
    found: list[Candidate] = []
    for number in count(1):
        page = services.label_studio.call(
            "GET", "/api/projects/", page=number, page_size=100, include="id,title"
        )
        found += [Candidate(p["id"], p["title"] or "") for p in page["results"] if p["id"] not in connected]
        if not page["next"]:
            break
    return found
