"""All state lives in Redis; servers and workers keep none of their own."""

from collections.abc import Callable

from backend.store.claims import Claims
from backend.store.connection import UNAVAILABLE, open_redis
from backend.store.credentials import Credentials
from backend.store.events import Events
from backend.store.jobs import Jobs
from backend.store.records import Records
from backend.store.remains import Remains
from backend.store.studies import Studies
from backend.store.tasks import Tasks
from backend.store.trials import Trials
from backend.tuning import Tuning

__all__ = ["UNAVAILABLE", "Store"]


class Store:
    def __init__(self, url: str, clock: Callable[[], int], tuning: Tuning) -> None:
        """`clock` gives every time that is stored."""
        self.redis, self.now = open_redis(url), clock
        self.studies = Studies(self.redis, clock)
        self.records = Records(self.redis)
        self.tasks = Tasks(self.redis, self.studies)
        self.trials = Trials(self.redis)
        self.remains = Remains(self.redis, self.tasks)
        self.events = Events(self.redis)
        self.jobs = Jobs(self.redis, clock, tuning)
        self.claims = Claims(self.redis, tuning.claim)
        self.credentials = Credentials(self.redis)
