"""What a task's `noted` field holds: what its note says, and who has had it in front of them."""

import msgspec
from msgspec import Struct

from blind_policy.ledger import Label, Task


class Noted(Struct, omit_defaults=True):
    """`since` and `saved` are the times of the task's latest save when its note was first written, and when
    it was last opened. Both are by Label Studio's clock, and `opened_at` is by ours.

    `opens` have not been credited to any of the `readers` yet. `said` stands for the note's present words,
    which give the answer of `version`.
    """

    since: int = 0
    saved: int = 0
    opened_at: int = 0
    opens: int = 0
    readers: list[int | None] = []
    said: str = ""
    version: str = ""


def noted(task: Task) -> Noted:
    if task.noted:
        return msgspec.json.decode(task.noted, type=Noted)
    return Noted(last_save(task), last_save(task))


def keep(task: Task, state: Noted) -> None:
    task.noted = msgspec.json.encode(state).decode()


def last_save(task: Task) -> int:
    return max((label.last.at for label in task.labels), default=0)


def was_read(task: Task, label: Label) -> bool:
    """Whether the label's author has opened the task with its note on it, or saved the label since."""
    state = noted(task)
    saved_since = label.last.at > state.since and label.last.by in (None, label.annotator)
    return saved_since or label.annotator in state.readers
