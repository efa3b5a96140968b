import pytest

from blind_policy.classification import classify
from blind_policy.rescoring import unassisted
from tests.method.world import World


@pytest.mark.parametrize("earlier_labels", ["ignored", "unassisted"])
@pytest.mark.parametrize(
    "origins", [["manual"], ["prediction"], ["manual", "prediction"], ["prediction", "manual"]]
)
@pytest.mark.parametrize("before_study", [False, True])
def test_passing_over_prefilled_labels_loses_no_unassisted_one(earlier_labels, origins, before_study):
    world = World(earlier_labels=earlier_labels)
    task = world.task(blind=True, overlap=2)
    for person, origin in enumerate(origins, 1):
        world.label(task, "Positive", person=person, origin=origin)
    for label in task.labels:
        label.before_study = before_study
    expected = [outcome for outcome in classify(world.study, task) if outcome.unassisted]
    assert [outcome for _, outcome in unassisted(world.study, task)] == expected
    assert bool(expected) == (origins[0] == "manual" and (earlier_labels == "unassisted" or not before_study))
