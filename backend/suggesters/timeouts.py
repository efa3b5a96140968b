"""Tells a call that timed out, and may be billed, from one that never reached the model."""

GATEWAY_STATUSES = (408, 504, 524)
"""A gateway gave up on the model, which may have kept working."""

_HANG_UP_SECONDS = 25


def timed_out(error: BaseException | None, seconds: float) -> bool:
    """`error` is the HTTP client's. It is known by name, because `openai` brings a client of its own."""
    name = type(error).__name__
    # A connection that is dropped after so long was ended by a proxy's timeout, not refused.
    hung_up = name in ("ReadError", "RemoteProtocolError") and seconds > _HANG_UP_SECONDS
    return name == "ReadTimeout" or hung_up
