"""The one label of a task, and where it came from."""

from collections.abc import Container, Sequence
from typing import Literal, NamedTuple

from blind_policy.classification import Outcome, is_corrected, is_machine_label
from blind_policy.form import Form
from blind_policy.ledger import Label, Task
from blind_policy.study import Study

Origin = Literal[
    "person_unassisted",
    "person_with_suggestion",
    "person",
    "several_people",
    "adjudicated",
    "machine",
    "machine_uncertified",
    "unresolved",
    "none",
]
ORIGINS: frozendict[Origin, str] = frozendict(
    {
        "person_unassisted": "one person, who had seen no answer",
        "person_with_suggestion": "one person, who had seen an answer or may have",
        "person": "one person, outside the study, so what they saw is not known",
        "several_people": "the majority of several people",
        "adjudicated": "marked as ground truth, or settled or corrected by a second person",
        "machine": "the model, under the certificate that is named",
        "machine_uncertified": "a model, with no certificate or a revoked one",
        "unresolved": "people disagree, and there is no majority",
        "none": "nobody has labelled it",
    }
)
_OUTSIDE = ("outside_study", "imported", "copied_from_label")


class Judged(NamedTuple):
    """A label with its outcome, on the `task` where it was given."""

    task: Task
    label: Label
    outcome: Outcome


class Resolved(NamedTuple):
    """`label` stands for the task. So many `people` labelled it, and it is `contested` if they differ."""

    origin: Origin
    label: Label | None = None
    people: int = 0
    contested: bool = False
    certificate: str = ""


def resolve(study: Study, form: Form, labels: Sequence[Judged], truths: Container[int] = ()) -> Resolved:
    """`labels` are those that Label Studio holds, and `truths` the ids that it marks as ground truth."""
    standing = sorted((x for x in labels if not x.label.last.skipped), key=lambda x: x.label.last.at)
    human = [x for x in standing if x.label.made_by != "prediction" or is_corrected(x.label)]
    # A person's last word counts. An import credits all its labels to one account.
    latest = {x.label.key if x.label.made_by == "import" else _author(x.label): x for x in human}
    votes, people = [*latest.values()], len(latest)

    def backers(one: Judged, among: Sequence[Judged]) -> int:
        result, rule = one.label.last.result, study.settings.rule
        return sum(x is one or form.agree(result, x.label.last.result, rule) for x in among)

    if marked := [x for x in standing if x.label.id in truths]:
        if backers(marked[0], marked) < len(marked):
            return Resolved("unresolved", None, people, contested=True)
        return Resolved("adjudicated", marked[-1].label, people)
    if settled := [x for x in human if _settles(x)]:
        return Resolved("adjudicated", settled[-1].label, people)
    if not votes:
        return _by_machine(study, standing[-1]) if standing else Resolved("none")
    # The labels that were shown a suggestion are what a second label was asked for to replace.
    votes = [x for x in votes if x.outcome.kind == "second"] or votes
    if len(votes) == 1:
        return Resolved(_one_person(votes[0]), votes[0].label, people)
    count, winner = max(((backers(x, votes), x) for x in votes), key=lambda pair: pair[0])
    if 2 * count <= len(votes):
        return Resolved("unresolved", None, people, contested=True)
    return Resolved("several_people", winner.label, people, contested=count < len(votes))


def _author(label: Label) -> object:
    return (label.last.by if label.made_by == "prediction" else label.annotator) or label.key


def _settles(judged: Judged) -> bool:
    """On a task that was listed for adjudication, saving a colleague's label as it is chooses that label."""
    task, label, _ = judged
    by_another = label.made_by != "prediction" and label.last.by not in (None, label.annotator)
    return label.errand == "settle" or (by_another and (is_corrected(label) or task.errand == "settle"))


def _one_person(judged: Judged) -> Origin:
    task, label, outcome = judged
    if outcome.changed_later:
        return "person_with_suggestion"
    if outcome.unassisted or outcome.kind == "second":
        return "person_unassisted"
    exposed = any(label.key not in exposure.before for exposure in task.exposures)
    predicted = any(prediction.created_at <= label.last.at for prediction in task.predictions)
    if exposed or predicted or label.had_prediction or label.last.prefilled or label.preselected:
        return "person_with_suggestion"
    if outcome.reason == "uncertain_after_rollback":
        return "person_with_suggestion"
    return "person" if outcome.reason in _OUTSIDE else "person_unassisted"


def _by_machine(study: Study, judged: Judged) -> Resolved:
    task, label, _ = judged
    round_ = study.rounds[task.covered - 1] if task.covered and is_machine_label(task, label) else None
    if round_ is None or not round_.handed:
        return Resolved("machine_uncertified", label)
    if round_.revoked:
        return Resolved("machine_uncertified", label, certificate=f"round {round_.number}, revoked")
    return Resolved("machine", label, certificate=f"round {round_.number}")
