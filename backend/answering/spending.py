"""What the model costs: an estimate before, a meter during, and the total after."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from backend.store import Store
from backend.store.records import ModelHealth
from backend.store.trials import Used
from backend.suggesters import REASONS, NoAnswer
from backend.suggesters.registry import abilities
from blind_policy.report.model import Usage
from blind_policy.study import Study

_CHARACTERS_PER_TOKEN = 4
_REPLY_TOKENS = 60
_IMAGE_TOKENS = 800


class Estimate(NamedTuple):
    tasks: int
    input_tokens: int
    output_tokens: int
    cost: float | None

    def __str__(self) -> str:
        if not self.tasks:
            return "The model has no task left to answer, so this costs nothing."
        money = "set input_price and output_price to see the cost"
        if self.cost is not None:
            money = f"about {self.cost:,.2f}"
        tokens = f": about {self.input_tokens:,} prompt and {self.output_tokens:,} reply tokens; {money}"
        return f"The model has {self.tasks:,} tasks to answer{tokens if self.input_tokens else ''}."


def estimate(store: Store, study: Study, lengths: Sequence[int]) -> Estimate:
    """For tasks of these lengths. Replies are taken to be as long as they have been so far."""
    version = study.versions[study.version]
    if not abilities(version.source).cost:
        return Estimate(len(lengths), 0, 0, None)
    calls, _, replied = store.records.spent(study.uid)
    images = sum(item.kind == "image" for item in version.form.inputs) * _IMAGE_TOKENS
    characters = (len(version.prompt) + len(version.examples)) * len(lengths) + sum(lengths)
    prompts = characters // _CHARACTERS_PER_TOKEN + images * len(lengths)
    replies = round(len(lengths) * (replied / calls if calls and replied else _REPLY_TOKENS))
    return Estimate(len(lengths), prompts, replies, study.settings.cost(prompts, replies))


@contextmanager
def meter(store: Store, study: Study, version: str, characters: int) -> Iterator[Callable[[int, int], None]]:
    """Charges a guess up front, so that calls that run together cannot all slip under the budget.

    A call that times out may be billed though no usage comes back, so there the guess stands. A call
    that is not for an answer has no `version`.
    """
    budget = study.settings.budget if characters else 0
    held = _guess(store, study, characters) if budget else (0, 0)
    actual, began = [0, 0, 0], time.monotonic()

    def used(input_tokens: int, output_tokens: int) -> None:
        actual[:] = 1, input_tokens, output_tokens

    totals = store.records.spend(study.uid, 0, *held) if budget else (0, 0, 0)
    try:
        if budget and (study.settings.cost(*totals[1:]) or 0) > budget:
            raise NoAnswer("budget_spent")
        yield used
    except NoAnswer as error:
        if error.reason == "timed_out":
            used(*(held if budget else _guess(store, study, characters)))
        raise
    finally:
        if any(actual) or any(held):
            store.records.spend(study.uid, actual[0], actual[1] - held[0], actual[2] - held[1])
        if version and any(actual):
            store.trials.use(
                study.uid, version, Used._make([*actual, round((time.monotonic() - began) * 1000)])
            )


def _guess(store: Store, study: Study, characters: int) -> tuple[int, int]:
    if not characters:
        return 0, 0
    calls, prompted, replied = store.records.spent(study.uid)
    return (
        max(characters // _CHARACTERS_PER_TOKEN, prompted // (calls + 64)),
        max(_REPLY_TOKENS, replied // (calls + 64)),
    )


def usage_of(store: Store, study: Study) -> Usage:
    calls, *tokens = store.records.spent(study.uid)
    waiting = sum(len(store.jobs.waiting(kind, study.uid)) for kind in ("answer", "prelabel"))
    problem = REASONS.get(store.records.get(study.uid, ModelHealth).problem)
    cost, budget = study.settings.cost(*tokens), study.settings.budget or None
    return Usage(calls, tokens[0], tokens[1], cost, budget, waiting, problem)
