"""All state lives in Redis; servers and workers keep none of their own."""

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from backend.store.claims import Claims
from backend.store.credentials import Credentials
from backend.store.events import Events
from backend.store.jobs import Jobs
from backend.store.studies import Studies
from backend.store.tasks import Tasks
from blind_policy.errors import UserError


class Store:
    def __init__(self, url: str) -> None:
        try:
            # redis-py's defaults would hold a request long past Label Studio's own timeouts.
            self.redis = Redis.from_url(
                url, socket_connect_timeout=0.5, socket_timeout=2, retry=Retry(NoBackoff(), 0)
            )
        except ValueError:
            raise UserError("REDIS_URL must look like redis://host:6379/0.") from None
        self.studies = Studies(self.redis)
        self.tasks = Tasks(self.redis)
        self.events = Events(self.redis)
        self.jobs = Jobs(self.redis)
        self.claims = Claims(self.redis)
        self.credentials = Credentials(self.redis)
