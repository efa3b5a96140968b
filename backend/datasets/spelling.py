"""Names that a file may spell in more than one way."""

import re
from functools import lru_cache
from unicodedata import normalize

from blind_policy.errors import UserError

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")


def composed(name: str) -> str:
    """Unicode has two encodings of an accent, which no reader can tell apart."""
    return normalize("NFC", name)


def plainly(name: str) -> str:
    """A data frame writes 1 as 1.0 in any column that has a gap."""
    name = normalize("NFKC", name)
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(name)) else name


@lru_cache(maxsize=4096)
def loosely(name: str) -> str:
    """What two names share when they differ only in letter case, spacing, a full stop or form."""
    return " ".join(plainly(name).casefold().replace("\0", " ").split()).rstrip(".") or name


def near_miss(what: str, names: set[str]) -> list[str]:
    """A warning about the first two names that may be one, if there are any."""
    spellings: dict[str, str] = {}
    for name in sorted(names):
        if (first := spellings.setdefault(loosely(name), name)) != name:
            differ = f"The {what} {first[:40]!r} and {name[:40]!r} differ only in letter case or form"
            return [f"{differ}, and count as different; spell them alike if they are one."]
    return []


class Spellings:
    """Refuses two names that may be one."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str], tuple[str, int]] = {}

    def check(self, line: int, what: str, *names: str) -> None:
        for name in names:
            first, at = self._first.setdefault((what, loosely(name)), (name, line))
            if first != name:
                raise UserError(
                    f"Line {line} has the {what} {name[:40]!r} and line {at} has {first[:40]!r}, which "
                    f"differ only in letter case or form; spell them alike if they are one {what}, or "
                    "rename one."
                )
