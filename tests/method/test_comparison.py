"""The figures of `compare`, and the search of `improve` with stand-in models."""

import random
import re
from collections import Counter
from zlib import crc32

import pytest
from msgspec.structs import replace

from backend.answering.choosing.search import Lesson, Searcher
from blind_policy.certification.routes import Prospect
from blind_policy.comparing.cases import Case, Given, cases_of, split
from blind_policy.comparing.comparison import Entry, compare
from blind_policy.comparing.confusions import sort_out
from blind_policy.comparing.prompts import quotes_whole, without_quotes
from blind_policy.estimates import paired_difference
from blind_policy.ledger import Answer, Label, Revision, Task
from tests.method.world import World, result

NOTHING_LEFT = Prospect((), 0, {}, 0, 0)


def said(choice):
    return Answer(result(choice, origin=""), "", None)


def entry(world, name, answers):
    return Entry(name, replace(world.study.versions[world.study.version], prompt=name), answers)


def case(number, *choices):
    labels = [Given(number, n, "blind", result(choice), False) for n, choice in enumerate(choices)]
    return Case(Task(number, 1, 1, labels=[Label(1, 1, 1, "person", Revision(1, ()))]), labels)


@pytest.mark.parametrize(
    ("clusters", "most_labels", "first", "second"),
    [(100, 1, 0.75, 0.75), (100, 1, 0.75, 0.85), (40, 1, 0.7, 0.9), (500, 1, 0.9, 0.92), (80, 6, 0.75, 0.85)],
)
def test_interval_of_the_difference_covers_the_truth(clusters, most_labels, first, second):
    """A cluster is a text with its twins. People give its true class nine times in ten."""
    rng, covered, runs = random.Random(1), 0, 2000
    for _ in range(runs):
        found = Counter()
        for _ in range(clusters):
            hard = rng.random()
            a, b = ((hard if rng.random() < 0.6 else rng.random()) < accuracy for accuracy in (first, second))
            people = [rng.random() < 0.9 for _ in range(rng.randint(1, most_labels))]
            found[len(people), sum((b == right) - (a == right) for right in people)] += 1
        interval = paired_difference(found)
        covered += interval.low <= 0.8 * (second - first) <= interval.high
    assert 0.93 <= covered / runs <= 0.97


def test_counts_are_exact_and_twins_do_not_narrow_the_interval():
    def compared(copies):
        world = World()
        for n in range(60):
            for _ in range(copies):
                (task := world.task(blind=True)).content = f"text {n}"
                world.label(task, "Positive")
        cases = cases_of(world.study, world.tasks, [])
        versions = {"a": 40, "b": 52, "c": 30}
        entries = [
            entry(
                world, name, {f"text {n}/": said("Positive" if n < right else "Negative") for n in range(60)}
            )
            for name, right in versions.items()
        ]
        return compare(world.study, cases, entries, NOTHING_LEFT)

    once, thrice = compared(1), compared(3)
    assert (once.n, [own.agree for own in once.candidates], once.winner) == (60, [40, 52, 30], "b")
    assert (thrice.n, thrice.tasks, thrice.candidates[1].agree) == (180, 180, 156)
    assert once.candidates[1].difference.value == 0.2
    assert thrice.candidates[1].difference.low == pytest.approx(once.candidates[1].difference.low)


def test_all_are_scored_on_the_same_tasks_and_one_that_hardly_answers_is_left_out():
    world, cases = World(), [case(n, "Positive") for n in range(40)]
    answered = {"all": 40, "most": 30, "few": 5}
    entries = [
        entry(world, name, {one.task.question: said("Positive") for one in cases[:count]})
        for name, count in answered.items()
    ]
    found = compare(world.study, cases, entries, NOTHING_LEFT)
    assert (found.n, [own.agreement for own in found.candidates], len(found.warnings)) == (
        30,
        [1, 1, None],
        2,
    )


def test_shown_labels_score_nothing_and_no_class_is_counted_on_a_task_that_lacks_labels():
    world = World()
    world.open(shown := world.task())
    for task in (shown, world.task(blind=True), world.task(blind=True, overlap=2)):
        world.label(task, "Negative")
    cases = cases_of(world.study, world.tasks, [])
    found = compare(
        world.study, cases, [entry(world, "a", {c.task.key: said("Positive") for c in cases})], NOTHING_LEFT
    )
    assert (found.n, found.candidates[0].classes["Negative"].n) == (2, 1)
    assert {sides: len(own) for sides, own in sort_out(world.study, cases).confused.items()} == {
        ("Negative", "Positive"): 1
    }


def test_tasks_on_which_people_disagree_are_listed_apart():
    world = World()
    task = world.task(blind=True, overlap=2)
    world.label(task, "Negative")
    world.label(task, "Neutral", person=2)
    found = sort_out(world.study, cases_of(world.study, world.tasks, []))
    assert (found.confused, len(found.contested)) == ({}, 1)


def test_instructions_lose_the_sentences_that_quote_a_task():
    texts = ["The soup was cold and the waiter was rude to us", "meh", "not for me"]
    written = 'Irony is Negative. "The soup was cold and the waiter" is Neutral. So is not for me.'
    written += "\nRead meh as Neutral."
    assert without_quotes(written, texts, "") == "Irony is Negative.\nRead meh as Neutral."
    assert quotes_whole(f"Like  {texts[0]}: Neutral", texts[0]) and not quotes_whole(written, "meh")


def searched(seed, model, reflect, size=160):
    """`model` is given a prompt and a text. People say Neutral where a text has "meh"."""
    rng, world = random.Random(seed), World(salt=str(seed))
    texts = [f"{'meh' if rng.random() < 0.3 else 'good'} film{n}" for n in range(size)]
    cases = [case(n, "Neutral" if "meh" in text else "Positive") for n, text in enumerate(texts)]
    tuning, held_out = split(world.study, cases)
    seen = set()

    def answer(prompt, asked, _):
        seen.update(one.task.id for one in asked)
        return {one.task.question: said(model(str(prompt), texts[one.task.id])) for one in asked}

    found = Searcher(world.study, [Lesson(one, texts[one.task.id]) for one in tuning], answer, reflect).run(
        800
    )
    assert found.calls <= 800 and seen <= {one.task.id for one in tuning}
    first = {"instructions": "", "examples": ""}
    entries = [entry(world, name, answer(p, held_out, 0)) for name, p in (("a", first), ("b", found.prompt))]
    return compare(world.study, held_out, entries, NOTHING_LEFT)


def rule_from(request):
    wrong = re.findall(r"Task: (\w+) .*\nPeople: (\w+)\nThe model: \w+ \(wrong\)", request)
    return "```\n{} means {}.\n```".format(*Counter(wrong).most_common(1)[0][0])


@pytest.mark.parametrize("lesson", ["meh means Neutral", "Label: Neutral"], ids=["a rule", "an example"])
def test_search_mends_errors_that_can_be_mended(lesson):
    def model(prompt, text):
        return "Neutral" if "meh" in text and lesson in prompt else "Positive"

    found = searched(0, model, rule_from)
    assert (found.winner, found.candidates[1].agreement) == ("b", 1)


def test_search_claims_a_gain_in_pure_noise_in_at_most_one_run_of_twenty():
    def claims(seed):
        def model(prompt, text):
            right = random.Random(f"{seed}{prompt}{text}").random() < 0.75
            return "Negative" if not right else "Neutral" if "meh" in text else "Positive"

        return searched(seed, model, lambda request: f"Rule {crc32(request.encode())}.", 120).winner

    assert sum(map(bool, map(claims, range(100)))) <= 5
