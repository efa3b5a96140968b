"""Generated credentials, the admin's sessions, and failed logins. All servers share them through Redis."""

import secrets
import time
from hashlib import sha256
from typing import Any

from backend.environment import Environment
from blind_policy.errors import UserError

_KEY = "bp:credentials"
SESSION_SECONDS = 12 * 3600
LOCKOUT_SECONDS = 300
_ATTEMPTS = 10

_ATTEMPT = """
local count = redis.call('INCRBY', KEYS[1], ARGV[2])
if count <= 0 then redis.call('DEL', KEYS[1])
elseif redis.call('TTL', KEYS[1]) < 0 then redis.call('EXPIRE', KEYS[1], ARGV[1]) end
return count
"""


class Credentials:
    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._attempt = redis.register_script(_ATTEMPT)

    def generated(self, name: str) -> str:
        while (stored := self._redis.hget(_KEY, name)) is None:
            self._redis.hsetnx(_KEY, name, secrets.token_urlsafe(24))
        return str(stored.decode())

    def may_try(self, address: str) -> bool:
        """Counts the attempt before it is judged, so that parallel guesses get no extra turns."""
        if self._attempt([f"bp:logins:{address}"], [LOCKOUT_SECONDS, 1]) <= _ATTEMPTS:
            return True
        self.forgive(address)
        return False

    def forgive(self, address: str) -> None:
        self._attempt([f"bp:logins:{address}"], [LOCKOUT_SECONDS, -1])

    def open_session(self, password: str) -> str:
        token = secrets.token_urlsafe(32)
        self._redis.set(_session(token, password), secrets.token_urlsafe(24), ex=SESSION_SECONDS)
        return token

    def form_token(self, token: str, password: str) -> str | None:
        """What the session's forms must carry, or None if there is no such session."""
        stored = self._redis.get(_session(token, password))
        return stored.decode() if stored else None

    def close_session(self, token: str, password: str) -> None:
        self._redis.delete(_session(token, password))


class Logins:
    """The environment's, or else generated ones."""

    def __init__(self, environment: Environment, credentials: Credentials) -> None:
        given = environment.get("BLIND_POLICY_ADMIN_PASSWORD")
        if given and given == environment.get("BASIC_AUTH_PASS"):
            raise UserError(
                "BLIND_POLICY_ADMIN_PASSWORD must differ from BASIC_AUTH_PASS, which Label Studio holds."
            )
        self._environment, self._credentials, self._remembered = environment, credentials, (0.0, "")

    def ml_login(self, fresh: bool = False) -> tuple[str, str]:
        """Remembered for a second unless it has to be `fresh`, which saves every request a trip to Redis."""
        if fresh or time.monotonic() > self._remembered[0]:
            self._remembered = time.monotonic() + 1, self._password("BASIC_AUTH_PASS")
        return self._environment.get("BASIC_AUTH_USER") or "label-studio", self._remembered[1]

    def admin_login(self) -> tuple[str, str]:
        return "admin", self._password("BLIND_POLICY_ADMIN_PASSWORD")

    def _password(self, variable: str) -> str:
        return self._environment.get(variable) or self._credentials.generated(variable)


def _session(token: str, password: str) -> str:
    # With the password in it, changing that ends every session.
    return "bp:session:" + sha256(f"{token}/{password}".encode(errors="replace")).hexdigest()
