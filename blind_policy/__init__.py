"""The method of a blind study. Nothing here touches Redis, HTTP, files or the clock."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from blind_policy.certificate import certify

__all__ = ["certify"]


def __getattr__(name: str) -> Any:
    # Imported late so that the command line starts quickly.
    if name != "certify":
        raise AttributeError(name)
    from blind_policy.certificate import certify

    return certify
