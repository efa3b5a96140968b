"""Where the handoff stands, as the report gives it, and which operations that allows."""

from typing import Literal

from msgspec import Struct

from blind_policy.certification.audit import Audit
from blind_policy.certification.members import SMALLEST_POPULATION
from blind_policy.study import Outlook, Study

Status = Literal["not_started", "collecting", "certified", "failed", "stale", "handed_off", "revoked"]


class Step(Struct):
    """What the admin should do next, and why. The `text` is true wherever it is shown."""

    action: Literal[
        "import", "label", "certify", "handoff", "undo", "improve", "settings", "health", "connect", "dataset"
    ]
    text: str


class Way(Struct):
    """The way to a finished dataset, in tasks, which these four add up to.

    People have `labelled` some and are `expected` to label more. The model has `saved` them some, and is
    expected `to_save` more.
    """

    labelled: int
    expected: int
    saved: int
    to_save: int


class Handoff(Struct):
    """`low` is the lower bound on agreement for the `covered` tasks. `cut` is of a partial round of format 1.

    `state` is the round's own. A partial round has `errors_allowed`, and what it has `estimated`.
    `reason` words the status. Each operation is among the `actions`, or is `refused` with the reason.
    `outside` tasks of the round were labelled outside its queue, in a partial round since its last review.
    """

    status: Status = "not_started"
    queue: list[int] = []
    advice: list[str] = []
    round: int | None = None
    threshold: float | None = None
    collecting: bool = False
    labels: int = 0
    agree: int = 0
    low: float | None = None
    labels_expected: int | None = None
    population: int = 0
    covered: int = 0
    machine_labels: int = 0
    cut: float | None = None
    audit: Audit | None = None
    link: str | None = None
    state: str | None = None
    errors_allowed: int | None = None
    estimated: Outlook | None = None
    unlikely: bool = False
    outside: int = 0
    reason: str = ""
    actions: list[str] = []
    refused: dict[str, str] = {}
    next_step: Step | None = None
    way: Way | None = None

    @property
    def words(self) -> str:
        return "undone" if self.status == "not_started" and self.round else self.status.replace("_", " ")


def refusals(
    study: Study, handoff: Handoff, auditing: bool, untried: int, eligible: int, unlabelled: int
) -> dict[str, str]:
    """Why each operation cannot start now, or "" if it can.

    `untried` tasks have been in no round, and need not wait for an audit. At most `eligible` could join one.
    """
    if not study.connected:
        return dict.fromkeys(("certify", "handoff", "undo", "prelabel"), "The project is disconnected.")
    no_model = "" if study.version else "No model can answer this project."
    certify = no_model
    if handoff.state == "opening":
        pass
    elif handoff.state == "handing_off":
        certify = f"The handoff of round {handoff.round} has to finish first."
    elif handoff.status in ("collecting", "certified"):
        certify = f"Round {handoff.round} is open."
    elif eligible < SMALLEST_POPULATION:
        certify = (
            f"Fewer than {SMALLEST_POPULATION} unlabelled tasks have never had the model's answer shown."
        )
    elif auditing and untried < SMALLEST_POPULATION:
        certify = "The last handoff's audit has to be labelled first."
    undoable = handoff.machine_labels or any(r.handed and r.state != "undone" for r in study.rounds)
    return {
        "certify": certify,
        "handoff": "" if handoff.status == "certified" else "No certificate is waiting to be used.",
        "undo": "" if undoable else "The project has no machine labels.",
        "prelabel": no_model or ("" if unlabelled else "No task is unlabelled."),
    }


def automatic(study: Study, handoff: Handoff, ready: bool) -> str | None:
    """`auto_handoff`. A model version gets one round: retrying until one passes is the admin's decision."""
    if handoff.status == "certified" and not handoff.collecting:
        return "handoff"
    untried = all(round_.version != study.version for round_ in study.rounds)
    return "certify" if handoff.status != "handed_off" and untried and ready else None
