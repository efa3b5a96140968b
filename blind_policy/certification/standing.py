"""How a round stands, and what follows from that. Live rounds and simulations both run on this."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from blind_policy.certification.audit import Audit, examine
from blind_policy.certification.draws import Orders
from blind_policy.certification.members import Members, Slot
from blind_policy.certification.stages import Stage, advance, certificate_of
from blind_policy.certification.states import allows, take
from blind_policy.errors import UserError
from blind_policy.study import Evidence, Round, Study

WAVE = 50
_STEP = 100
# Far enough that labelling elsewhere in the project does not expose a task before its turn.
_RESERVED_AHEAD = 400


class Head(NamedTuple):
    """The start of an order, as far as labelling has come and at least one wave further."""

    name: str
    order: Sequence[str]
    slots: list[Slot]
    fresh: list[str]

    @property
    def skipped(self) -> list[str]:
        return [slot.key for slot in self.slots if slot.open and slot.met]


class Wave(NamedTuple):
    """The `keys` to serve from the order `name`, and the tasks to `reserve` or `release` first."""

    name: str
    keys: Sequence[str]
    reserve: Iterable[str] = ()
    release: Iterable[str] = ()


class Standing:
    """Of the study's last round. `read` gives the slots of drawn tasks, by their keys."""

    def __init__(
        self, study: Study, orders: Orders, members: Members, read: Callable[[Sequence[str]], Iterable[Slot]]
    ) -> None:
        self.study, self.round, self.orders = study, study.rounds[-1], orders
        self._members, self._read = members, read
        self.head = cache(self._head)
        self.stage = cache(self._stage)

    def _head(self, cut: int | None) -> Head:
        """Of a cut's order, or of the audit's."""
        order = self.orders.audit if cut is None else self.orders.cuts[cut]
        head = Head(f"{self.round.number}/{cut}", order, [], [])
        while (done := len(head.slots)) < len(order) and len(head.fresh) <= WAVE:
            head.slots.extend(self._read(order[done : done + max(_STEP, done // 2)]))
            head.fresh.extend([slot.key for slot in head.slots[done:] if slot.open and not slot.met])
        return head

    def _stage(self, cut: int) -> Stage:
        slots = self.head(cut).slots
        exhausted = not any(slot.open or slot.awaits_answer for slot in reversed(slots))
        return Stage(self.round, cut, [slot.agrees for slot in slots], self._members, exhausted)

    def spoilt(self) -> int:
        """Slots before the last labelled one that people have passed without giving a blind label."""
        slots = [*self.head(len(self.round.passed)).slots] if allows(self.round, "close") else []
        while slots and slots[-1].agrees is None:
            slots.pop()
        return sum(s.met if s.open else not s.awaits_answer for s in slots if s.agrees is None)

    def certificate(self) -> Evidence | None:
        return self.round.handed or certificate_of(self.round, self.stage)

    def audit(self) -> Audit:
        outcomes = [slot.agrees for slot in self.head(None).slots]
        return examine([*outcomes, *[None] * (len(self.orders.audit) - len(outcomes))], self.round.threshold)

    def audit_is_open(self) -> bool:
        return allows(self.round, "revoke") and bool(self.head(None).fresh)

    def moved(self) -> Round:
        """The round in the state that its labels call for."""
        if allows(self.round, "revoke") and self.audit().revokes:
            return take(self.round, "revoke", revoked=True)
        return advance(self.round, self.stage)

    def being_labelled(self) -> Head | None:
        if allows(self.round, "close"):
            return self.head(len(self.round.passed))
        return self.head(None) if allows(self.round, "finish") or allows(self.round, "revoke") else None

    def wave_after(self, last: Wave) -> Wave:
        if (head := self.being_labelled()) is None:
            may_resume = allows(self.round, "reopen") and self.round.passed
            over = last.name and not may_resume
            return Wave("", [], release=self.orders.drawn()) if over else Wave(last.name, [])
        # Label Studio serves a tab in its own order, so a wave has to be finished before more are added.
        if last.name == head.name and set(last.keys) & set(head.fresh):
            return last
        ahead = [*head.order[: len(head.slots) + _RESERVED_AHEAD]]
        for order in [] if self.round.handed else self.orders.cuts[len(self.round.passed) + 1 :][:1]:
            ahead += order[:_RESERVED_AHEAD]
        return Wave(head.name, [*head.fresh[:WAVE], *head.skipped[:WAVE]], ahead)

    def may_be_followed(self, restart: bool) -> bool:
        """Whether another round may open. An open one gives way only to a `restart`."""
        if allows(self.round, "finish"):
            raise UserError(
                f"A handoff has not finished; run `blind-policy handoff {self.study.project}` to resume it."
            )
        if self.audit_is_open():
            raise UserError(
                "The last handoff's audit is still open; label the Blind queue before another round."
            )
        is_open = allows(self.round, "close") or (allows(self.round, "hand_off") and self.certificate())
        return restart or not is_open
