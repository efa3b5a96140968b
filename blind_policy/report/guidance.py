"""The one source of status: what may be done now, the next step, and the way to a finished dataset."""

from collections import Counter
from collections.abc import Set
from math import ceil

from blind_policy.cells import Cells, RoundCell, TotalCell
from blind_policy.certification.advice import reason_of
from blind_policy.certification.audit import audit_size
from blind_policy.certification.rounds import awaits_batch
from blind_policy.certification.routes import FEWEST_LABELS, Prospect, Route, prospect_of, round_to_advise
from blind_policy.certification.status import Handoff, Step, Way, refusals
from blind_policy.report.model import Report
from blind_policy.study import Study

# While one of these checks of `doctor` fails, no other step can work.
_VITAL = frozenset({"label_studio", "backend", "worker"})
_ERRANDS = Step(
    "label", "Tasks are waiting for a sample's labels or a second one. Label All Tasks serves them first."
)


def guide(
    study: Study, cells: Cells, report: Report, auditing: bool, broken: Set[str], errands: bool = False
) -> None:
    """Completes the report's `handoff`. `broken` are the checks that `doctor` last found failing.

    There are `errands` while a sample, or the mending of anchored labels, waits for people.
    """
    handoff, prospect = report.handoff, next_prospect(study, cells)
    counts = cells[TotalCell("untried")], _eligible(study, cells), prospect.unlabelled
    why_not = refusals(study, handoff, auditing, *counts)
    handoff.reason = reason_of(handoff)
    handoff.actions = [name for name, why in why_not.items() if not why]
    handoff.refused = {name: why for name, why in why_not.items() if why}
    route = round_to_advise(study, prospect) if "certify" in handoff.actions else None
    handoff.way = _way(study, report, prospect.unlabelled, route)
    handoff.next_step = (
        _repair(study, report, broken)
        or _of_round(handoff)
        or (_ERRANDS if errands else None)
        or _onwards(study, report, prospect, route)
    )


def next_prospect(study: Study, cells: Cells) -> Prospect:
    """A round that failed or is void leaves its tasks to the next, as another attempt at them."""
    prospect, last = prospect_of(study, cells), study.last_round
    if last is None or awaits_batch(study):
        return prospect
    return prospect._replace(population=_eligible(study, cells), attempt=(last.attempt or last.number) + 1)


def _eligible(study: Study, cells: Cells) -> int:
    """The most tasks that a new round could take. Only a scan of the ledger gives the exact number."""
    waiting = Counter[int]()
    for cell, count in cells.of(RoundCell):
        waiting[cell.number] += count * (cell.state == "open")
    for round_ in study.rounds:
        waiting[round_.number] -= round_.handed.covered if round_.handed else 0
    return min(cells[TotalCell("unlabelled")], cells[TotalCell("untried")] + (+waiting).total())


def _way(study: Study, report: Report, unlabelled: int, route: Route | None) -> Way:
    handoff, covered = report.handoff, 0
    if handoff.status == "certified" or (handoff.collecting and handoff.errors_allowed is not None):
        covered = handoff.covered
    elif handoff.collecting and handoff.labels_expected is not None and not handoff.unlikely:
        covered = max(handoff.covered - handoff.labels_expected, 0)
    to_save = covered - audit_size(covered, study.settings.audit_rate)
    if route and route.labels is not None:
        to_save = unlabelled - ceil(route.labels / study.overlap)
    to_save = min(to_save, unlabelled)
    machine = min(handoff.machine_labels, report.tasks - unlabelled)
    # People will have to label again what a revoked certificate covered.
    revoked = min(
        machine, sum(r.handed.covered - r.audit for r in study.rounds if r.handed and r.state == "revoked")
    )
    return Way(
        report.tasks - unlabelled - machine, unlabelled - to_save + revoked, machine - revoked, to_save
    )


def _repair(study: Study, report: Report, broken: Set[str]) -> Step | None:
    if not study.connected:
        return Step("connect", "The project is disconnected, so nothing is measured. Its study is kept.")
    if broken & _VITAL:
        return Step("health", "The last health check found a fault that stops the study.")
    if revoked := [round_.number for round_ in study.rounds if round_.state == "revoked"]:
        text = f"The audit revoked the certificate of round {revoked[0]}. Remove its machine labels."
        return Step("undo", text)
    if not study.version:
        return Step("health", "No model can answer this project.")
    if report.usage and report.usage.problem:
        return Step("health", f"No answers are coming, because {report.usage.problem.partition(';')[0]}.")
    return None


def _of_round(handoff: Handoff) -> Step | None:
    if handoff.state == "opening":
        return Step("certify", f"{handoff.reason} If that was interrupted, open it again.")
    if handoff.state == "handing_off":
        return Step("handoff", f"{handoff.reason} If it was interrupted, hand off again.")
    if handoff.status == "certified":
        return Step("handoff", f"{handoff.reason} Hand them off.")
    if handoff.unlikely:
        agree = f"{handoff.agree:,} of {handoff.labels:,} labels agree"
        return Step(
            "improve", f"Round {handoff.round} is unlikely to pass: {agree}. Look for a better model."
        )
    if handoff.collecting:
        return Step("label", f"{handoff.reason} Label All Tasks serves the ones that it needs.")
    if handoff.queue and (audit := handoff.audit) and audit.n < audit.size:
        text = f"The audit of the handoff has {audit.n:,} of its {audit.size:,} blind labels."
        return Step("label", f"{text} Label All Tasks serves the rest first.")
    return None


def _onwards(study: Study, report: Report, prospect: Prospect, route: Route | None) -> Step:
    handoff, left = report.handoff, prospect.unlabelled
    if not report.tasks:
        return Step("import", "The project has no tasks. Import some in Label Studio.")
    if not left:
        return Step("dataset", "Every task has a label. Take the finished dataset.")
    before = f"{handoff.reason} " * (handoff.status in ("failed", "stale") or handoff.state == "undone")
    if route:
        text = (
            f"A {route.name.replace('_', ' ')} should finish the dataset with about {route.labels:,} more "
            f"labels, in place of {left * study.overlap:,}."
        )
        return Step("certify", before + text)
    rest = Step(
        "label", f"{before}{left:,} {'task is' if left == 1 else 'tasks are'} left for people to label."
    )
    if "certify" not in handoff.actions or any(round_.handed for round_ in study.rounds):
        return rest
    if (lacking := max(study.settings.minimum_blind_sample, FEWEST_LABELS) - prospect.n) > 0:
        if handoff.status == "stale":
            return Step("certify", f"{before}Open a new one.")
        if report.change and report.usage and report.usage.waiting:
            return Step(
                "label", f"{before}The new model version is being scored. People can go on labelling."
            )
        if study.settings.display == "before_label":
            return Step(
                "settings", "No label is blind in this mode. Keep some tasks blind to test the model."
            )
        more = f"{lacking:,} more blind {'label' if lacking == 1 else 'labels'}"
        return Step("label", f"{before}Have people label as usual: {more} will show what the model can save.")
    bar, figure = study.settings.end_human_annotation_agreement, report.headline
    with_good_model = prospect._replace(risks=((1.0, (1 - bar) / 2),), found={})
    if figure and figure.value < bar and round_to_advise(study, with_good_model):
        return Step("improve", f"{before}With this model no round would save much. Look for a better one.")
    return Step("label", f"{rest.text} No round would save much.")
