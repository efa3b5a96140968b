"""How numbers are written, and drawn where there is an interval."""

from backend.clock import iso
from backend.formats.document import Bar, Value
from blind_policy.estimates import Interval

NONE = "-"


def percent(value: float | None) -> str:
    return NONE if value is None else f"{value:.1%}"


def minute(at: int) -> str:
    return iso(at)[:16].replace("T", " ")


def number(value: float | None, places: int = 2) -> str:
    return NONE if value is None else f"{value:,.{places}f}"


def share(interval: Interval | None, series: str = "blind") -> Value:
    if interval is None:
        return Value(NONE)
    text = f"{interval.value:.0%} ({interval.low * 100:.0f} to {interval.high * 100:.0f})"
    return Value(text, Bar(interval.value, interval.low, interval.high, series))


def points(interval: Interval, places: int = 0) -> str:
    """A difference of shares, in percentage points."""
    value, low, high = (f"{x * 100:+z.{places}f}" for x in (interval.value, interval.low, interval.high))
    return f"{value} ({low} to {high})"
