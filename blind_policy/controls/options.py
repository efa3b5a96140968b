"""The named options of a control: its choices, taxonomy nodes or labels."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from blind_policy.content import as_text
from blind_policy.controls.base import Tag
from blind_policy.displayed import page

Path = tuple[str, ...]


class Option(Struct, frozen=True, omit_defaults=True):
    """People and the model read `shown`, but Label Studio stores each step's alias if it has one."""

    shown: Path
    stored: Path
    hint: str = ""
    picture: str = ""

    @property
    def text(self) -> str:
        return " > ".join(self.shown)


def options_in(
    tag: Tag, kind: str, inner_nodes: bool = False, above: Option | None = None
) -> Iterator[Option]:
    for child in tag.nearest(kind):
        value = child.get("value")
        shown, stored = (above.shown, above.stored) if above else ((), ())
        option = Option((*shown, value), (*stored, child.get("alias") or value), child.get("hint"))
        if child.get("html"):
            # People see it in the value's place.
            drawn = page(child.get("html"), inline=True)
            words = " ".join(drawn.split())
            hint = "; ".join(filter(None, (words * (words != value), option.hint)))
            option = replace(option, hint=hint, picture="" if words else next(iter(drawn.pictures), ""))
        below = list(options_in(child, kind, inner_nodes, option))
        if value and (inner_nodes or not below):
            yield option
        yield from below


def as_tag(items: Any, kind: str, with_html: bool = False, depth: int = 0) -> tuple[Tag, ...]:
    """Options in a task's data have the same attributes as those in a config."""
    if not isinstance(items, list) or depth > 20:
        return ()
    names = ("value", "alias", "hint", "selected", *["html"] * with_html)
    return tuple(
        Tag(
            kind,
            {name: as_text(item.get(name)) for name in names},
            as_tag(item.get("children"), kind, with_html, depth + 1),
        )
        for item in items
        if isinstance(item, dict)
    )


def listing(options: Iterable[Option]) -> str:
    return "".join(f"\n- {option.text}" + (f": {option.hint}" if option.hint else "") for option in options)


class Index:
    def __init__(self, options: tuple[Option, ...]) -> None:
        self.by_text = {option.text: option for option in options}
        self._by_path = {option.shown: option for option in options} | {o.stored: o for o in options}

    def find(self, path: Path) -> Option | None:
        return self._by_path.get(path)

    def stored(self, path: Path) -> Path:
        return option.stored if (option := self.find(path)) else path

    def text(self, path: Path) -> str:
        return option.text if (option := self.find(path)) else " > ".join(path)


index = lru_cache(maxsize=256)(Index)
