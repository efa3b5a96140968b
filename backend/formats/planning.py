"""The wording of `plan` and `replay`."""

from collections.abc import Sequence

from backend.formats.document import Document, Section, Table, table
from blind_policy.certification.partial.replay import Replay
from blind_policy.certification.routes import FEWEST_LABELS, Plan, Route

_ROUTES = {
    "label_everything": "Label everything",
    "whole_round": "A whole round",
    "partial_round": "A partial round",
    "better_model": "A model with half the errors first",
}
_CLASSES = 20


def _either(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def routes_table(routes: Sequence[Route], costs: bool = True) -> Table:
    header = ["Route", "Human labels", *["Model cost"] * costs, "Chance"]
    rows = (
        [
            _ROUTES[r.name],
            _either(r.labels, ","),
            *[_either(r.cost, ",.2f")] * costs,
            _either(r.chance, ".0%"),
        ]
        for r in routes
    )
    return table(header, *rows)


def plan_document(plan: Plan) -> Document:
    lead = f"`blind-policy certify {plan.project}` opens {_ROUTES[plan.best].lower()}, unless one is open."
    notes = ["The labels are those still needed to finish the dataset, also if the round should fail."]
    if plan.n < FEWEST_LABELS:
        notes.append(f"A round can be estimated once {FEWEST_LABELS} tasks have a blind label.")
    if any(route.cost is None for route in plan.routes):
        notes.append("The model's cost is known only for a language model with input_price and output_price.")
    routes = Section("Routes", [routes_table(plan.routes), *notes])
    subtitle = f"{plan.unlabelled:,} tasks are unlabelled; estimated from {plan.n:,} unassisted labels"
    return Document(f"Plan for project {plan.project}", subtitle, lead, [], [], [routes])


def replay_document(replay: Replay) -> Document:
    lead = (
        f"The model would have labelled {replay.handed_share:.1%} of the rows, and people the other "
        f"{replay.labels:,.0f} and the audit."
    )
    wrong = f"{replay.error_share:.1%}, where {replay.max_error:.1%} are allowed"
    false = f"{replay.false_runs:,} of {replay.runs:,} runs"
    result = table(
        ["Figure", "Value"], ["Rows with a wrong machine label", wrong], ["False certificates", false]
    )
    lowest = sorted(replay.recall.items(), key=lambda pair: pair[1])[:_CLASSES]
    recall = table(["Class", "Recall"], *([name, f"{value:.1%}"] for name, value in lowest))
    sections = [Section("Result", [result]), Section("Recall in the finished table, lowest first", [recall])]
    subtitle = f"{replay.rows:,} rows, ranked by {', '.join(replay.ranked_by)}; means of {replay.runs:,} runs"
    return Document("Replay of a partial round", subtitle, lead, [], [], sections)
