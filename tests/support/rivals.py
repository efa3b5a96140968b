"""Stand-in models of known accuracy, on texts whose true class is in their number."""

import re
from collections import Counter

from tests.support.model_server import completion, text_of

CLASSES = ("Positive", "Negative", "Neutral")
WRONG_IN_TWENTY = {"stand-in": 5, "better": 1, "worse": 10}


def texts(count):
    """The usual model's errors are on the texts that have "meh", unless its prompt says what that means."""
    return [f"{'meh' if n % 20 < 5 else 'fine'} review {n}" for n in range(count)]


def truth(text):
    return "Neutral" if "meh" in text else CLASSES[int(text.split()[-1]) % 2]


def reply(request):
    system, text = request["messages"][0]["content"], text_of(request)
    if request["model"] not in WRONG_IN_TWENTY:
        return 404, {"error": {"message": "No such model."}}
    if "response_format" not in request:
        wrong = Counter(re.findall(r"Task: (\w+) .*\nPeople: (\w+)\nThe model: \w+ \(wrong\)", text))
        return completion("```\n{} means {}.\n```".format(*wrong.most_common(1)[0][0]))
    wrong = int(text.split()[-1]) % 20 < WRONG_IN_TWENTY[request["model"]] and "meh means" not in system
    label = CLASSES[(CLASSES.index(truth(text)) + wrong) % 3]
    # As a model might, it repeats all that it was told.
    return completion({"label": label, "rationale": f"WHY {text} {system[-300:]}", "confidence": 0.7})
