"""Stretches of time from a team's own model: `Labels` on `Audio`, `TimeSeriesLabels` and `TimelineLabels`."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, ClassVar

from blind_policy.controls.base import Rule, Tag, Values, as_list, as_number
from blind_policy.controls.regions import Regions, Stretches, numbers, stretches_cover


class Segments(Regions, frozen=True, tag="segments"):
    """A time series with a `time_format` stores its times as text."""

    TYPE: ClassVar[str] = "timeserieslabels"
    ALSO: ClassVar[tuple[str, ...]] = ("labels", "timelinelabels")
    ON: ClassVar[tuple[str, ...]] = ("audio", "audioplus", "timeseries", "video")
    DRAWN: ClassVar[bool] = True

    time_format: str = ""

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        return super().parse(tag, target) | {"time_format": target.get("timeformat").replace("%L", "%f")}

    def place(self, value: Mapping[str, Any]) -> Stretches | str | None:
        if "ranges" in value:
            ranges = [isinstance(r, dict) and numbers(r, "start", "end") for r in as_list(value["ranges"])]
            # A range holds its last frame.
            found = sorted((r[0], r[1] + 1) for r in ranges if r and r[0] <= r[1])
            return tuple(found) if found and len(found) == len(ranges) else None
        start, end = (self._time(value.get(name)) for name in ("start", "end"))
        if start is None or end is None:
            # An export does not give the format of its times, so some can only be the same or not.
            return f"{value['start']} to {value.get('end')}" if "start" in value else None
        return None if end < start else ((start, end),)

    def is_drawable(self, value: Mapping[str, Any], texts: Mapping[str, str]) -> bool:
        return isinstance(self.place(value), tuple)

    def about(self, values: Values, marked: Values) -> Values:
        if self.result_type != self.TYPE:
            return values
        # Label Studio's import drops a segment of a time series that does not say this.
        return [{"instant": value.get("start") == value.get("end")} | value for value in values]

    def _time(self, given: Any) -> float | None:
        if not isinstance(given, str):
            return as_number(given)
        try:
            form = self.time_format
            moment = datetime.strptime(given, form) if form else datetime.fromisoformat(given)  # noqa: DTZ007
        except ValueError:
            return None
        # The editor keeps milliseconds.
        moment = moment.replace(tzinfo=moment.tzinfo or UTC, microsecond=moment.microsecond // 1000 * 1000)
        return moment.timestamp()

    def close(self, first: Any, second: Any, rule: Rule) -> bool:
        return str not in (type(first), type(second)) and stretches_cover(first, second, rule.box_overlap)

    def criterion(self, rule: Rule) -> str:
        return f"the same labels, on segments that cover {rule.box_overlap:.0%} of each other"
