"""Edits to the export of a study whose handoff stands, each with what `certificate FILE` says about it."""

import msgspec

from blind_policy.ledger import Task

_FIELDS = Task.__struct_fields__


def header(tasks):
    return tasks[0]["blind_policy"]["header"]


def last_round(tasks):
    return header(tasks)["study"]["rounds"][-1]


def record_of(task):
    return msgspec.convert(task["blind_policy"]["record"], Task, str_keys=True)


def first_with(tasks, **stated):
    return next(
        task
        for task in tasks[1:]
        if any(stated.items() <= label.items() for label in task["blind_policy"]["labels"])
    )


def _change_label(places, **stated):
    """To a value that nobody gave, in each of the `places` that hold the label."""

    def edit(tasks):
        task = first_with(tasks, **stated)
        (label,), (kept,) = task["blind_policy"]["labels"], _field(task, "labels")
        values = {
            "annotations": [task["annotations"][0]["result"][0]["value"]],
            "labels": [label["first"][0]["value"], label["final"][0]["value"]],
            "record": [kept[4][1][0][1]],
        }
        for value in (value for place in places for value in values[place]):
            value["choices"] = ["Edited"]

    return edit


def _field(task, name):
    return task["blind_policy"]["record"][_FIELDS.index(name)]


def _round(**fields):
    return lambda tasks: last_round(tasks).update(fields)


def _label(find, **fields):
    return lambda tasks: first_with(tasks, **find)["blind_policy"]["labels"][0].update(fields)


DRAWN, MACHINE = {"class": "drawn"}, {"machine": True}
REFUSED = {
    "a drawn annotation": (_change_label(["annotations"], **DRAWN), "annotation .* differs from"),
    "a drawn label": (_change_label(["labels"], **DRAWN), "labels of task .* do not follow"),
    "a drawn label's record": (_change_label(["record"], **DRAWN), "annotation .* differs from"),
    "a removed annotation": (
        lambda t: first_with(t, **DRAWN)["annotations"].clear(),
        "annotation .* differs",
    ),
    "a machine annotation": (_change_label(["annotations"], **MACHINE), "annotation .* differs from"),
    "a machine label, everywhere": (
        _change_label(["annotations", "labels", "record"], **MACHINE),
        "machine label of task .* is not the model's answer",
    ),
    "a machine label's mark": (_label(MACHINE, machine=False), "do not follow"),
    "a revoked label": (_label(MACHINE, revoked=True), "do not follow"),
    "an answer": (
        lambda t: first_with(t, **DRAWN)["blind_policy"]["answers"][0].update(result=[]),
        "answers of task .* differ",
    ),
    "a prediction": (
        lambda t: first_with(t, **DRAWN)["predictions"].append({"id": 0, "created_at": t[0]["created_at"]}),
        "prediction that its record lacks",
    ),
    "a task twice": (lambda t: t.append(t[-1]), "twice"),
    "a task's id": (lambda t: t[-1].update(id=0), "record of another task"),
    "a task's round": (lambda t: _field(first_with(t, **DRAWN), "rounds").update({"0": 0}), "does not have"),
    "confidence": (_round(confidence=0.999), "alpha of 0.04, where its confidence and number give 0.0008"),
    "confidence of 1": (_round(confidence=1), "no study can set"),
    "threshold of 1": (_round(threshold=1), "no study can set"),
    "alpha": (_round(alpha=0.5), "alpha of 0.5, where"),
    "alpha of 0": (_round(alpha=0), "alpha of 0, where"),
    "alpha as text": (_round(alpha="0.04"), "got `str` in `alpha`"),
    "the number": (_round(number=2), "calls itself round 2"),
    "the version": (_round(version="better"), "model version that was not in use"),
    "the cuts": (_round(cuts=[]), "cuts that are out of order"),
    "the salt": (_round(salt="s" * 65), "no valid salt"),
    "the state": (_round(state="closed"), "is closed, but has a handoff"),
    "the handoff": (_round(state="closed", handed=None), "was handed over, which round 1 does not allow"),
    "the cut handed over": (lambda t: last_round(t)["handed"].update(cut=-1), "had not certified"),
}
UNSUPPORTED = {
    "confidence and alpha": _round(confidence=0.999, alpha=0.0008),
    "the threshold": _round(threshold=0.99),
    "the salt": _round(salt="another"),
    "a removed task": lambda tasks: tasks.remove(first_with(tasks, **MACHINE)),
}
