"""Credentials that the environment does not set are generated once and shared through Redis."""

import secrets
from typing import Any

from redis import Redis

_KEY = "bp:credentials"


class Credentials:
    def __init__(self, redis: "Redis") -> None:
        self._redis: Any = redis

    def generated(self, name: str) -> str:
        while (stored := self._redis.hget(_KEY, name)) is None:
            self._redis.hsetnx(_KEY, name, secrets.token_urlsafe(24))
        return str(stored.decode())
