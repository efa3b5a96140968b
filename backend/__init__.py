"""Everything that touches the world: HTTP, Redis, Label Studio, models and the terminal."""

from typing import Any

lazy from flask import Flask

lazy from backend.notebook import Project, StudyFile
lazy from backend.system_proxies import settle_proxies
lazy from backend.web.app import create_app
lazy from blind_policy.errors import UserError

__all__ = ["Project", "StudyFile", "UserError", "init_app"]


def init_app(model_class: type[Any] | None = None, **options: Any) -> Flask:
    """The WSGI app, with its worker running.

    `model_class` is a `LabelStudioMLBase` subclass that answers in place of the LLM, built with `options`.
    """
    # `gunicorn --preload` forks after this, and may not have read our gunicorn.conf.py.
    settle_proxies()
    return create_app(model_class, options)
