"""Names that a file may spell in more than one way."""

import re
from functools import lru_cache
from unicodedata import normalize

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")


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
