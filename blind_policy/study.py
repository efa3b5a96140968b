"""A study: one project's settings, model versions and their history."""

from bisect import bisect_right
from hashlib import sha256
from itertools import pairwise
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import force_setattr, replace

from blind_policy.controls.base import Rule
from blind_policy.form import Form, Result
from blind_policy.settings import Display, Settings
from blind_policy.views import View, view_of

SECOND = 1_000_000
"""Times are whole microseconds since the epoch, the precision that Label Studio keeps."""
_OPEN = 2**63 - 1


class Source(Struct, frozen=True):
    """Who answers: `kind` picks the suggester, and `name` the model.

    `revision` is a backend's own version.
    """

    kind: Literal["openai", "class", "url", "file"]
    name: str
    revision: str = ""


class ModelVersion(Struct, frozen=True, omit_defaults=True):
    """All that decides an answer, apart from the task. Answers of two versions are never pooled.

    The `examples` hold people's labels, so they are left out whenever the model is asked for a rationale.
    """

    source: Source
    prompt: str
    form: Form
    examples: str = ""

    def fingerprint(self) -> str:
        return f"{self.source.name}-{sha256(msgspec.json.encode(self)).hexdigest()[:10]}"


class Period(Struct, frozen=True):
    """A stretch of a study in which nothing changed.

    `version` is empty while no model can answer. `verify` is the `verify_visibility` once a handoff stands.
    """

    start: int
    display: Display
    blind_rate: float
    minimum_blind_sample: int
    version: str
    connected: bool
    verify: str = ""


class Evidence(Struct, frozen=True):
    """One test of "the model agrees on at least the threshold share of the `covered` tasks above `cut`".

    The first `n` tasks of the drawn order held `misses` that were not blind agreements. `seen` disagreements
    are known in the whole `population`. `low` is the highest threshold that this would have passed.
    """

    cut: int
    population: int
    covered: int
    seen: int
    n: int
    misses: int
    e_value: float
    certified: bool
    low: float


class Draw(Struct, frozen=True):
    """Tasks that a partial round took uniformly, in the order of `keys`, from a pool of `pool` tasks.

    `bets` were fixed with it: one on the errors, then one for each protected class.
    """

    salt: str
    pool: int
    bets: tuple[float, ...]
    keys: tuple[str, ...]


class Outlook(Struct, frozen=True):
    """What a partial round estimated when it last looked at its pool. None of it is certified.

    `recall` is by class. The `small` classes are judged together, under the name "". `labels` are still
    expected, after which `handed` tasks would be left for the model.
    """

    pool: int
    agreement: float
    recall: dict[str, float]
    small: tuple[str, ...]
    labels: int
    handed: int


class Round(Struct, frozen=True):
    """An attempt to certify, with all that it froze when it opened. `certification/states.py` has its states.

    It is partial if it has a `max_error`. `attempt` counts the rounds that its tasks have been in, and is 0
    in format 1, where every round counted. `passed` holds the evidence on which it passed, and `handed` the
    evidence for the exact set that was handed over. `audit` is the number of tasks drawn for its audit.
    It stays `revoked` whatever state comes next. It has `lapsed` if it passed and then had to go on.

    `cuts` are the confidence levels of a partial round of format 1, highest first. None is the population.
    """

    number: int
    opened_at: int
    period: int
    version: str
    rule: Rule
    threshold: float
    confidence: float
    alpha: float
    state: str = "opening"
    salt: str = ""
    cuts: tuple[float | None, ...] = (None,)
    passed: tuple[Evidence, ...] = ()
    handed: Evidence | None = None
    handed_at: int = 0
    audit: int = 0
    revoked: bool = False
    attempt: int = 0
    lapsed: bool = False
    max_error: float = 0.0
    minimum_recall: float = 0.0
    protect: tuple[str, ...] = ()
    draws: tuple[Draw, ...] = ()
    outlook: Outlook | None = None

    @property
    def partial(self) -> bool:
        return self.max_error > 0


class Study(Struct, frozen=True):
    """`uid` is Label Studio's name for the project: its id and its creation second, as in `8.1798909763`.

    `source_revision` and `source_mark` are the versions that another backend gives at setup and on its
    predictions. `uncertain` holds the stretches of time whose writes Redis may have lost. `recounts` goes up
    whenever labels that were already counted have to be counted again.

    `views` are the sets of data fields that its label configs have shown, the latest first. It is `matched`
    once every task has been named under the latest. It `follows_another` study of the same project.
    """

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
    rounds: tuple[Round, ...] = ()
    source_revision: str = ""
    source_mark: str = ""
    copies: tuple[dict[str, str | int | float], ...] = ()
    """Label Studio's extra params: those that were superseded, and last the current ones."""
    former_configs: tuple[str, ...] = ()
    """Digests of the label configs that were replaced."""
    uncertain: tuple[tuple[int, int], ...] = ()
    recounts: int = 0
    views: tuple[View, ...] = ()
    matched: bool = True
    follows_another: bool = False

    def __post_init__(self) -> None:
        if not self.views:
            force_setattr(self, "views", (view_of(self.label_config),))

    @property
    def knows_twins(self) -> bool:
        """Until it does, no answer may leave: any task may have a twin that is withheld."""
        return self.matched and self.views[0] == view_of(self.label_config)

    def rematching(self) -> Study:
        """With the label config's view as the latest, and every task still to be named under it."""
        view = view_of(self.label_config)
        return self if self.views[0] == view else replace(self, views=(view, *self.views), matched=False)

    def with_earlier_views(self, views: tuple[View, ...]) -> Study:
        """So that its tasks are recognised among those that another study of the project has named."""
        unknown = tuple(view for view in dict.fromkeys(views) if view not in self.views)
        return replace(self, views=(*self.views, *unknown))

    @property
    def project(self) -> int:
        return int(self.uid.partition(".")[0])

    @property
    def connected(self) -> bool:
        return bool(self.periods) and self.periods[-1].connected

    @property
    def version(self) -> str:
        return self.periods[-1].version if self.periods else ""

    @property
    def last_round(self) -> Round | None:
        return self.rounds[-1] if self.rounds else None

    @property
    def successions(self) -> list[tuple[str, str]]:
        """(earlier, later) for each change from one model version to another, in order."""
        used = (period.version for period in self.periods if period.version)
        return [(earlier, later) for earlier, later in pairwise(used) if earlier != later]

    def learnt_from(self, version: ModelVersion, taught: int) -> bool:
        """Whether its prompt may come from a search that saw a task when the study had `taught` periods."""
        if not (taught and version.prompt):
            return False
        before = (self.versions[period.version] for period in self.periods[:taught] if period.version)
        return all((old.prompt, old.examples) != (version.prompt, version.examples) for old in before)

    def agree(self, version: str, first: Result, second: Result) -> bool:
        return self.versions[version].form.agree(first, second, self.settings.rule)

    def with_round(self, changed: Round) -> Study:
        return replace(
            self, rounds=(*self.rounds[: changed.number - 1], changed, *self.rounds[changed.number :])
        )

    def rolled_back(self, start: int) -> Study:
        """The window stays open until it is known which tasks may have been exposed in it."""
        return replace(self, uncertain=(*self.uncertain, (start, _OPEN)), recounts=self.recounts + 1)

    @property
    def uncertain_since(self) -> int | None:
        return min((start for start, end in self.uncertain if end == _OPEN), default=None)

    def recovered(self, now: int) -> Study:
        closed = tuple((start, now if end == _OPEN else end) for start, end in self.uncertain)
        return replace(self, uncertain=closed, recounts=self.recounts + 1)

    def period_at(self, time: int) -> int:
        """The index of the period that `time` falls in."""
        return max(0, bisect_right(self.periods, time, key=lambda period: period.start) - 1)

    def advanced(self, now: int, version: ModelVersion | None, connected: bool, verify: str) -> Study:
        """Starts a period if the settings, the version or the connection differ from the last one's."""
        name = version.fingerprint() if version else ""
        settings = self.settings
        design = (settings.display, settings.blind_rate, settings.minimum_blind_sample)
        period = Period(now, *design, name, connected, verify)
        if self.periods:
            last = self.periods[-1]
            if replace(period, start=last.start) == last:
                return self
            # Another machine's clock may be behind, and periods have to stay in order.
            period = replace(period, start=max(now, last.start + 1))
        versions = {**self.versions, name: version} if version else self.versions
        # A version that returns has answers already, which are now compared with those of the last one.
        returns = name != self.version and name in self.versions
        # Earlier labels are read before the first period, and have no version to be compared with until then.
        recounts = self.recounts + (returns or (not self.periods and settings.earlier_labels == "unassisted"))
        return replace(self, versions=versions, periods=(*self.periods, period), recounts=recounts)
