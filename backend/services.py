"""The one place where the parts are wired together."""

import gc
import time
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from backend.environment import Environment
from backend.store import Store
from blind_policy.errors import UserError
from blind_policy.study import Study

if TYPE_CHECKING:
    from backend.label_studio.client import LabelStudio
    from backend.label_studio.files import Files
    from backend.study.answers import Answers
    from backend.suggesters import Suggester
    from backend.suggesters.remote import Remote

_PASSWORD_SECONDS = 1.0


class Services:
    """Parts are built on first use: their libraries take seconds to import, and most commands need few."""

    def __init__(
        self, environment: Environment, redis_url: str, suggester: "Callable[[], Suggester] | None" = None
    ) -> None:
        given = environment.get("BLIND_POLICY_ADMIN_PASSWORD")
        if given and given == environment.get("BASIC_AUTH_PASS"):
            raise UserError(
                "BLIND_POLICY_ADMIN_PASSWORD must differ from BASIC_AUTH_PASS, which Label Studio holds."
            )
        self.environment = environment
        self.store = Store(redis_url)
        self._suggester = suggester
        self._passwords: dict[str, tuple[float, str]] = {}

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
    def label_studio(self) -> "LabelStudio":
        if not self.knows_label_studio:
            raise UserError(
                "Set LABEL_STUDIO_URL to Label Studio's address, and LABEL_STUDIO_API_KEY to a token from "
                "its Account & Settings page."
            )
        from backend.label_studio.client import LabelStudio

        return LabelStudio(*map(self.environment.get, ("LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY")))

    @cached_property
    def files(self) -> "Files":
        from backend.label_studio.files import Files

        return Files(lambda: self.label_studio)

    @cached_property
    def suggester(self) -> "Suggester":
        """For every study without a `source_url`."""
        if self._suggester:
            return self._suggester()
        from backend.suggesters.language_model import LanguageModel

        return LanguageModel(self.environment, self.files)

    @cached_property
    def remote(self) -> "Remote":
        from backend.study.changes import change_study
        from backend.suggesters.remote import Remote

        return Remote(self.label_studio_url, partial(change_study, self.store))

    @cached_property
    def _answers(self) -> "tuple[Answers, Answers]":
        from backend.study.answers import Answers

        own = Answers(self.store, self.suggester, self.environment.concurrency(self.suggester.concurrency))
        return own, Answers(self.store, self.remote, self.environment.concurrency(self.remote.concurrency))

    def answers(self, study: Study, version: str) -> "Answers":
        return self._answers[version in study.versions and study.versions[version].source.kind == "url"]

    def warm_up(self) -> "Services":
        """Builds every part now, so that no request waits for an import and no two threads race to build."""
        _ = self._answers, self.knows_label_studio and self.label_studio
        # Otherwise each full collection walks all that was imported, and holds every request up.
        gc.freeze()
        return self

    def ml_login(self) -> tuple[str, str]:
        return self.environment.get("BASIC_AUTH_USER") or "label-studio", self._password("BASIC_AUTH_PASS")

    def admin_login(self) -> tuple[str, str]:
        return "admin", self._password("BLIND_POLICY_ADMIN_PASSWORD")

    def _password(self, variable: str) -> str:
        """Remembered for a moment, which saves every request a trip to Redis."""
        until, password = self._passwords.get(variable, (0, ""))
        if time.monotonic() > until:
            password = self.environment.get(variable) or self.store.credentials.generated(variable)
            self._passwords[variable] = time.monotonic() + _PASSWORD_SECONDS, password
        return password
