"""The status that every surface words, and sentences that must stay true."""

import pytest

from backend.formats import render
from backend.formats.terms import on_screen, setting
from blind_policy.alerts import Told, news
from blind_policy.certification.advice import next_round
from blind_policy.certification.routes import prospect_of
from blind_policy.certification.status import Handoff, refusals
from blind_policy.report.guidance import guide
from blind_policy.report.questions import can_the_model_be_trusted, changes_of_meaning
from blind_policy.settings import Settings
from tests.method.world import World


def labelled(world, blind, agree, disagree, **task):
    for given in ["Positive"] * agree + ["Negative"] * disagree:
        world.open(one := world.task(blind, **task))
        world.label(one, given)
    return world


def guided(world, unlabelled=0, broken=()):
    for _ in range(unlabelled):
        world.task()
    report = world.report()
    guide(world.study, world.cells(), report, False, set(broken))
    return report


def said(report):
    return " ".join(render(report, "text").split())


@pytest.mark.parametrize(
    ("agree", "unlabelled", "trust", "action"),
    [
        (72, 300, "Not on every task", "improve"),
        (72, 25, "Not on every task", "label"),
        (90, 0, "Close to the bar", "dataset"),
        (99, 2000, "Probably", "certify"),
    ],
)
def test_next_step_follows_the_agreement_and_what_is_left(agree, unlabelled, trust, action):
    world = labelled(World(), True, agree, 100 - agree)
    report = guided(world, unlabelled)
    assert (can_the_model_be_trusted(world.study, report).short, report.handoff.next_step.action) == (
        trust,
        action,
    )
    assert report.handoff.next_step.text in said(report)
    assert bool(next_round(world.study, prospect_of(world.study, world.cells()))) == (action == "certify")


def test_action_that_cannot_work_says_why():
    handoff = guided(World(), 19).handoff
    assert handoff.actions == ["prelabel"] and handoff.refused["certify"].startswith("Fewer than 20")
    assert guided(World(), 30, ["label_studio"]).handoff.next_step.action == "health"
    report = (world := World()).report()
    guide(world.study, world.cells(), report, False, set(), errands=True)
    assert "Label All Tasks serves them first" in report.handoff.next_step.text
    interrupted = Handoff("collecting", round=1, state="opening")
    assert refusals(World().study, interrupted, False, 0, 0, 30)["certify"] == ""


def test_more_labels_are_asked_for_only_while_the_gap_is_open():
    row = "More labels to show a 10-point gap"
    assert row not in said(labelled(labelled(World(), True, 15, 15), False, 30, 0).report())
    assert f"{row} about" in said(labelled(labelled(World(), True, 15, 15), False, 16, 14).report())
    only_blind = labelled(World(), True, 1200, 300).report()
    assert only_blind.soundness.more_labels > 400 and f"{row} none" not in said(only_blind)
    assert row not in said(labelled(World(display="after_label"), True, 30, 10).report())


def test_gap_that_is_not_the_difference_of_the_agreements_is_explained():
    world = labelled(labelled(World(), True, 18, 2), False, 16, 4)
    assert "not the difference" not in world.report().verdict
    world.set(display="after_label")
    report = labelled(world, True, 14, 6).report()
    assert report.blind.agreement == report.shown.agreement and report.gap.value == pytest.approx(-0.1)
    note, *_ = changes_of_meaning(world.cells(), report)
    assert "only the 20 blind and 20 shown labels" in note and note in report.verdict


def test_shares_say_how_many_of_the_blind_labels_they_count():
    report = labelled(labelled(World(), True, 60, 24), True, 10, 6, overlap=2).report()
    assert "The blind shares rest on 84 tasks, not on all 100 blind labels" in said(report)


def test_no_two_digests_share_a_name_when_their_interval_changes():
    world, told, names = World(digest_every=10), Told(), []
    for every in (10, 20, 10, 40):
        world.set(digest_every=every)
        labelled(world, True, 10, 0)
        names += [
            n.name for n in news(world.study, world.cells(), world.report(), {}, told) if n.kind == "digest"
        ]
    assert len(set(names)) == len(names) == 4


def test_every_setting_has_a_plain_name_and_every_number_a_unit():
    for key in Settings.__struct_fields__:
        named = setting(key)
        assert "_" not in named.name and named.help
        assert named.unit or type(getattr(Settings(), key)) not in (int, float), key


@pytest.mark.parametrize(
    ("sentence", "worded"),
    [
        ("Void. Run `blind-policy certify 8` for a new one.", "Void. Choose “Open a round” for a new one."),
        ("`blind-policy handoff 8 --undo --round 2` removes them.", "“Undo the handoff” removes them."),
        ("No model; run `blind-policy doctor`.", "No model; see the Health page."),
        (
            "If it can: Run `blind-policy doctor 8 --fix`.",
            "If it can: apply the safe fixes on the Health page.",
        ),
        ("the budget is spent; raise `budget`", "the budget is spent; raise “Budget”"),
    ],
)
def test_dashboard_names_buttons_in_place_of_commands(sentence, worded):
    assert on_screen(sentence) == worded
