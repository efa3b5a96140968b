"""Runs the app under gunicorn."""

from collections.abc import Callable
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication

from backend.answering.suggestions import WAITING_REQUESTS
from backend.system_proxies import settle_proxies

OPTIONS: dict[str, Any] = {
    "worker_class": "gthread",
    "threads": WAITING_REQUESTS + 32,
    "graceful_timeout": 3,
    "timeout": 120,
}


def serve(build: Callable[[], Flask], host: str, port: int, processes: int) -> None:
    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            options = {**OPTIONS, "bind": address, "workers": processes, "loglevel": "warning"}
            # Newer gunicorns open a control socket at one fixed path, which two servers would fight over.
            options["control_socket_disable"] = True
            for name in options.keys() & self.cfg.settings.keys():
                self.cfg.set(name, options[name])

        def load(self) -> Flask:
            return build()

    settle_proxies()
    Server().run()
