"""Any other kind of result in an export file. It is never suggested, and agrees only when identical."""

from typing import ClassVar

import msgspec

from blind_policy.controls.base import Control, Values


class Other(Control, frozen=True, tag="other"):
    TYPE: ClassVar[str] = ""

    def read(self, values: Values) -> frozenset[str]:
        return frozenset(msgspec.json.encode(value, order="sorted").decode() for value in values)

    def words(self, value: frozenset[str]) -> str:
        return ", ".join(sorted(value)) or "nothing"
