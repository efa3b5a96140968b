"""The services that a command works with."""

from collections.abc import Iterator
from contextlib import contextmanager

from redis import RedisError

from backend.environment import Environment
from backend.local.redis_server import redis_url
from backend.services import Services
from blind_policy.errors import UserError


@contextmanager
def open_services() -> Iterator[Services]:
    environment = Environment()
    try:
        yield Services(environment, redis_url(environment))
    except RedisError as error:
        raise UserError(f"Cannot use Redis ({str(error).rstrip('.')}); check REDIS_URL.") from None
