"""A study: one project's settings, model versions and their history."""

from bisect import bisect_right
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blind_policy.form import Form
from blind_policy.settings import Display, Settings

SECOND = 1_000_000
"""Times are whole microseconds since the epoch, the precision that Label Studio keeps."""


class Source(Struct, frozen=True):
    """Who answers: `kind` picks the suggester, `name` the model."""

    kind: str
    name: str


class ModelVersion(Struct, frozen=True):
    """All that decides an answer, apart from the task. Answers of two versions are never pooled."""

    source: Source
    prompt: str
    form: Form

    def fingerprint(self) -> str:
        return f"{self.source.name}-{sha256(msgspec.json.encode(self)).hexdigest()[:10]}"


class Period(Struct, frozen=True):
    """A stretch of a study in which nothing changed. `version` is empty while no model can answer."""

    start: int
    display: Display
    blind_rate: float
    minimum_blind_sample: int
    version: str
    connected: bool


class Study(Struct, frozen=True):
    """`uid` is Label Studio's name for the project: its id and its creation second, as in `8.1798909763`."""

    uid: str
    salt: str
    title: str
    label_config: str
    guidelines: str
    overlap: int
    settings: Settings = Settings()
    default_source: Source | None = None
    versions: dict[str, ModelVersion] = {}
    periods: tuple[Period, ...] = ()

    @property
    def project(self) -> int:
        return int(self.uid.partition(".")[0])

    @property
    def connected(self) -> bool:
        return bool(self.periods) and self.periods[-1].connected

    @property
    def version(self) -> str:
        return self.periods[-1].version if self.periods else ""

    def period_at(self, time: int) -> int:
        """The index of the period that `time` falls in."""
        return max(0, bisect_right(self.periods, time, key=lambda period: period.start) - 1)

    def advanced(self, now: int, version: ModelVersion | None, connected: bool) -> "Study":
        """Starts a period if the settings, the version or the connection differ from the last one's."""
        name = version.fingerprint() if version else ""
        settings = self.settings
        period = Period(
            now, settings.display, settings.blind_rate, settings.minimum_blind_sample, name, connected
        )
        if self.periods:
            last = self.periods[-1]
            if replace(period, start=last.start) == last:
                return self
            # Another machine's clock may be behind, and periods have to stay in order.
            period = replace(period, start=max(now, last.start + 1))
        versions = {**self.versions, name: version} if version else self.versions
        return replace(self, versions=versions, periods=(*self.periods, period))
