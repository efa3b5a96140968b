"""The one place where the parts are wired together."""

import gc
import time
from collections.abc import Callable
from functools import cached_property, partial

from backend.environment import Environment
from backend.store import Store
from blind_policy.errors import UserError
from blind_policy.study import Study
lazy from backend.answering.answers import Answers
lazy from backend.answering.traces import Traces
lazy from backend.label_studio.client import LabelStudio
lazy from backend.suggesters import Suggester
lazy from backend.suggesters.files import Files
lazy from backend.suggesters.language_model import LanguageModel
lazy from backend.suggesters.remote import Remote
lazy from backend.sync.changes import change_study

_PASSWORD_SECONDS = 1.0


class Services:
    """Parts are built on first use: their libraries take seconds to import, and most commands need few."""

    def __init__(
        self, environment: Environment, redis_url: str, suggester: Callable[[], Suggester] | None = None
    ) -> None:
        given = environment.get("BLIND_POLICY_ADMIN_PASSWORD")
        if given and given == environment.get("BASIC_AUTH_PASS"):
            raise UserError(
                "BLIND_POLICY_ADMIN_PASSWORD must differ from BASIC_AUTH_PASS, which Label Studio holds."
            )
        self.environment = environment
        self.store = Store(redis_url)
        self._suggester = suggester
        self._ml_password = 0.0, ""

    @property
    def knows_label_studio(self) -> bool:
        return all(map(self.environment.get, ("LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY")))

    @property
    def label_studio_url(self) -> str:
        """As people's browsers see it, without a login."""
        url = self.environment.get("LABEL_STUDIO_PUBLIC_URL") or self.environment.get("LABEL_STUDIO_URL")
        scheme, separator, rest = url.partition("://")
        return f"{scheme}{separator}{rest.rpartition('@')[2].rstrip('/')}"

    @cached_property
    def label_studio(self) -> LabelStudio:
        if not self.knows_label_studio:
            raise UserError(
                "Set LABEL_STUDIO_URL to Label Studio's address, and LABEL_STUDIO_API_KEY to a token from "
                "its Account & Settings page."
            )

        return LabelStudio(*map(self.environment.get, ("LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY")))

    @cached_property
    def files(self) -> Files:
        return Files(lambda: self.label_studio)

    @cached_property
    def traces(self) -> Traces:
        return Traces(self.store, lambda: self.label_studio)

    @cached_property
    def suggester(self) -> Suggester:
        """For every study without a `source_url`."""
        if self._suggester:
            return self._suggester()

        return LanguageModel(self.environment, self.files)

    @cached_property
    def remote(self) -> Remote:
        return Remote(self.label_studio_url, partial(change_study, self.store))

    @cached_property
    def _answers(self) -> tuple[Answers, Answers]:
        own = Answers(self.store, self.suggester, self.environment.concurrency(self.suggester.concurrency))
        return own, Answers(self.store, self.remote, self.environment.concurrency(self.remote.concurrency))

    def answers(self, study: Study, version: str) -> Answers:
        return self._answers[version in study.versions and study.versions[version].source.kind == "url"]

    def warm_up(self) -> Services:
        """Builds every part now, so that no request waits for an import and no two threads race to build."""
        _ = self._answers, self.traces, self.knows_label_studio and self.label_studio
        # Otherwise each full collection walks all that was imported, and holds every request up.
        gc.freeze()
        return self

    def ml_login(self, fresh: bool = False) -> tuple[str, str]:
        """Remembered for a moment unless it has to be `fresh`, which saves every request a trip to Redis."""
        until, password = self._ml_password
        if fresh or time.monotonic() > until:
            password = self._password("BASIC_AUTH_PASS")
            self._ml_password = time.monotonic() + _PASSWORD_SECONDS, password
        return self.environment.get("BASIC_AUTH_USER") or "label-studio", password

    def admin_login(self) -> tuple[str, str]:
        return "admin", self._password("BLIND_POLICY_ADMIN_PASSWORD")

    def _password(self, variable: str) -> str:
        return self.environment.get(variable) or self.store.credentials.generated(variable)
