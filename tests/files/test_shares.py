import pytest

from backend.formats import render
from tests.files.made import label, prediction, task


@pytest.mark.parametrize("kind", ["text", "markdown", "html"])
def test_shares_of_a_sorted_corpus_say_that_they_describe_the_labelled_tasks_alone(report, kind):
    corpus = ["Negative"] * 53 + ["Neutral"] * 67 + ["Negative"] * 91 + ["Positive"] * 589
    found = report(
        [
            task([label(given, 1 if n % 5 == 0 else 3)] if n < 120 else [], [prediction(given, 2)])
            for n, given in enumerate(corpus)
        ]
    )
    negative = next(share for share in found.shares if share.label == "Negative")
    assert (found.tasks, negative.tasks) == (800, 120)
    assert negative.corrected.low > corpus.count("Negative") / 800
    said = " ".join(render(found, kind).split())
    assert "describe the 120 labelled tasks alone, not the corpus" in said
