"""The states of a round, and the actions that each allows. Only `take` changes a round's state."""

from typing import Literal

from msgspec.structs import replace

from blind_policy.study import Round

Action = Literal["draw", "close", "reopen", "void", "abandon", "hand_off", "finish", "revoke", "undo"]

STATES: frozendict[str, dict[Action, str]] = frozendict(
    opening={"draw": "collecting", "void": "stale"},
    collecting={"close": "closed", "void": "stale", "abandon": "abandoned", "hand_off": "handing_off"},
    closed={"reopen": "collecting", "void": "stale", "abandon": "abandoned", "hand_off": "handing_off"},
    stale={},
    abandoned={},
    handing_off={"finish": "handed_off", "undo": "undone"},
    handed_off={"revoke": "revoked", "undo": "undone"},
    revoked={"undo": "undone"},
    # Labels that someone was editing stay, and a later undo removes them.
    undone={"undo": "undone"},
)
"""For each state, the state that each action leads to."""


def allows(round_: Round | None, action: Action) -> bool:
    return round_ is not None and action in STATES[round_.state]


def take(round_: Round, action: Action, **fields: object) -> Round:
    """An action that the state does not allow changes nothing."""
    return replace(round_, state=STATES[round_.state][action], **fields) if allows(round_, action) else round_
