"""A study's settings, and how they are read from what people type."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from itertools import pairwise
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from blind_policy.controls.base import Rule
from blind_policy.errors import UserError

Display = Literal["blind_sample", "after_label", "before_label"]

MODES = frozendict(
    blind_sample="Annotators get a suggestion on every task but the blind ones.",
    after_label=(
        "Annotators get no suggestion, and see the model's label and rationale after a disagreeing submit. "
        "Our predictions are removed from unlabelled tasks, which stay exposed."
    ),
    before_label=(
        "Annotators get a suggestion on every task. Blind tasks that they open are exposed for good."
    ),
)

# Any Label Studio user can edit "extra params", so nothing that costs money is among these.
EXTRA_PARAMS = ("display", "blind_rate", "minimum_blind_sample")
REVISION = "revision"
type Copy = dict[str, str | int | float]
"""Extra params as Label Studio holds them: any of those settings, and the revision that we gave them."""
# An address can hold a password, and Slack's is one.
SECRET = ("source_url", "notify_url")
_MASK = "/..."
_SECOND_LABELS = "The share of unlabelled blind tasks that get overlap 2, to compare people with people."
_MAX_ERROR = "The most of a partial round's tasks that may get a wrong machine label. Lowering it voids one."
_MINIMUM_RECALL = "The share of each class that a handoff must leave correctly labelled. 0 is no check."
_EARLIER = (
    "Declares that the labels from before the project was connected were given without a suggestion. They "
    "then score the model, which is paid to answer their tasks, and never certify it."
)
_SOURCE_FILE = "Names the answers that were taken from a file. Empty it to have the model answer again."
_ADDRESS = re.compile(r"(?P<scheme>[^/]*//)(?P<login>(?:[^/]*@)?)(?P<host>[^/?#]*)(?P<rest>.*)")


def _meta(must_be: str, does: str, **bounds: Any) -> Meta:
    """`must_be` completes "<name> must be ...", and `does` tells an admin what changing it will do."""
    return Meta(title=must_be, description=does, **bounds)


def _share(does: str) -> Meta:
    return _meta("a number above 0 and at most 1", does, gt=0, le=1)


def _amount(does: str) -> Meta:
    return _meta("a number from 0 up", does, ge=0, le=1e12)


def _count(does: str, most: int) -> Meta:
    return _meta(f"a whole number from 0 to {most:,}", does, ge=0, le=most)


def _text(does: str, most: int) -> Meta:
    return _meta(f"text of at most {most:,} characters", does, max_length=most)


def _level(does: str) -> Meta:
    return _meta("a number from 0.5 to 0.999", does, ge=0.5, le=0.999)


def _url(does: str) -> Meta:
    return _meta("an http:// or https:// address, or empty", does, pattern=r"^(https?://[!-~]{1,2000})?\Z")


_NEW_VERSION = "Starts a new model version, which is scored on the unassisted labels and voids a certificate."
_RECOUNTS = "Recounts every label, and voids a certificate."


class Settings(Struct, frozen=True):
    display: Annotated[
        Display,
        _meta("blind_sample, after_label or before_label", "What annotators see of the model, and when."),
    ] = "blind_sample"
    blind_rate: Annotated[
        float, _share("The share of tasks that are blind. Raising it pins more; lowering it unpins none.")
    ] = 0.2
    minimum_blind_sample: Annotated[int, _count("The least number of blind tasks.", 1_000_000)] = 20
    second_label_rate: Annotated[float, _meta("a number from 0 to 1", _SECOND_LABELS, ge=0, le=1)] = 0.0
    earlier_labels: Annotated[Literal["ignored", "unassisted"], _meta("ignored or unassisted", _EARLIER)] = (
        "ignored"
    )

    instructions: Annotated[str, _text(f"Added to the prompt. {_NEW_VERSION}", 50_000)] = ""
    examples: Annotated[str, _text(f"Worked examples, which no rationale sees. {_NEW_VERSION}", 50_000)] = ""
    model: Annotated[str, _text(f"The model, in place of OPENAI_MODEL. {_NEW_VERSION}", 200)] = ""
    source_url: Annotated[str, _url(f"Another ML backend to answer in place of the LLM. {_NEW_VERSION}")] = ""
    source_file: Annotated[str, _text(_SOURCE_FILE, 300)] = ""
    prepare_ahead: Annotated[
        int, _count("How many upcoming tasks are answered, and paid for, ahead.", 1000)
    ] = 50
    input_price: Annotated[float, _amount("What a million prompt tokens cost, in your currency.")] = 0.0
    output_price: Annotated[float, _amount("What a million reply tokens cost.")] = 0.0
    budget: Annotated[float, _amount("The model is not asked once this much is spent. 0 is no limit.")] = 0.0

    compared_controls: Annotated[
        str, _text(f"The controls that count for agreement, with commas; empty is all. {_RECOUNTS}", 2000)
    ] = ""
    rating_tolerance: Annotated[float, _amount(f"How many stars apart ratings may be. {_RECOUNTS}")] = 0.0
    number_tolerance: Annotated[float, _amount(f"How far apart numbers may be. {_RECOUNTS}")] = 0.0
    set_overlap: Annotated[float, _share(f"The share of choices that two sets must share. {_RECOUNTS}")] = 1.0
    span_overlap: Annotated[float, _share(f"How much of each other two spans must cover. {_RECOUNTS}")] = 1.0
    box_overlap: Annotated[float, _share(f"How much of each other two boxes must cover. {_RECOUNTS}")] = 0.5

    end_human_annotation_agreement: Annotated[
        float,
        _level("The agreement to certify. An open round keeps its own, and raising it voids that round."),
    ] = 0.9
    confidence: Annotated[float, _level("How sure a certificate is. Raising it voids an open round.")] = 0.95
    max_error: Annotated[float, _meta("a number above 0 and at most 0.5", _MAX_ERROR, gt=0, le=0.5)] = 0.05
    minimum_recall: Annotated[float, _meta("a number from 0 to 0.99", _MINIMUM_RECALL, ge=0, le=0.99)] = 0.8
    protect: Annotated[
        str, _text("The classes, with commas, whose recall is certified and not only estimated.", 2000)
    ] = ""
    audit_rate: Annotated[
        float, _share("The share of covered tasks, at least 20, held back from a handoff for blind labels.")
    ] = 0.02
    verify_visibility: Annotated[
        Literal["shown", "blind"],
        _meta("shown or blind", "Whether tasks left to people after a handoff come with a suggestion."),
    ] = "shown"
    auto_handoff: Annotated[
        bool, _meta("on or off", "Opens a round and hands over without asking, which pays for every task.")
    ] = False

    notify_url: Annotated[str, _url("Where digests and alerts are posted.")] = ""
    notify_format: Annotated[Literal["json", "slack"], _meta("json or slack", "The form of those posts.")] = (
        "json"
    )
    digest_every: Annotated[
        int, _count("A digest is posted after this many labels. 0 is never.", 10_000_000)
    ] = 500
    gap_alert: Annotated[float, _share("An alert is posted once the gap is clearly above this.")] = 0.05

    @property
    def rule(self) -> Rule:
        tolerances = (self.rating_tolerance, self.number_tolerance)
        return Rule(
            _listed(self.compared_controls),
            *tolerances,
            self.set_overlap,
            self.span_overlap,
            self.box_overlap,
        )

    @property
    def protected(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_listed(self.protect)))

    def with_rule(self, rule: Rule) -> Settings:
        limits = msgspec.structs.asdict(rule)
        return msgspec.structs.replace(self, compared_controls=",".join(limits.pop("compared")), **limits)

    def changed(self, values: Mapping[str, object]) -> Settings:
        """These settings with `values` applied: all of them, or none and an error."""
        read = {name: _read(name, value) for name, value in values.items()}
        read |= {name: _unmasked(name, read[name], getattr(self, name)) for name in SECRET if name in read}
        if any(read.get(name) for name in ("model", "source_url")):
            # Whoever names a source expects it to answer.
            read.setdefault("source_file", "")
        new = msgspec.structs.replace(self, **read)
        if new.budget and not (new.input_price or new.output_price):
            raise UserError("A budget needs prices; set input_price and output_price, per million tokens.")
        if new.protected and not new.minimum_recall:
            raise UserError("protect needs a minimum_recall above 0, which is the recall that it certifies.")
        return new

    def cost(self, input_tokens: float, output_tokens: float) -> float | None:
        if not (self.input_price or self.output_price):
            return None
        return (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6

    def shown(self) -> dict[str, Any]:
        """All of them, with each secret address cut down to its host."""
        values = msgspec.structs.asdict(self)
        return values | {name: _ADDRESS.sub(rf"\g<scheme>\g<host>{_MASK}", values[name]) for name in SECRET}

    def extra_params(self) -> Copy:
        return {name: getattr(self, name) for name in EXTRA_PARAMS}


_NAMES = Settings.__struct_fields__
_STARTS = {
    "Display": "display",
    "Model": "instructions",
    "Agreement": "compared_controls",
    "Handoff": "end_human_annotation_agreement",
    "Notifications": "notify_url",
}
_BOUNDS = pairwise([*map(_NAMES.index, _STARTS.values()), len(_NAMES)])
GROUPS = {group: _NAMES[start:end] for group, (start, end) in zip(_STARTS, _BOUNDS, strict=True)}

_TYPES = {field.name: field.type for field in msgspec.structs.fields(Settings)}


def _listed(names: str) -> tuple[str, ...]:
    return tuple(filter(None, (name.strip() for name in names.split(","))))


def check(values: Mapping[str, object]) -> None:
    """Each value by itself, before there is a study to apply it to."""
    for name, value in values.items():
        _read(name, value)


def choices_of(name: str) -> tuple[str, ...]:
    kind = _TYPES[name].__origin__
    return ("off", "on") if kind is bool else get_args(kind)


def as_typed(value: object) -> str:
    """As a person would type it, so that it reads back the same."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def describe(name: str) -> str:
    return str(_TYPES[name].__metadata__[0].description)


def _read(name: str, value: object) -> Any:
    if name not in _TYPES:
        close = get_close_matches(name.lower(), _TYPES, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(_TYPES)}."
        raise UserError(f"There is no setting {name[:60]!r}; {hint}")
    if isinstance(value, str) and isinstance(getattr(Settings(), name), bool):
        value = {"on": True, "yes": True, "off": False, "no": False}.get(value.lower(), value)
    try:
        return msgspec.convert(value, _TYPES[name], strict=False)
    except msgspec.ValidationError:
        expected = _TYPES[name].__metadata__[0].title
        given = "" if name in SECRET else f", not {repr(value)[:60]}"
        raise UserError(f"{name} must be {expected}{given}.") from None


def _unmasked(name: str, typed: str, saved: str) -> object:
    """An address that still ends as `shown` cut it keeps the login, path and query that were hidden."""
    new, old = _ADDRESS.match(typed), _ADDRESS.match(saved)
    if new is None or _MASK not in new["rest"]:
        return typed
    if old is None or new["rest"] != _MASK or _MASK in old["rest"]:
        raise UserError(f"{name} holds {_MASK}, which only stands for a hidden part; give the whole address.")
    return _read(name, new["scheme"] + (new["login"] or old["login"]) + new["host"] + old["rest"])


def read_extra_params(raw: object) -> Copy:
    """The settings in Label Studio's "extra params": text from its form, an object from its API."""
    if isinstance(raw, str):
        try:
            raw = msgspec.json.decode(raw.strip() or "{}")
        except msgspec.DecodeError, RecursionError:
            raise UserError('Extra params must be JSON, such as {"display": "after_label"}.') from None
    if raw is None:
        return {}
    if not isinstance(raw, dict):
        raise UserError('Extra params must be a JSON object, such as {"display": "after_label"}.')
    for name in raw:
        if name in _TYPES and name not in EXTRA_PARAMS:
            raise UserError(f"{name} cannot be set in extra params; use `blind-policy set`.")
    copy = {name: _read(name, value) for name, value in raw.items() if name != REVISION}
    revision = raw.get(REVISION)
    if copy and isinstance(revision, str) and re.fullmatch("[0-9a-f]{8}", revision):
        copy[REVISION] = revision
    return copy
