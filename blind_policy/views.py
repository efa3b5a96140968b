"""Names a task by what people see of it. Tasks with the same name are twins."""

import re
from functools import lru_cache
from hashlib import blake2b
from unicodedata import normalize

from msgspec import Struct

from blind_policy.content import NOTE_KEY, VARIABLE, Data, as_text, look_up
from blind_policy.form import Form

_NOT_SHOWN = re.compile(r"<!--.*?-->|<Style\b.*?</Style>", re.DOTALL | re.IGNORECASE)


class Content(Struct):
    """`key` is the same for texts that look the same, and empty if nothing is shown, which makes no twins.

    `spelling` tells apart twins whose spacing or accents differ, as the offsets of their spans then do.
    """

    key: str
    spelling: str
    length: int


class View(Struct, frozen=True):
    """The `variables` of a task's data that a label config shows.

    Format 1 left only the digests of its answers, so a view with a `form` names tasks by those.
    """

    variables: tuple[str, ...]
    form: Form | None = None

    def key(self, data: Data) -> str:
        return self.form.fingerprint(data)[0] if self.form else self.read(data).key

    def read(self, data: Data) -> Content:
        # A plain text file is imported under this key, and webhooks do not rename it.
        values = (
            [data["$undefined$"]] if "$undefined$" in data else [look_up(data, v) for v in self.variables]
        )
        texts = [text for value in values if (text := as_text(value)).strip()]
        as_seen = [" ".join(normalize("NFC", text).split()) for text in texts]
        return Content(
            _digest(as_seen, 10), "" if texts == as_seen else _digest(texts, 4), sum(map(len, texts))
        )


@lru_cache(maxsize=256)
def view_of(label_config: str) -> View:
    """Of every tag, since people also hear and watch what no model is given."""
    found = {name.rstrip(".") for name in VARIABLE.findall(_NOT_SHOWN.sub("", label_config))}
    return View(tuple(sorted(name for name in found if not name.startswith(f"${NOTE_KEY}"))))


def read_by(form: Form) -> set[str]:
    """The variables that a model is given."""
    templates = [item.template for item in form.inputs] + [getattr(c, "from_data", "") for c in form.controls]
    return {name.rstrip(".") for template in templates for name in VARIABLE.findall(template)}


def _digest(texts: list[str], size: int) -> str:
    return blake2b("\0".join(texts).encode(errors="replace"), digest_size=size).hexdigest() if texts else ""
