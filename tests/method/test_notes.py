"""Who counts as having read a note, and what the note and the notice say."""

import json

import pytest

from backend.label_studio.note import with_tag
from backend.label_studio.note_text import Note
from backend.label_studio.notice import Line, notice_html
from blind_policy.reveals import is_shared, note_opened, note_worded, rewrite_due, stances, unread, wording
from blind_policy.study import SECOND
from tests.method.world import World
from tests.support import CONFIG

NAMES = {1: "Ada", 2: "Bob <b>"}


def noted(*choices):
    world = World(display="after_label")
    task = world.task(overlap=len(choices))
    labels = [world.label(task, choice, person=n) for n, choice in enumerate(choices, 1)]
    assert world.reveal(task, opened=False)
    return world, task, labels


def written(world, task, markdown=True):
    answer = task.answers[world.study.version]
    note = Note(world.form, answer, stances(world.study, task), is_shared(task), NAMES.get)
    return note.data(with_tag(CONFIG, "", markdown))


@pytest.mark.parametrize(
    ("choices", "seconds", "waiting"),
    [
        (["Negative"], [], [1]),
        (["Negative"], [1], []),
        (["Negative"], [600], []),
        # Quick view reloads for the colleague who agreed, perhaps twice.
        (["Negative", "Positive"], [1, 2], [1]),
        (["Negative", "Positive"], [1, 600], []),
        (["Negative", "Neutral"], [1], [1]),
        (["Negative", "Neutral"], [600, 601], [1, 2]),
        (["Negative", "Neutral"], [600, 900], []),
    ],
)
def test_label_is_kept_only_once_its_author_can_have_read_the_note(choices, seconds, waiting):
    world, task, _ = noted(*choices)
    for second in seconds:
        note_opened(world.study, task, second * SECOND)
    assert [label.annotator for label in unread(world.study, task)] == waiting
    assert world.report().relabels.revealed == sum(choice != "Positive" for choice in choices) - len(waiting)


def test_reload_after_a_colleagues_update_is_not_the_other_person_reading():
    world, task, (_, bobs) = noted("Negative", "Neutral")
    world.update(task, bobs, "Positive", by=2)
    note_opened(world.study, task, 600 * SECOND)
    data = written(world, task)
    assert data["llm_note_status"] == "Not opened yet (Ada); Switched to the model's (Bob <b>)"
    assert data["llm_note_person"] == "Negative (Ada); Positive (Bob <b>)"
    assert data["llm_note"].startswith("**The model disagrees with Ada.** It chose: Positive")
    assert r"Label by Bob \<b\>: Positive (changed from Neutral)" in data["llm_note"]
    assert "<b" not in written(world, task, markdown=False)["llm_note"]


def test_note_is_worded_anew_when_a_label_changes_but_never_while_one_is_missing():
    world, task, (label,) = noted("Negative")
    note_worded(task, wording(world.study, task))
    assert not rewrite_due(world.study, task)
    world.update(task, label, "Positive", by=2)
    assert rewrite_due(world.study, task)
    assert "agrees with every label now" in written(world, task)["llm_note"]
    assert {x.name: x.relabels.switched for x in world.report().by_annotator} == {"1": 0, "2": 1}
    task.overlap = 2
    assert not rewrite_due(world.study, task) and not world.reveal(task) and not unread(world.study, task)


def test_notice_keeps_a_name_as_text_and_is_the_same_inside_json():
    html = notice_html("1.1", "/studio", 1, 2, [Line('<img src="x">\\ \n\0Zoë', 7, 1200)])
    assert json.dumps(html, ensure_ascii=False) == f'"{html}"' and "<img" not in html
    assert "/studio/projects/1/data?tab=2&amp;task=7#" in html and "1,200 more" in html
    assert notice_html("1.1", "", 1, 0, []) == ""
