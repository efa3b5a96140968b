"""Confidence from logprobs. The captures are replies of real Ollama 0.24 and llama.cpp b9222."""

import json
from math import log

import msgspec
import pytest

from backend.suggesters import logprobs
from backend.suggesters.tokens import Token
from tests.support import capture
from tests.support.model_server import token

ENGLISH = {"enum": ["Positive", "Negative", "Neutral"]}
SEVERAL = {"type": "array", "items": ENGLISH, "uniqueItems": True}
KEY = token('{"label":')


def measure(schema, *tokens, content=""):
    """The confidence, or why there is none."""
    reasons, read = [], msgspec.convert(tokens, list[Token])
    found = logprobs.confidence(read, {"label": schema}, content, reasons.append)
    assert len(reasons) == (found is None)
    return reasons[0] if reasons else found


def captured(name, schema):
    reply = capture("logprobs.json")[name]
    return measure(schema, *reply["tokens"], content=reply["content"])


@pytest.mark.parametrize("server", ["ollama", "llama.cpp"])
def test_real_replies_give_the_share_among_the_labels_or_a_reason(server):
    single, several = captured(f"{server} single", ENGLISH), captured(f"{server} multiple", SEVERAL)
    assert single == pytest.approx(0.72, abs=0.02) and several == pytest.approx(single, abs=0.05)
    assert captured(f"{server} Chinese", {"enum": ["积极", "消极"]}) == logprobs.SPLIT
    assert captured(f"{server} emoji", {"enum": ["👍", "👎"]}) == pytest.approx(0.97, abs=0.01)


def test_split_characters_are_measured_where_the_server_gives_their_bytes():
    def part(spelling, chance):
        return {"token": repr(spelling), "bytes": [*spelling], "logprob": log(chance)}

    first = part(b"\xe7\xa7", 0.33) | {"top_logprobs": [part(b"\xe7\xa7", 0.33), part(b"\xe6", 0.22)]}
    rest = part(b'\xaf\xe6\x9e\x81"}', 0.5)
    assert measure({"enum": ["积极", "消极"]}, KEY, token('"'), first, rest) == pytest.approx(0.6)


def test_escaped_labels_are_measured():
    chosen = token("\\u79ef", 0.6, **{"\\u6d88": 0.2})
    assert measure({"enum": ["积", "消"]}, KEY, token('"'), chosen, token('"}')) == pytest.approx(0.75)


def test_unlikely_label_without_a_listed_rival_is_not_certain():
    chosen = token("Positive", 0.004, **{f"word{n}": 0.08 for n in range(10)})
    assert measure(ENGLISH, KEY, token('"'), chosen, token('"}')) == logprobs.UNLISTED
    chosen = token("Positive", 0.9, Good=0.09, Fine=0.001)
    assert measure(ENGLISH, KEY, token('"'), chosen, token('"}')) == pytest.approx(0.9 / 0.902)


def test_probabilities_from_after_a_temperature_of_zero_are_no_confidence():
    chosen = {"token": "Positive", "logprob": 0, "top_logprobs": [{"token": "Negative", "logprob": -9999}]}
    assert measure(ENGLISH, KEY, token('"'), chosen, token('"}')) == logprobs.SAMPLED


def test_syntax_that_the_schema_forces_costs_nothing_in_a_multiple_choice():
    chosen = token("Positive", 0.98, Negative=0.02)
    opening = token(' ["', 0.01, **{' "': 0.98999, " []": 0.00001})
    closing = token('"]}', 0.999, **{'","': 0.001})
    assert measure(SEVERAL, KEY, opening, chosen, closing) == pytest.approx(0.98, abs=0.005)


def test_order_of_a_set_is_no_doubt_but_one_more_label_is():
    tokens = [token('["', 0.99, **{"[]": 0.01}), token("Positive", 0.5, Neutral=0.5)]
    tokens += [token('","', 0.8, **{'"]': 0.2}), token("Neutral", 0.9, Negative=0.1)]
    tokens += [token('"]}', 0.5, **{'","': 0.5})]
    assert measure(SEVERAL, KEY, *tokens) == pytest.approx(0.99 * 0.8 * 0.9 * 0.5)


def test_ratings_empty_answers_and_labels_that_begin_alike():
    rating = {"enum": [*range(1, 11)]}
    assert measure(rating, KEY, token("1", 0.8, **{"2": 0.2}), token("}", 0.5, **{"0": 0.5})) == 0.4
    optional = {"anyOf": [{"enum": ["Spam"]}, {"type": "null"}]}
    assert measure(optional, KEY, token(" null", 0.6, **{' "': 0.2}), token("}")) == 0.75
    alike = [token('"Good', 0.5, Hm=0.5), token('"', 0.3, **{" enough": 0.6}), token("}")]
    assert measure({"enum": ["Good", "Good enough"]}, KEY, *alike) == pytest.approx(1 / 3)


def test_thoughts_and_nested_keys_are_not_taken_for_the_answer():
    thought = [token('<think>{"label":"'), token("Positive", 0.1, Negative=0.9), token('"}</think>')]
    answer = [KEY, token('"'), token("Positive", 0.7, Negative=0.3), token('"}')]
    assert measure(ENGLISH, *thought, *answer, content='{"label":"Positive"}') == 0.7
    spans = [
        token(' [{"', 0.3, **{" []": 0.1, ' "': 0.6}),
        token('label":"'),
        token("City", 0.5),
        token('"}]}'),
    ]
    assert measure({"type": "array"}, KEY, *spans) == pytest.approx(0.75 * 0.5)


def test_tokens_that_spell_something_else_give_none():
    content = json.dumps({"label": "Negative"})
    assert (
        measure(ENGLISH, token('{"label": "'), token("Positive", 0.9), content=content) == logprobs.UNSPELLED
    )
    assert measure(ENGLISH, token("nothing"), content=content) == logprobs.UNSPELLED
