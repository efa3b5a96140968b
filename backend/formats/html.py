"""Pages that need nothing from outside. The report and the dashboard share these templates."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from backend.formats import terms
from backend.formats.document import Lines, Table
from backend.formats.figures import minute


@cache
def _asset(name: str) -> Markup:
    return Markup(files(__package__).joinpath("templates", name).read_text(encoding="utf-8"))


@cache
def content_policy() -> str:
    """Only our own style and script run, whatever text ends up in a page."""
    style, script = (
        b64encode(sha256(_asset(name).encode()).digest()).decode() for name in ("style.css", "live.js")
    )
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'; "
        "img-src data:; form-action 'self'; base-uri 'none'"
    )


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(asset=_asset, content_policy=content_policy, terms=terms)
_templates.filters.update(on_screen=terms.on_screen, minute=minute, grouped="{:,}".format)
_templates.tests["table"] = lambda block: isinstance(block, Table)
_templates.tests["lines"] = lambda block: isinstance(block, Lines)
_templates.filters["axis"] = lambda fraction: f"{fraction * 100:.1f}%"


def page(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)
