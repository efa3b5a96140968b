"""How a round stands, and what follows from that. Live rounds and simulations both run on this."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from blind_policy.certification.audit import Audit, examine
from blind_policy.certification.draws import Orders
from blind_policy.certification.members import Members, Slot
from blind_policy.certification.partial.betting import implied_agreement
from blind_policy.certification.rounds import is_audited, is_open
from blind_policy.certification.states import allows, take
from blind_policy.certification.whole.recall import Danger, Found, danger_to
from blind_policy.certification.whole.stages import Stage, advance, certificate_of
from blind_policy.errors import UserError
from blind_policy.ledger import Task
from blind_policy.study import Evidence, Round, Study
lazy from blind_policy.certification.partial.review import Review, review
lazy from blind_policy.certification.partial.sheet import sheet_of

QUEUE = 50
_STEP = 100
# Enough tasks for each person to have one open and more to go on to, while the next ones are being chosen.
_AHEAD_EACH, _LEAST_AHEAD = 3, 6


class Head(NamedTuple):
    """The start of an order, as far as labelling has come and at least one queue further."""

    slots: list[Slot]
    fresh: list[str]

    @property
    def queue(self) -> list[str]:
        """The tasks that need a first label next. Those that someone has skipped come last."""
        return [*self.fresh[:QUEUE], *[slot.key for slot in self.slots if slot.open and slot.met][:QUEUE]]

    @property
    def ahead(self) -> int:
        lately = [slot.people for slot in self.slots if slot.met][-QUEUE:]
        return max(_LEAST_AHEAD, _AHEAD_EACH * len(frozenset().union(*lately)))


class Standing:
    """`read` gives the slots of tasks by their keys. `found` is of the model's version."""

    def __init__(
        self,
        study: Study,
        round_: Round,
        orders: Orders,
        members: Members,
        read: Callable[[Sequence[str]], Iterable[Slot]],
        found: Found = frozendict(),
    ) -> None:
        self.study, self.round, self.orders = study, round_, orders
        self._members, self._read, self._found = members, read, found
        self.head = cache(self._head)
        self.stage = cache(self._stage)

    def count(self, *states: str) -> int:
        return sum(n for (_, state), n in self._members.items() if state in states or not states)

    def _head(self, cut: int = 0) -> Head:
        """Of the audit's order after a handoff, and before it of the round's own."""
        order = self.orders.cuts[cut] if self.orders.cuts else self.orders.queued
        order, head = self.orders.audit if self.round.handed else order, Head([], [])
        while (done := len(head.slots)) < len(order) and len(head.fresh) <= QUEUE:
            head.slots.extend(self._read(order[done : done + max(_STEP, done // 2)]))
            head.fresh.extend([slot.key for slot in head.slots[done:] if slot.open and not slot.met])
        return head

    def _stage(self, cut: int) -> Stage:
        slots = self.head(cut).slots
        exhausted = not any(slot.open or slot.awaits_answer for slot in reversed(slots))
        return Stage(self.round, cut, [slot.agrees for slot in slots], self._members, exhausted)

    def holes(self) -> tuple[int, int]:
        """Before the last labelled slot: those passed without a blind label, and those not yet reached."""
        slots = [*self.head(0).slots]
        while slots and slots[-1].agrees is None:
            slots.pop()
        spoilt = sum(s.met if s.open else not s.awaits_answer for s in slots if s.agrees is None)
        return spoilt, sum(slot.open and not slot.met for slot in slots)

    def danger(self) -> Danger | None:
        handed = self.count("open") / max(self.count(), 1)
        return danger_to(self._found, self.study.settings.minimum_recall, handed)

    def evidence(self, cut: int, covered: int) -> Evidence:
        """For the exact set to hand over. Any part of a certified pool keeps its claim."""
        if not self.round.partial:
            return self.stage(cut).evidence(covered)
        passed = self.round.passed[0]
        low = implied_agreement(self.round, passed.population, covered)
        return replace(passed, covered=covered, low=low, certified=covered > 0)

    def certificate(self) -> Evidence | None:
        if self.round.handed or not self.round.partial:
            return self.round.handed or certificate_of(self.round, self.stage)
        pool = self._members.get((0, "open"), 0)
        return self.evidence(0, pool) if self.round.passed and pool else None

    def audit(self) -> Audit:
        outcomes = [slot.agrees for slot in self.head(0).slots]
        unread = [None] * (len(self.orders.audit) - len(outcomes))
        return examine([*outcomes, *unread], claimed_agreement(self.round))

    def audit_is_open(self) -> bool:
        return allows(self.round, "revoke") and bool(self.head(0).fresh)

    def moved(self) -> Round:
        """The round in the state that its labels call for. A partial one is moved by `reviewed`."""
        if allows(self.round, "revoke") and self.audit().revokes:
            return take(self.round, "revoke", revoked=True)
        testing = allows(self.round, "hand_off") and not self.round.partial
        return advance(self.round, self.stage, self.danger()) if testing else self.round

    def review_is_due(self) -> bool:
        """When the queue is running out, or when people have been labelling other tasks instead."""
        if not (self.round.partial and allows(self.round, "close")):
            return False
        head, orders = self.head(0), self.orders
        running_out = len(head.fresh) <= (head.ahead if orders.last else 0)
        return running_out or self.labelled_since_review() >= orders.waiting + head.ahead

    def labelled_since_review(self) -> int:
        return self.count("agree", "disagree") - self.orders.settled

    def reviewed(self, tasks: Iterable[Task], salt: str) -> tuple[Review, Orders]:
        sheet, slots = sheet_of(self.study, self.round, tasks), [*self._read(self.orders.queued)]
        fresh = [slot.key for slot in slots if slot.open and not slot.met]
        # Once the round has waited for them in vain, as for an absent person's, it goes on without them.
        sheet.awaited[[sheet.rows[key] for key in fresh]] = bool(self.orders.last)
        sheet.awaited &= ~sheet.spent
        done = review(self.round, sheet, self.orders.last, salt)
        queued = [*(slot.key for slot in slots if slot.open or slot.unfinished), *done.wave]
        waiting, settled = len(fresh) + len(done.wave), self.count("agree", "disagree")
        return done, Orders(queued=queued, last=done.wave, waiting=waiting, settled=settled)

    def queue(self) -> list[str]:
        return self.head(0).queue if allows(self.round, "close") or is_audited(self.round) else []

    def to_serve(self) -> list[str]:
        """The tasks that the stream should give out first, which it does in no order."""
        if not (is_audited(self.round) or (is_open(self.round) and len(self.round.cuts) == 1)):
            return []
        head = self.head(0)
        # A whole round's labels count only once the earlier ones are in, so it offers few at a time.
        in_order = not (self.round.partial or self.round.handed)
        begun = [slot.key for slot in head.slots if slot.met and slot.unfinished]
        return [*head.fresh[: min(QUEUE, 2 * head.ahead) if in_order else QUEUE], *begun[-QUEUE:]]

    def may_be_followed(self, restart: bool) -> bool:
        """Whether another round may open. An open one gives way only to a `restart`."""
        if allows(self.round, "finish"):
            raise UserError(
                f"A handoff has not finished; run `blind-policy handoff {self.study.project}` to resume it."
            )
        going = allows(self.round, "close") or (allows(self.round, "hand_off") and self.certificate())
        return restart or not going

    def require_audit(self) -> None:
        """Before the tasks that a handoff left to people get another round."""
        if self.audit_is_open():
            raise UserError("The last handoff's audit is still open; label its tasks before another round.")


def stream_for(standings: Iterable[Standing], tasks: Iterable[Task]) -> list[str]:
    """What the rounds need served, and spare `tasks` while that is so little that it could all be open.

    The stream tells a person that nothing is left when every task that it serves first is open elsewhere.
    """
    served = {standing: keys for standing in standings if (keys := standing.to_serve())}
    needed, heads = [*chain(*served.values())], [standing.head(0) for standing in served]
    lacking = max((head.ahead for head in heads), default=0) - sum(len(head.fresh) for head in heads)
    spare = (t.key for t in tasks if not (t.deleted or t.labels or t.covered or t.key in needed))
    return [*needed, *islice(spare, max(lacking, 0))]


def claimed_agreement(round_: Round) -> float:
    """What the audit tests."""
    return max(round_.handed.low, 0.01) if round_.partial and round_.handed else round_.threshold
