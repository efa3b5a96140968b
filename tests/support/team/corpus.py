"""Texts that have a true class, and a stand-in model that finds it three times in four."""

import json
import random
import re
from collections import Counter

from tests.support.model_server import completion, text_of

CLASSES = {"Positive": 10, "Negative": 8, "Neutral": 2}
_RATIONALE = re.compile(r"edition(\d+) reads (review\d+)")


def instructions(edition):
    return f"Follow edition{edition} of the guide."


def edition_of(prompt):
    return int(re.search(r"edition(\d+)", prompt)[1])


def answer_in(prediction):
    """A prediction has no rationale, so its score says which edition of the prompt it answers."""
    return prediction["result"][0]["value"]["choices"][0], round(prediction["score"] * 100) - 50


def rationales_in(content):
    """The (text, edition) of each answer in a note, a file or a reply, whatever its format."""
    return {(text, int(edition)) for edition, text in _RATIONALE.findall(content)}


def another(rng, choice):
    return rng.choice([other for other in CLASSES if other != choice])


class Corpus:
    def __init__(self, seed):
        self.seed, self.size, self.paid = seed, 0, Counter()

    def fresh(self, count):
        self.size += count
        return [f"review{number:03}" for number in range(self.size - count, self.size)]

    @staticmethod
    def data(text, source="shop"):
        """`source` is never shown. `title` sometimes is, and follows the text, so twins stay twins."""
        return {"text": text, "title": f"About {text}", "source": source}

    def truth(self, text):
        return random.Random(f"{self.seed} {text}").choices([*CLASSES], [*CLASSES.values()])[0]

    def answer(self, text, edition):
        rng, truth = random.Random(f"{self.seed} {text} {edition}"), self.truth(text)
        return truth if rng.random() < 0.75 else another(rng, truth)

    def reply(self, request):
        if "response_format" not in request:
            # A search asks for new instructions, and gets none.
            return completion("")
        asked = json.dumps(request["messages"])
        text, edition = re.search(r"review\d+", text_of(request))[0], edition_of(asked)
        self.paid[text, asked] += 1
        return completion(
            {
                "label": self.answer(text, edition),
                "rationale": f"edition{edition} reads {text}",
                "confidence": (50 + edition) / 100,
            }
        )
