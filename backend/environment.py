"""What the environment variables say. An empty variable counts as unset, as Compose passes them so."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_data_path

from blind_policy.errors import UserError


@dataclass(frozen=True)
class Environment:
    # Several of these are secrets, and a repr can end up in a log.
    variables: dict[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)

    def get(self, name: str) -> str:
        return self.variables.get(name, "").strip()

    @property
    def home(self) -> Path:
        return Path(self.get("BLIND_POLICY_HOME") or user_data_path("blind-policy")).absolute()

    def concurrency(self, default: int) -> int:
        value = self.get("BLIND_POLICY_CONCURRENCY") or str(default)
        if not value.isdecimal() or not 1 <= int(value) <= 1024:
            raise UserError(f"BLIND_POLICY_CONCURRENCY must be a whole number from 1 to 1024, not {value!r}.")
        return int(value)
