"""Tells a call that timed out, and may be billed, from one that never reached the model."""

import time

from backend.tuning import Tuning

GATEWAY_STATUSES = (408, 504, 524)
"""A gateway gave up on the model, which may have kept working."""


def timed_out(error: BaseException | None, began: float, tuning: Tuning) -> bool:
    """`error` is the HTTP client's. It is known by name, because `openai` brings a client of its own."""
    name = type(error).__name__
    hung_up = name in ("ReadError", "RemoteProtocolError") and time.monotonic() - began > tuning.hang_up
    return name == "ReadTimeout" or hung_up
