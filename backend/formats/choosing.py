"""The wording of `compare`, `improve` and `confusions`."""

from collections.abc import Iterator

from backend.formats.document import Bar, Blocks, Document, Lines, Section, Value, table
from backend.formats.figures import number, points, share
from backend.reporting.confusions import Confusions, Listed
from blind_policy.comparing.comparison import Comparison, Scores
from blind_policy.estimates import Interval

_CLASSES = 20


def _difference(own: Scores) -> Value:
    """Drawn on an axis from -50 to +50 points."""
    if (difference := own.difference) is None or difference.low == difference.high:
        return Value("-")
    value, low, high = (
        min(1.0, max(0.0, point + 0.5)) for point in (difference.value, difference.low, difference.high)
    )
    return Value(points(difference, 1), Bar(value, low, high, "gap", zero=0.5))


def comparison_document(comparison: Comparison) -> Document:
    scored = [own for own in comparison.candidates if own.agreement is not None]
    rows: Iterator[list[str | Value]] = (
        [
            own.name,
            share(Interval(own.agreement or 0, own.low or 0, own.high or 0)),
            _difference(own),
            number(own.labels, 0),
            number(own.cost, 3),
            number(own.tokens, 0),
            number(own.seconds),
        ]
        for own in scored
    )
    header = ["Candidate", "Agreement", "Difference, points", "Labels to finish", "Cost", "Tokens", "Seconds"]
    blocks: Blocks = [
        table(header, *rows),
        "The difference is from the version in use, on the same labels. Labels to finish are the human "
        "labels that the cheapest round is expected to take. Cost and tokens are for 1,000 tasks, and "
        "seconds for one. Another model has a cost only if its prices were given.",
        *(
            f"{own.name} has no answer for {own.unanswered:,} tasks, mostly because {own.problem}."
            for own in comparison.candidates
            if own.problem
        ),
    ]
    sections = [Section("Candidates", blocks)]
    if classes := sorted(scored[0].classes.items(), key=lambda pair: pair[1].recall.value) if scored else []:
        recall: Iterator[list[str | Value]] = (
            [name, f"{figures.n:,}", *(share(own.classes[name].recall) for own in scored)]
            for name, figures in classes[:_CLASSES]
        )
        sections.append(
            Section("Recall by class", [table(["Class", "Tasks", *(x.name for x in scored)], *recall)])
        )
    subtitle = f"{comparison.n:,} unassisted labels on {comparison.tasks:,} tasks"
    subtitle += f", of which {comparison.earlier:,} labels are from before the study" * bool(
        comparison.earlier
    )
    title = f"Comparison for project {comparison.project}"
    if search := comparison.search:
        title, subtitle = (
            f"A better prompt for project {comparison.project}",
            f"{subtitle}; the search saw none of them",
        )
        effort = (
            f"It learnt from {search.tuning_tasks:,} other tasks, tried {search.tried:,} "
            f"prompt{'s' * (search.tried != 1)}, and needed "
            f"{search.calls:,} of at most {search.most_calls:,} answers."
        )
        sections.append(Section("The search", [effort, *([Lines(search.diff)] if search.diff else [])]))
    return Document(title, subtitle, comparison.verdict, comparison.warnings, [], sections)


def _tasks(tasks: list[Listed]) -> Blocks:
    rows = (
        [
            str(x.task),
            x.text,
            "; ".join(f"{p.annotator}: {p.label}" for p in x.people),
            x.model,
            x.rationale or "-",
        ]
        for x in tasks
    )
    return [
        table(["Task", "Text", "People's labels", "The model's", "Its reason"], *rows)._replace(prose=True)
    ]


def confusions_document(found: Confusions) -> Document:
    lead = (
        f"The model differs from people on {found.wrong:,} of {found.n:,} tasks. On another "
        f"{found.contested:,}, people disagree with each other."
    )
    if not found.n:
        lead = "No task has all its labels, an unassisted one among them, and an answer of this version."
    sections = [
        Section(
            f"People said {x.people}, and the model {x.model}: {x.n:,} task{'s' * (x.n > 1)}", _tasks(x.tasks)
        )
        for x in found.confusions
    ]
    if found.contested:
        advice = "A better prompt cannot settle these. Clearer instructions for people may."
        sections.append(Section("People disagree with each other", [advice, *_tasks(found.contested_tasks)]))
    subtitle = (
        f"model version {found.model_version}; fully labelled tasks with an unassisted label, twins as one"
    )
    return Document(f"Where the model is wrong in project {found.project}", subtitle, lead, [], [], sections)
