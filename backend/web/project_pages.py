"""The pages that show how a study stands: its overview, its people, its handoff and its downloads."""

from collections.abc import Container
from typing import NamedTuple

from flask import url_for
from msgspec.structs import replace
from werkzeug.wrappers import Response

from backend.formats import charts
from backend.formats.document import Section, Table, table
from backend.formats.planning import routes_table
from backend.formats.report import gap_value, headline, report_document
from backend.formats.terms import OPERATIONS
from backend.reporting.live import disagreements, report_of
from backend.store.records import Activity, Diagnosis
from backend.web.context import services, uid_of
from backend.web.pages import show
from backend.worker.operations import STOPPABLE
from blind_policy.cells import Cells
from blind_policy.certification.routes import FEWEST_LABELS, routes
from blind_policy.report import Report, questions
from blind_policy.report.guidance import next_prospect
from blind_policy.report.verdict import gap_basis
from blind_policy.study import Study

_OF_PEOPLE = (
    "By annotator",
    "Further estimates",
    "What anchoring did to the dataset",
    "The human ceiling",
    "Is the study sound?",
    "Over time",
    "Not estimated",
)
_DOWNLOADS = [
    ("Report", "report", "html", "Every figure, on one page that needs nothing else."),
    ("Report as JSON", "report", "json", "The same figures, for a program."),
    ("Report as Markdown", "report", "markdown", "With numbers in place of the annotators' names."),
    ("Every label as JSON", "export", "json", "Label Studio's export, with how each label was given."),
    ("Every label as CSV", "export", "csv", "One row for each label."),
]
_CERTIFICATE = ("Certificate", "certificate", "markdown", "What the last round that passed has proved.")


class Button(NamedTuple):
    title: str
    address: str


def overview(project: int) -> Response:
    study, cells, report = _read(project)
    findings = services().store.records.get(study.uid, Diagnosis).findings if study.connected else []
    return show(
        "project.html",
        report=report,
        figures=headline(report),
        trust=questions.can_the_model_be_trusted(study, report),
        anchoring=questions.are_people_anchored(report),
        button=_next_button(project, report),
        activity=_current_activity(study),
        findings=findings,
        changes=questions.changes_of_meaning(cells, report),
        overlap=study.overlap,
        in_label_studio=_in_label_studio(project),
    )


def people(project: int) -> Response:
    study, _, report = _read(project)
    return show(
        "people.html",
        report=report,
        figures=headline(report)[:2],
        anchoring=questions.are_people_anchored(report),
        basis=gap_basis(report),
        habits=Section("Who is anchored", [_habits(report)]),
        arms_chart=charts.agreement_chart(report),
        gaps_chart=charts.gaps_chart(report),
        disagreements=disagreements(services().store, study.uid, 10),
        sections=sections_of(report, _OF_PEOPLE),
        in_label_studio=_in_label_studio(project),
    )


def rounds(project: int) -> Response:
    study, cells, report = _read(project)
    handoff, prospect = report.handoff, next_prospect(study, cells)
    planned = "certify" in handoff.actions and prospect.n >= FEWEST_LABELS and prospect.population
    last = services().store.records.get(study.uid, Activity)
    unlinked = replace(report, handoff=replace(handoff, link=None, advice=handoff.advice * study.connected))
    return show(
        "handoff.html",
        handoff=handoff,
        button=_next_button(project, report),
        sections=sections_of(unlinked, ["Handoff"]) if handoff.round or handoff.machine_labels else [],
        outside=questions.outside_the_round(cells, report),
        progress=charts.progress_of(handoff),
        progress_chart=charts.progress_chart(handoff),
        routes=planned and Section("Routes", [routes_table(routes(study, prospect), costs=False)]),
        activity=_current_activity(study),
        last=last if last.name in OPERATIONS and not last.running else None,
        stoppable=last.running and last.name in STOPPABLE,
        certified=any(round_.passed for round_ in study.rounds),
    )


def downloads(project: int) -> Response:
    certified = any(round_.passed for round_ in services().store.studies.get(uid_of(project)).rounds)
    return show("downloads.html", downloads=_DOWNLOADS + [_CERTIFICATE] * certified)


def sections_of(report: Report, titles: Container[str]) -> list[Section]:
    return [section for section in report_document(report).sections if section.title in titles]


def _read(project: int) -> tuple[Study, Cells, Report]:
    """From one reading of the tally, so that no two parts of a page can differ."""
    study, cells = services().store.tasks.tally(uid_of(project))
    return study, cells, report_of(services().store, services().label_studio, study, cells)


def _current_activity(study: Study) -> Activity | None:
    """Work that is running, or that failed and has not been overtaken. The status says what the rest did."""
    last = services().store.records.get(study.uid, Activity)
    moved_at = max((max(round_.opened_at, round_.handed_at) for round_ in study.rounds), default=0)
    return last if last.running or (last.failed and last.at >= moved_at) else None


def _in_label_studio(project: int) -> str:
    return f"{services().label_studio.public_url}/projects/{project}/data"


def _next_button(project: int, report: Report) -> Button:
    assert report.handoff.next_step is not None
    action = report.handoff.next_step.action
    if action in OPERATIONS:
        return Button(OPERATIONS[action], url_for("dashboard.operation", project=project, name=action))
    if action == "import":
        return Button("Open Label Studio", _in_label_studio(project))
    if action == "label":
        return Button("Label the next tasks", services().label_studio.stream_link(project))
    title, endpoint = {
        "improve": ("Find a better model", "model_page.model"),
        "settings": ("Change the mode", "dashboard.settings"),
        "health": ("See what is wrong", "dashboard.doctor"),
        "connect": ("Connect it again", "dashboard.connect"),
        "dataset": ("Get the dataset", "dataset_page.dataset"),
    }[action]
    return Button(title, url_for(endpoint, project=project))


def _habits(report: Report) -> Table:
    def rank(habit: str) -> int:
        return ("rubber_stamping", "anchored", "unclear", "careful").index(habit)

    ranked = sorted(report.by_annotator, key=lambda one: (rank(one.habit), -one.gap.value if one.gap else 1))
    rows = ([one.name, one.habit.replace("_", "-"), gap_value(one.gap).text] for one in ranked[:200])
    return table(["Annotator", "Habit", "Gap, points"], *rows)
