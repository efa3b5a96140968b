"""Names a task by what people see of it. Tasks with the same name are twins."""

import re
from functools import lru_cache
from hashlib import blake2b
from unicodedata import normalize

from msgspec import Struct

from blind_policy.content import NOTE_KEY, VARIABLE, Data, as_text, look_up
from blind_policy.displayed import page
from blind_policy.form import Form

_NOT_SHOWN = re.compile(r"<!--.*?-->|<Style\b.*?</Style>", re.DOTALL | re.IGNORECASE)
_HYPERTEXT = re.compile(r"""<HyperText\b(?:"[^"]*"|'[^']*'|[^"'>])*>""", re.IGNORECASE)


class Content(Struct):
    """`key` is the same for texts that look the same, and empty if nothing is shown, which makes no twins.

    `spelling` tells apart twins whose spacing, accents or markup differ, as the offsets of their spans then
    do.
    """

    key: str
    spelling: str
    length: int


class View(Struct, frozen=True):
    """The `variables` of a task's data that a label config shows. Those in `html` it shows only as HTML.

    Format 1 left only the digests of its answers, so a view with a `form` names tasks by those.
    """

    variables: tuple[str, ...]
    form: Form | None = None
    html: tuple[str, ...] = ()

    def key(self, data: Data) -> str:
        return self.form.fingerprint(data)[0] if self.form else self.read(data).key

    def read(self, data: Data) -> Content:
        # A plain text file is imported under this key, and webhooks do not rename it.
        names = (self.html or ("$undefined$",))[:1] if "$undefined$" in data else self.variables
        values = ((name, as_text(look_up(data, name))) for name in names)
        shown = [(name, text) for name, text in values if text.strip()]
        texts = [text for _, text in shown]
        drawn = (_as_drawn(text) if name in self.html else text for name, text in shown)
        as_seen = [" ".join(normalize("NFC", text).split()) for text in drawn]
        return Content(
            _digest(as_seen, 10), "" if texts == as_seen else _digest(texts, 4), sum(map(len, texts))
        )


@lru_cache(maxsize=256)
def view_of(label_config: str) -> View:
    """Of every tag, since people also hear and watch what no model is given."""
    config = _NOT_SHOWN.sub("", label_config)
    found, as_they_are = _variables(config), _variables(_HYPERTEXT.sub("", config))
    return View(tuple(sorted(found)), html=tuple(sorted(found - as_they_are)))


def _variables(text: str) -> set[str]:
    return {name.rstrip(".") for name in VARIABLE.findall(text) if not name.startswith(f"${NOTE_KEY}")}


def _as_drawn(html: str) -> str:
    """A page that is all drawing, with no word or file to tell it by, is told by its markup."""
    drawn = page(html)
    return " ".join((drawn, *drawn.media)).strip() or html


def read_by(form: Form) -> set[str]:
    """The variables that a model is given."""
    options = (getattr(getattr(control, "inner", control), "from_data", "") for control in form.controls)
    return _variables(" ".join([*(item.template for item in form.inputs), *options]))


def _digest(texts: list[str], size: int) -> str:
    return blake2b("\0".join(texts).encode(errors="replace"), digest_size=size).hexdigest() if texts else ""
