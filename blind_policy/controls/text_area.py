"""`TextArea`: free text. Beside other controls it is taken for a comment box unless it is required."""

from collections.abc import Mapping
from typing import Any, ClassVar

from blind_policy.controls.base import Control, Rule, Schema, Tag, Values, as_list, require


class TextArea(Control, frozen=True, tag="textarea"):
    TYPE: ClassVar[str] = "textarea"

    placeholder: str = ""

    @classmethod
    def parse(cls, tag: Tag, target: Tag) -> dict[str, Any]:
        return {"placeholder": tag.get("placeholder"), "optional": not tag.flag("required")}

    def ask(self) -> str:
        return f"the text to enter ({self.placeholder})" if self.placeholder else "the text to enter"

    def schema(self) -> Schema:
        return {"type": "string"}

    def answer(self, reply: Any, texts: Mapping[str, str]) -> Values:
        require(isinstance(reply, str))
        return [{"text": [reply.strip()]}] if reply.strip() else []

    def check(self, values: Values, texts: Mapping[str, str]) -> None:
        require(all(isinstance(text, str) for value in values for text in as_list(value.get("text"))))

    def read(self, values: Values) -> tuple[str, ...]:
        # A suggestion reaches people without U+0000.
        texts = (str(text).replace("\0", "") for value in values for text in as_list(value.get("text")))
        return tuple(filter(None, (" ".join(text.split()) for text in texts)))

    def criterion(self, rule: Rule) -> str:
        return "the same text, apart from spacing"

    def words(self, value: tuple[str, ...]) -> str:
        return " / ".join(value) or "nothing"
