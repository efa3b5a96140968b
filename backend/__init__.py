"""Everything that touches the world: HTTP, Redis, Label Studio, models and the terminal."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flask import Flask

__all__ = ["init_app"]


def init_app(model_class: type[Any] | None = None, **options: Any) -> "Flask":
    """The WSGI app, with its worker running.

    `model_class` is a `LabelStudioMLBase` subclass that answers in place of the LLM, built with `options`.
    """
    # Imported late so that the command line starts quickly.
    from backend.web.app import create_app

    return create_app(model_class, options)
