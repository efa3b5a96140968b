"""Simulated annotators who work through a round's queue in the stand-in Label Studio."""

from backend.answering.answers import worth_asking
from backend.handoff import rounds as certification


def label_a_wave(studio, services, uid, label):
    """Calls `label` for each task of the wave that is due, and says whether the round is certified.

    Unlike people, these label a wave in an instant. If they took the next one before the model had caught
    up, they could use up the whole round and leave nothing to certify.
    """
    services.reconcile(uid)
    version = services.store.studies.get(uid).version
    drawn = (task for task in services.store.tasks.scan(uid) if task.reserved and task.labels)
    if any(worth_asking(task, version) for task in drawn):
        return False
    certification.step(services.store, services.label_studio, uid)
    status = services.live_report(uid).handoff
    assert status.status in ("collecting", "certified"), status
    for number in status.queue:
        label(studio.tasks[number])
    return status.status == "certified"
