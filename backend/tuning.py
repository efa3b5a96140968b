"""The waits and sizes that tests make smaller. Times are in seconds."""

from typing import NamedTuple


class Tuning(NamedTuple):
    claim: float = 6  # how long a lock outlives its process
    lease: float = 6  # and a running job
    job_retry: float = 15
    batch: float = 75  # Label Studio gives a /predict of several tasks 100 s
    model: float = 120
    backend: float = 100
    hang_up: float = 25  # a connection that is dropped later was ended by a proxy's timeout
    retries: frozendict[str, int] = frozendict(rate_limited=8, server_error=2, unreachable=2)
    pauses: tuple[float, ...] = (1, 5, 15)  # after each error of Label Studio's during a handoff
    import_bytes: int = 100 * 1024 * 1024  # Label Studio refuses a request of more than 250 MB
    listed: int = 1000  # the most tasks on a page, and the most changed ones that a check holds at once
    outlast: float = 15  # the wait for a write that a proxy ended, and as long again for each 10,000 tasks
    patterns: int = 20_000  # held in memory while a file is read
    hashes: int = 250_000  # compared at once to find a file's twins


USUAL = Tuning()
