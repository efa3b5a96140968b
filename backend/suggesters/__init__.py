"""Where answers come from."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from blind_policy.ledger import Answer
from blind_policy.study import ModelVersion, Source, Study
lazy from backend.label_studio.payloads import TaskPayload

REASONS = frozendict(
    budget_spent="the project's budget is spent; raise `budget`",
    quota_exhausted="the model's account has no quota left; add credit",
    key_rejected="the model server rejects the key; check OPENAI_API_KEY",
    unknown_model="the model server knows no such model; check OPENAI_MODEL, `model` and OPENAI_BASE_URL",
    unreachable="the model server cannot be reached; check OPENAI_BASE_URL or `source_url`",
    rate_limited="the model server kept asking us to slow down",
    timed_out="the model took too long",
    server_error="the model server failed; see its log",
    request_rejected="the model server rejected the request; with images, check that the model has vision",
    invalid_answer="the reply was not a label that the config allows",
    refused="the model refused, or gave nothing",
    cut_off="the reply was cut off",
    empty_task="the task has nothing to read",
    task_too_long="the task is longer than the model, or our limit, takes",
    file_refused=(
        "the task names a file on a private address, outside Label Studio's files, or of the wrong kind"
    ),
    file_unavailable="a file of the task could not be fetched",
    model_raised="the model class raised an error; see the backend's log",
    not_in_file="the file of answers has none for the task",
    in_prompt="the task is an example in the prompt, so its answer would prove nothing",
    other_model="that model version is no longer served",
)
HALTING = ("budget_spent", "quota_exhausted", "key_rejected", "unknown_model", "unreachable")
"""No other task would fare better."""
OF_THE_TASK = (
    *("empty_task", "task_too_long", "file_refused", "file_unavailable"),
    *("not_in_file", "in_prompt", "other_model"),
)
"""These say nothing of how the model is doing."""

Meter = Callable[[int], AbstractContextManager[Callable[[int, int], None]]]
"""Wraps a call of about so many prompt characters, and is told the prompt and reply tokens that it took."""


class NoAnswer(Exception):
    """`reason` is one of our own words, never the model's: it goes into logs and reports.

    `paid` says that asking again would probably go the same way, and cost money if the model is reached.
    """

    def __init__(self, reason: str, paid: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.paid = paid


class Suggester(Protocol):
    concurrency: int

    def source(self, study: Study) -> Source:
        """Who would answer for this study, unless its `model` setting names another."""

    def answer(
        self, study: Study, version: ModelVersion, task: TaskPayload, meter: Meter, explained: bool = True
    ) -> Answer:
        """Raises NoAnswer rather than guess. Unless it is to be `explained`, it may save the rationale."""

    def probe(self, study: Study) -> None:
        """Raises NoAnswer if answers could not be had now. Costs nothing."""
