"""Simulated annotators who work through a round's Blind queue in the stand-in Label Studio."""

from backend.answering.answers import retry_in
from backend.handoff import rounds as certification
from backend.reporting.live import live_report
from backend.sync.reconcile import reconcile


def label_a_wave(studio, services, uid, label):
    """Calls `label` for each task of the wave that is due, and says whether the round is certified.

    Unlike people, these label a wave in an instant. If they took the next one before the model had caught
    up, they could use up the whole round and leave nothing to certify.
    """
    reconcile(services, uid)
    version = services.store.studies.get(uid).version
    drawn = (task for task in services.store.tasks.scan(uid) if task.reserved and task.labels)
    if any(retry_in(task, version) is not None for task in drawn):
        return False
    certification.step(services, uid)
    status = live_report(services, uid).handoff
    assert status.status in ("collecting", "certified"), status
    for number in status.queue:
        label(studio.tasks[number])
    return status.status == "certified"
