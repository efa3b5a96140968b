"""Turns what the API and the dashboard are sent into orders for operations."""

from collections.abc import Mapping
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import IO, Annotated

import msgspec
from flask import request
from msgspec import Meta, Struct

from backend.answering.choosing.adopting import chosen, of_taken_answers
from backend.answering.choosing.candidates import Wish, candidates_of
from backend.datasets.answers.taking import How, Taken
from backend.datasets.final.estimating import USUAL_MARGIN
from backend.web.context import services
from backend.worker.operations import Order
from blind_policy.errors import UserError

UPLOADS = ("api.answers", "model_page.upload")
"""The routes that take a file, and so a larger request."""


class Adoption(Struct, forbid_unknown_fields=True):
    """A `candidate` of the last comparison, or the id of `answers` that were read. Neither is its winner."""

    candidate: str | None = None
    answers: str | None = None


class Count(Struct, forbid_unknown_fields=True):
    tasks: Annotated[int, Meta(ge=0, le=10_000_000)]


class Grouping(Struct):
    by: str | None = None
    margin: float = USUAL_MARGIN


def read[T](fields: Mapping[str, str], shape: type[T]) -> T:
    """From a query or a form, where an empty field is one that was left out."""
    try:
        return msgspec.convert({name: text for name, text in fields.items() if text}, shape, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"The request is malformed: {error}.") from None


def chosen_round(operation: str) -> int | None:
    if (text := request.args.get("round")) is None:
        return None
    if operation not in ("undo", "certificate"):
        raise UserError("round chooses the handoff to undo, and means nothing here.")
    if not (text.isdecimal() and len(text) < 10):
        raise UserError("round must be a round's number.")
    return int(text)


def to_compare(uid: str, wish: Wish) -> Order:
    return Order(candidates=candidates_of(services().sources, services().store.studies.get(uid), wish))


def to_adopt(uid: str, adoption: Adoption) -> Order:
    store = services().store
    if adoption.answers:
        return Order(candidates=[of_taken_answers(store, uid, adoption.answers)])
    return Order(candidates=[chosen(store, uid, adoption.candidate)])


def take_upload(uid: str, stream: IO[bytes], name: str, how: How) -> Taken:
    with TemporaryDirectory() as folder:
        with (path := Path(folder, "upload")).open("wb") as file:
            copyfileobj(stream, file)
        return services().take_file(uid, path, how, name or "The upload")
