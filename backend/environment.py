"""What the environment variables say. An empty variable counts as unset, as Compose passes them so."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_data_path

from blind_policy.errors import UserError

_ADDRESSES = "LABEL_STUDIO_URL", "OPENAI_BASE_URL"
_LOOPBACK = re.compile(r"(?i)^(https?://(?:[^/]*@)?)(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(?=[:/?]|$)")


@dataclass(frozen=True)
class Environment:
    # Several of these are secrets, and a repr can end up in a log.
    variables: dict[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)

    def get(self, name: str) -> str:
        value = self.variables.get(name, "").strip()
        # In a container `localhost` is the container itself, and not the machine that the user meant.
        if name in _ADDRESSES and (host := self.get("BLIND_POLICY_LOCALHOST")):
            return _LOOPBACK.sub(lambda found: found[1] + host, value)
        return value

    @property
    def home(self) -> Path:
        return Path(self.get("BLIND_POLICY_HOME") or user_data_path("blind-policy")).absolute()

    def concurrency(self, default: int) -> int:
        value = self.get("BLIND_POLICY_CONCURRENCY") or str(default)
        if not value.isdecimal() or not 1 <= int(value) <= 1024:
            raise UserError(f"BLIND_POLICY_CONCURRENCY must be a whole number from 1 to 1024, not {value!r}.")
        return int(value)
