"""The kinds of source: what each can do, and which suggester answers for it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from backend.environment import Environment
from backend.label_studio.client import LabelStudio
from backend.suggesters import Suggester
from backend.suggesters.files import Files
from backend.suggesters.model_class import ModelClass
from backend.suggesters.remote import Remote
from blind_policy.study import Source, Study
lazy from backend.suggesters.language_model import LanguageModel


class Abilities(NamedTuple):
    """A `prompted` source is given our prompt, and its `cost` can be told in tokens.

    A `confidence` or a `rationale` that is not declared may still come with an answer.
    """

    prompted: bool = False
    confidence: bool = False
    rationale: bool = False
    cost: bool = False


_KINDS = {
    "openai": Abilities(prompted=True, confidence=True, rationale=True, cost=True),
    "class": Abilities(),
    "url": Abilities(),
}


def abilities(source: Source | None) -> Abilities:
    return _KINDS.get(source.kind if source else "", Abilities())


class Sources:
    """`record` stores new facts about a study. A `model_class`, built with `options`, replaces the LLM."""

    def __init__(
        self,
        environment: Environment,
        studio: LabelStudio,
        record: Callable[..., Study],
        model_class: type[Any] | None,
        options: Mapping[str, Any],
    ) -> None:
        self._environment, self._studio, self._record = environment, studio, record
        self._class = ModelClass(model_class, options, environment) if model_class else None

    @cached_property
    def default(self) -> Suggester:
        """Built on first use, since `openai` is slow to import."""
        studio = self._studio
        return self._class or LanguageModel(self._environment, Files(studio), studio.tuning)

    @cached_property
    def remote(self) -> Remote:
        studio = self._studio
        return Remote(self._environment, studio.public_url, self._record, studio.tuning)

    def of(self, study: Study, version: str) -> Suggester:
        is_remote = version in study.versions and study.versions[version].source.kind == "url"
        return self.remote if is_remote else self.default
