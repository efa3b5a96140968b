"""A handoff on real Label Studio, with simulated annotators. The stand-in model says Positive."""

from tests.support import choices, eventually

LOW_BAR = ("end_human_annotation_agreement=0.6", "prepare_ahead=0", "minimum_recall=0")
"""Settings under which 14 labels certify a first round, and 20 a second."""


def submit(study, task, label="Positive", api=None, **fields):
    body = {"result": choices(label), "lead_time": 2.0, **fields}
    return study.call("POST", f"/api/tasks/{task}/annotations/", body, api)["id"]


def label_queue(study, label=lambda task: "Positive", until=lambda status: status["status"] != "collecting"):
    while not until(status := study.report()["handoff"]):
        assert status["queue"]
        for task in status["queue"][:25]:
            submit(study, task, label(task))
    return status


def annotations(study):
    return {number: task["annotations"] for number, task in study.listed().items()}


def by_machine(study):
    """The annotations that were made from a prediction, by task."""
    return {n: x for n, made in annotations(study).items() for x in made if x["parent_prediction"]}


def standing(study):
    """As `report` gives it, without the time that starting a command takes."""
    study.stack.services.bring_up_to_date(study.uid)
    return study.stack.services.live_report(study.uid).handoff


def certify(study, api=None, labels=14, **fields):
    study.stack.cli("certify", study.id, "--whole")
    for task in standing(study).queue[:labels]:
        submit(study, task, api=api, **fields)
    eventually(lambda: standing(study).status == "certified", 60)


def revoke(study):
    for task in standing(study).queue[:10]:
        submit(study, task, "Negative")
    assert standing(study).status == "revoked"
