"""What an admin wants compared, and the settings under which each candidate would answer."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from backend.suggesters import REASONS, NoAnswer
from backend.suggesters.registry import Sources, abilities
from backend.suggesters.versions import check_compared, model_version, source_of
from blind_policy.errors import UserError
from blind_policy.study import Study

MOST_CANDIDATES = 20
_Price = Annotated[float, Meta(ge=0, le=1e12)]
_LANGUAGE_MODEL: dict[str, str | float] = {"source_url": "", "source_file": ""}


class Wish(Struct, forbid_unknown_fields=True):
    """`instructions` are texts by name. `answers` name files that have been read. `prices` are by model."""

    models: list[str] = []
    instructions: dict[str, str] = {}
    source_urls: list[str] = []
    answers: list[str] = []
    prices: dict[str, tuple[_Price, _Price]] = {}


class Candidate(Struct):
    """`settings` are those that adopting it changes. `revision` is another backend's own version."""

    name: str
    settings: dict[str, str | float] = {}
    revision: str = ""

    def facts(self) -> dict[str, str]:
        return (
            {"source_revision": self.revision, "source_mark": ""} if self.settings.get("source_url") else {}
        )

    def applied_to(self, study: Study) -> Study:
        """The study as it would be after adopting. Nothing is stored."""
        changed = replace(study, settings=study.settings.changed(self.settings), **self.facts())
        check_compared(changed)
        if (version := model_version(changed)) is None:
            raise UserError(f"No model is named that could answer for {self.name}; set `model` first.")
        return changed.advanced(0, version, study.connected, study.periods[-1].verify)


def candidates_of(sources: Sources, study: Study, wish: Wish) -> list[Candidate]:
    """The version in use comes first."""
    if (
        len(wish.models) + len(wish.instructions) + len(wish.source_urls) + len(wish.answers)
        > MOST_CANDIDATES
    ):
        raise UserError(f"Compare at most {MOST_CANDIDATES} candidates at once.")
    if unknown := wish.prices.keys() - set(wish.models):
        raise UserError(f"A price is given for {min(unknown)[:60]!r}, which is not among the models.")
    found = {"current": Candidate("current")}
    for candidate in _wished(sources, study, wish):
        name, number = candidate.name, 1
        while candidate.name in found:
            candidate.name = f"{name} ({(number := number + 1)})"
        found[candidate.name] = candidate
    return [*found.values()]


def of_answers(source_file: str) -> Candidate:
    return Candidate(source_file.partition(" ")[2] or source_file, {"source_file": source_file})


def require_language_model(study: Study, settings: dict[str, str | float]) -> None:
    if not abilities(source_of(replace(study, settings=study.settings.changed(settings)))).prompted:
        raise UserError(
            f"Instructions and model names are for a language model, and none answers for project "
            f"{study.project}."
        )


def _wished(sources: Sources, study: Study, wish: Wish) -> Iterator[Candidate]:
    for model in dict.fromkeys(wish.models):
        if not model.strip():
            raise UserError("A model's name is empty.")
        prices = dict(zip(("input_price", "output_price"), wish.prices.get(model, ()), strict=False))
        require_language_model(study, settings := _LANGUAGE_MODEL | prices | {"model": model})
        yield Candidate(model, settings)
    for name, text in wish.instructions.items():
        require_language_model(study, settings := _LANGUAGE_MODEL | {"instructions": text.strip()})
        yield Candidate(name, settings)
    for url in dict.fromkeys(wish.source_urls):
        changed = replace(study, settings=study.settings.changed({"source_url": url}))
        name = changed.settings.shown()["source_url"].removesuffix("/...")
        try:
            yield Candidate(
                name, {"source_url": changed.settings.source_url}, sources.remote.revision(changed)
            )
        except NoAnswer as error:
            raise UserError(
                f"No ML backend answers /setup at {name}: {REASONS[error.reason].partition(';')[0]}."
            ) from None
    yield from map(of_answers, dict.fromkeys(wish.answers))
