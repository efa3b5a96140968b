"""The commands that keep running: `serve`, `worker` and `demo`."""

import logging
import signal
import socket
from argparse import Namespace
from contextlib import ExitStack
from functools import partial
from typing import Any

from backend.bootstrap import Services
from backend.cli.context import open_services
from backend.environment import Environment
from backend.local.demo import run_demo
from backend.local.redis_server import own_redis
from backend.logs import start_logging
from backend.store.connection import open_redis
from backend.store.fitness import require_usable
from backend.web import server
from backend.web.app import create_app
from blind_policy.errors import UserError

log = logging.getLogger(__name__)


def serve(arguments: Namespace) -> None:
    start_logging()
    host, port = arguments.host, arguments.port
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise UserError(
            f"Cannot listen on {host}:{port} ({cause}); choose another --host or --port."
        ) from None

    environment = Environment()
    with ExitStack() as running:
        url = environment.get("REDIS_URL")
        if not url:
            url = running.enter_context(own_redis(environment.home / "redis"))
            log.info("REDIS_URL is not set, so studies are kept in %s", environment.home / "redis")
        environment = Environment({**environment.variables, "REDIS_URL": url})
        # A bad variable gets its sentence here; inside gunicorn it would be a traceback.
        Services(environment, url).warm_up()
        with open_redis(url) as redis:
            _check_redis(redis)
        log.info("The dashboard is at http://%s:%s; `blind-policy password` prints its password.", host, port)
        build = partial(create_app, environment=environment, worker=not arguments.no_worker)
        server.serve(build, host, port, arguments.processes)


def worker(arguments: Namespace) -> None:
    start_logging()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_services() as services:
        _check_redis(services.store.redis)
        log.info("Working for %s", services.label_studio.http.url)
        services.warm_up().start_worker()
        signal.pause()


def _check_redis(redis: Any) -> None:
    """A Redis that is down may come back, so only what will never work stops the start."""
    for fault in require_usable(redis):
        log.warning("%s", fault)


def demo(arguments: Namespace) -> None:
    run_demo(Environment(), arguments.simulate)
