"""Where answers come from."""

from typing import Protocol

from backend.label_studio.payloads import TaskPayload
from blind_policy.ledger import Answer
from blind_policy.study import ModelVersion, Source, Study


class NoAnswer(Exception):
    """`reason` is one of our own words, never the model's: it goes into logs and reports.

    `paid` says that the model did reply, so that asking again costs money and will probably go the same way.
    """

    def __init__(self, reason: str, paid: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.paid = paid


class Suggester(Protocol):
    concurrency: int

    def source(self, study: Study) -> Source:
        """Who would answer for this study, unless its `model` setting names another."""

    def answer(self, study: Study, version: ModelVersion, task: TaskPayload) -> Answer:
        """Raises NoAnswer rather than guess."""
