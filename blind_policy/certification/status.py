"""Where the handoff stands, as the report gives it, and which operations that allows."""

from typing import Literal

from msgspec import Struct

from blind_policy.certification.audit import Audit
from blind_policy.certification.members import SMALLEST_POPULATION
from blind_policy.study import Outlook, Study

Status = Literal["not_started", "collecting", "certified", "failed", "stale", "handed_off", "revoked"]


class Handoff(Struct):
    """`low` is the lower bound on agreement for the `covered` tasks. `cut` is of a partial round of format 1.

    `state` is the round's own. A partial round has `errors_allowed`, and what it has `estimated`.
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

    @property
    def words(self) -> str:
        return "undone" if self.status == "not_started" and self.round else self.status.replace("_", " ")


def offered(study: Study, handoff: Handoff, auditing: bool, untried: int) -> list[str]:
    """`untried` tasks have been in no round, and need not wait for an audit."""
    waiting = auditing and untried < SMALLEST_POPULATION
    undoable = handoff.machine_labels or any(r.handed and r.state != "undone" for r in study.rounds)
    allowed = {
        "certify": handoff.status not in ("collecting", "certified") and not waiting,
        "handoff": handoff.status == "certified",
        "undo": undoable,
    }
    return [name for name, is_allowed in allowed.items() if is_allowed]


def automatic(study: Study, handoff: Handoff, ready: bool) -> str | None:
    """`auto_handoff`. A model version gets one round: retrying until one passes is the admin's decision."""
    if handoff.status == "certified" and not handoff.collecting:
        return "handoff"
    untried = all(round_.version != study.version for round_ in study.rounds)
    return "certify" if handoff.status != "handed_off" and untried and ready else None
