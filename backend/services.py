"""The one place where the parts are wired together."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from backend.environment import Environment
from backend.store import Store
from blind_policy.errors import UserError

if TYPE_CHECKING:
    from backend.label_studio.client import LabelStudio
    from backend.study.answers import Answers
    from backend.suggesters import Suggester


class Services:
    """Parts are built on first use: their libraries take seconds to import, and most commands need few."""

    def __init__(
        self, environment: Environment, redis_url: str, suggester: "Callable[[], Suggester] | None" = None
    ) -> None:
        self.environment = environment
        self.store = Store(redis_url)
        self._suggester = suggester

    @property
    def knows_label_studio(self) -> bool:
        return all(map(self.environment.get, ("LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY")))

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
    def suggester(self) -> "Suggester":
        if self._suggester:
            return self._suggester()
        from backend.suggesters.language_model import LanguageModel

        return LanguageModel(self.environment)

    @cached_property
    def answers(self) -> "Answers":
        from backend.study.answers import Answers

        return Answers(self.store, self.suggester, self.environment.concurrency(self.suggester.concurrency))

    def warm_up(self) -> "Services":
        """Builds every part now, so that no request waits for an import and no two threads race to build."""
        _ = self.answers, self.knows_label_studio and self.label_studio
        return self

    def ml_login(self) -> tuple[str, str]:
        return self.environment.get("BASIC_AUTH_USER") or "label-studio", self._password("BASIC_AUTH_PASS")

    def admin_login(self) -> tuple[str, str]:
        return "admin", self._password("BLIND_POLICY_ADMIN_PASSWORD")

    def _password(self, variable: str) -> str:
        return self.environment.get(variable) or self.store.credentials.generated(variable)
