"""The words of a note: on the task, and in the columns of the Disagreements tab."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from backend.label_studio.note import quoted, shows_markdown, write_note
from blind_policy.content import NOTE_KEY
from blind_policy.form import Form
from blind_policy.ledger import Answer
from blind_policy.reveals import Stance

COLUMNS = frozendict(
    {
        f"{NOTE_KEY}_person": 200,
        f"{NOTE_KEY}_model": 190,
        f"{NOTE_KEY}_reason": 300,
        f"{NOTE_KEY}_status": 190,
    }
)
"""The keys that hold the note's parts as plain text, each with its width in the tab."""

_STATUS = frozendict(
    unread="Not opened yet", kept="Opened and kept", changed="Changed", switched="Switched to the model's"
)


@dataclass
class Note:
    """Everyone in the project reads the same note, so it names people and never says "your label"."""

    form: Form
    answer: Answer
    stances: Sequence[Stance]
    shared: bool
    name: Callable[[int | None], str]

    def data(self, label_config: str) -> dict[str, str]:
        disputed = [stance for stance in self.stances if stance.state != "agreed"]
        cells = (
            "; ".join(f"{self.form.words(s.label.last.result)} ({self._author(s)})" for s in disputed),
            self.form.words(self.answer.result),
            self.answer.rationale,
            "; ".join(
                _STATUS[s.state] + (f" ({self._author(s)})" if len(disputed) > 1 else "") for s in disputed
            ),
        )
        data = {NOTE_KEY: self._text(label_config), **dict(zip(COLUMNS, cells, strict=True))}
        # PostgreSQL stores no U+0000.
        return {key: text.replace("\0", "") for key, text in data.items()}

    def _text(self, label_config: str) -> str:
        quote, bold = partial(quoted, label_config), "**" * shows_markdown(label_config)
        differing = quote(" and ".join(self._author(stance) for stance in self.stances if stance.differs))
        lead = (
            f"The model disagrees with {differing}."
            if differing
            else "The model agrees with every label now."
        )
        parts = [f"{bold}{lead}{bold} {write_note(label_config, self.form, self.answer)}"]
        # A name at the start of a line could be taken for a heading or a list.
        parts += [f"Label by {quote(self._choice(stance))}" for stance in self.stances]
        if self.shared:
            # Label Studio opens the newest annotation, also when the address names another.
            parts.append(
                f"{bold}A colleague's label may be open, and Update would overwrite it.{bold} "
                "Click the tab with your name, above the task, before you change anything."
            )
        elif differing:
            parts.append("If this label is yours, keep it, or change it and press Update.")
        return "\n\n".join(parts)

    def _choice(self, stance: Stance) -> str:
        last, words = stance.label.last, self.form.words
        if stance.state not in ("changed", "switched"):
            return f"{self._author(stance)}: {words(last.result)}"
        by = "" if last.by in (None, stance.label.annotator) else f" by {self.name(last.by)}"
        return f"{self._author(stance)}: {words(last.result)} (changed{by} from {words(stance.first)})"

    def _author(self, stance: Stance) -> str:
        return self.name(stance.label.annotator)
