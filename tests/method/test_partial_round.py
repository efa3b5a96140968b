"""The partial round on made-up corpora, with simulated annotators."""

import random
from itertools import permutations
from statistics import mean

import pytest
from msgspec.structs import replace

from blind_policy.certification.partial import betting
from blind_policy.certification.partial.forecast import Tier, forecast, lowest_agreement
from blind_policy.certification.rounds import new_round
from blind_policy.errors import UserError
from blind_policy.settings import Settings
from blind_policy.study import Draw
from blind_policy.words import hash_words
from tests.method.world import World
from tests.support.partial_rounds import RARE, TRAPS, Row, corpus, label, run


def drawn(keys, pool, bet):
    return replace(new_round(World().study, 0, partial=True), draws=(Draw("", pool, (bet,), tuple(keys)),))


@pytest.mark.parametrize("bet", [0.2, 0.9])
def test_e_value_has_a_mean_of_at_most_one_wherever_the_claim_is_false(bet):
    """Over every order of a pool of seven with three errors, of which one is allowed."""
    values = []
    for keys in permutations("ABCdefg", 4):
        errors = {key: key.isupper() for key in keys}
        if 3 - sum(errors.values()) > 1:
            test = betting.Test(0, 1, errors, {2: sum(errors.values())})
            values.append(betting.exp(betting.wealth(drawn(keys, 7, bet), test).last))
        else:
            values.append(0)
    assert 0.2 < mean(values) <= 1


def test_each_factor_is_the_bet_on_the_share_that_a_false_claim_needs():
    round_ = drawn("abc", 100, 0.5)
    wealth = betting.wealth(round_, betting.Test(0, 9, {"a": False, "b": True}, {0: 2, 1: 50, 2: 1}))
    # Ten errors and the three found since; the open draw counts as an error.
    factors = (1 + 0.5 * 13 / 100) * (1 + 0.5 * (13 / 99 - 1)) * (1 + 0.5 * (12 / 98 - 1))
    assert (wealth.best, wealth.n, betting.exp(wealth.last)) == pytest.approx((1.065, 1, factors))


def test_more_labels_never_lower_the_evidence():
    rng = random.Random(0)
    keys = [*map(str, range(60))]
    round_, truth = drawn(keys, 500, 0.6), {key: rng.random() < 0.05 for key in keys}
    known, found, best = {}, {0: 0, 2: 0}, 1
    for key in rng.sample(keys, 60):
        known[key] = truth[key]
        found[2], found[0] = found[2] + truth[key], found[0] + (rng.random() < 0.1)
        assert best <= (best := betting.wealth(round_, betting.Test(0, 60, known, found)).best)
    assert best > 3


@pytest.mark.parametrize("trap", TRAPS)
def test_false_certificates_are_rare(trap):
    rng = random.Random(trap)
    runs = [TRAPS[trap](rng, 500) for _ in range(20)]
    assert sum(one.false for one in runs) <= 2 and any(one.handed for one in runs)


def test_model_that_is_right_three_times_in_four_takes_a_large_part():
    runs = [run(corpus(seed, 2000), random.Random(seed), minimum_recall=0) for seed in range(4)]
    assert mean(one.handed for one in runs) > 800 and not any(one.false for one in runs)


def test_half_of_a_corpus_that_is_easy_is_certified_and_stays_so():
    rows = [Row("", "Positive" if n % 2 else "Negative", "Positive", 0.6 + n % 2 / 3) for n in range(1000)]
    assert run(rows, random.Random(0), minimum_recall=0).handed > 400


def test_source_without_a_confidence_is_ranked_on_its_label_and_the_words():
    rows = [
        row._replace(text=f"{row.text} {'plain' if row.confidence > 0.9 else 'odd'}")
        for row in corpus(1, 1500)
    ]
    rows = [row._replace(confidence=None) for row in rows]
    assert run(rows, random.Random(1), minimum_recall=0).handed > 300
    assert run([row._replace(text="") for row in rows], random.Random(1), minimum_recall=0).handed < 200


@pytest.mark.parametrize(("settings", "low", "high"), [({"minimum_recall": 0}, 0, 0.7), ({}, 0.75, 1)])
def test_rare_class_that_the_model_misses_is_sent_to_people_by_default(settings, low, high):
    corpora = (corpus(seed, 2400, 0.99, rare=0.05) for seed in range(3))
    runs = [run(rows, random.Random(0), **settings) for rows in corpora]
    assert low <= mean(one.recall[RARE] for one in runs) <= high and mean(one.handed for one in runs) > 1200


def test_rare_class_that_no_word_gives_away_keeps_most_of_its_recall():
    runs = [run(corpus(seed, 2400, 0.99, 0.05, signal=0), random.Random(seed)) for seed in range(100, 106)]
    assert mean(one.recall[RARE] for one in runs) >= 0.7


def test_protected_class_keeps_its_recall():
    one = run(corpus(5, 1500, 0.96, rare=0.05), random.Random(0), protect=RARE, minimum_recall=0.9)
    assert one.recall[RARE] >= 0.9 and one.handed > 300


def test_round_ends_although_people_label_other_tasks_than_it_asks_for():
    def people(truths, sheet, rows):
        sheet.spent[rows] = True
        label(truths, sheet, [row for row in range(300) if not (sheet.band[row] or sheet.spent[row])][:5])

    assert run(corpus(0, 300), random.Random(0), people).handed <= 15


def test_handed_part_agrees_as_often_as_the_threshold_asks():
    rows, settings = corpus(2, 2000), {"minimum_recall": 0, "max_error": 0.1}
    strict = run(rows, random.Random(0), **settings, end_human_annotation_agreement=0.95)
    usual = run(rows, random.Random(0), **settings)
    assert strict.errors / strict.handed < 0.07 < usual.errors / usual.handed
    assert [lowest_agreement(*pair) for pair in ((0.9, 0.05), (0.9, 0.1), (0.85, 0.1))] == [0.9, 0.8, 0.85]


def test_forecast_clears_the_risky_tasks_and_draws_from_the_rest():
    plan = forecast([Tier(50, 45, 45)] * 10 + [Tier(50, 0.5, 0.5)] * 10, allowed=50, need=3.2)
    assert plan.clear == 500 and 30 < plan.draws < 70


def test_words_are_found_in_any_script_and_case():
    assert hash_words("Très BON") == hash_words("très bon") != hash_words("bon très")
    assert len(hash_words("很好吃")) == 10 and len(hash_words(" ".join(map(str, range(9999))))) <= 512


@pytest.mark.parametrize(
    ("change", "state"),
    [
        ({"max_error": 0.02}, "stale"),
        ({"minimum_recall": 0.9}, "stale"),
        ({"protect": "Neutral"}, "stale"),
        ({"max_error": 0.2, "minimum_recall": 0}, "collecting"),
    ],
)
def test_only_a_higher_bar_voids_a_partial_round(change, state):
    world = World()
    world.study = world.study.with_round(replace(new_round(world.study, 0, True), state="collecting"))
    world.set(**change)
    assert [(r.state, r.max_error) for r in world.study.rounds] == [(state, 0.05)]


def test_protect_needs_a_recall_to_certify():
    with pytest.raises(UserError, match="needs a minimum_recall"):
        Settings().changed({"protect": "a", "minimum_recall": 0})
