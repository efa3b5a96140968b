"""The kinds of source: what each can do, and which suggester answers for it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from backend.environment import Environment
from backend.label_studio.client import LabelStudio
from backend.store import Store
from backend.suggesters import NoAnswer, Suggester
from backend.suggesters.files import Files
from backend.suggesters.from_file import FromFile
from backend.suggesters.model_class import ModelClass
from backend.suggesters.remote import Remote
from blind_policy.study import Source, Study
lazy from backend.suggesters.language_model import LanguageModel


class Abilities(NamedTuple):
    """A `prompted` source is given our prompt, and its `cost` can be told in tokens.

    A `confidence` or a `rationale` that is not declared may still come with an answer. One that is not
    `live` gave all its answers beforehand.
    """

    prompted: bool = False
    confidence: bool = False
    rationale: bool = False
    cost: bool = False
    live: bool = True


_KINDS = {
    "openai": Abilities(prompted=True, confidence=True, rationale=True, cost=True),
    "class": Abilities(),
    "url": Abilities(),
    "file": Abilities(live=False),
}


def abilities(source: Source | None) -> Abilities:
    return _KINDS.get(source.kind if source else "", Abilities())


class Sources:
    """`record` stores new facts about a study. A `model_class`, built with `options`, replaces the LLM."""

    def __init__(
        self,
        environment: Environment,
        store: Store,
        studio: LabelStudio,
        record: Callable[..., Study],
        model_class: type[Any] | None,
        options: Mapping[str, Any],
    ) -> None:
        self._environment, self.studio, self._record = environment, studio, record
        self._file = FromFile(store)
        self._class = ModelClass(model_class, options, environment) if model_class else None

    @cached_property
    def default(self) -> Suggester:
        """Built on first use, since `openai` is slow to import."""
        studio = self.studio
        return self._class or LanguageModel(self._environment, Files(studio), studio.tuning)

    @cached_property
    def remote(self) -> Remote:
        studio = self.studio
        return Remote(self._environment, studio.public_url, self._record, studio.tuning)

    def of(self, study: Study, version: str) -> Suggester:
        kind = study.versions[version].source.kind if version in study.versions else ""
        return self.remote if kind == "url" else self._file if kind == "file" else self.default

    def for_trial(self, trial: Study) -> Suggester:
        """What a backend that is only being tried says of its version is not the study's to keep."""
        suggester = self.of(trial, trial.version)
        if isinstance(suggester, Remote):
            return suggester.recording(lambda _, **facts: replace(trial, **facts))
        return suggester

    @property
    def language_model(self) -> LanguageModel:
        if self._class or not isinstance(self.default, LanguageModel):
            raise NoAnswer("other_model")
        return self.default
