import pytest
from defusedxml.ElementTree import fromstring

from backend.label_studio.label_config import read_config
from backend.label_studio.note import shows_markdown, with_tag, without_tag
from blind_policy.views import view_of
from tests.support import CONFIG

PATH = "/api/labels/?show=notice-1-1"
TAGGED = with_tag(CONFIG, PATH, True)
TAG = TAGGED.removeprefix(CONFIG.removesuffix("</View>")).removesuffix("</View>")
THEIRS = '<TextArea name="why" toName="text" placeholder="a > b"/>'
REFORMATTED = """<View style='margin-top: 2em'
    className = 'blind-policy-note'>
  <Markdown
     value='$llm_note' />
</View >"""


def has_tag(config):
    return any(tag.get("value") == "$llm_note" for tag in fromstring(config).iter())


def holding(*tags):
    return CONFIG.replace("</View>", "".join(tags) + "</View>")


@pytest.mark.parametrize("markdown", [True, False])
@pytest.mark.parametrize("config", [CONFIG, CONFIG.replace("><", ">\n  <") + "\n<!-- </View> -->"])
def test_tag_comes_out_without_a_trace(config, markdown):
    assert without_tag(with_tag(config, PATH, markdown)) == config


@pytest.mark.parametrize("theirs", [THEIRS, f"<View><View/>{THEIRS}</View>", f"<!-- </View> -->{THEIRS}"])
@pytest.mark.parametrize("before", ["</View>", '<Markdown value="$'])
def test_what_people_put_inside_our_tag_is_theirs(theirs, before):
    config = holding(TAG.replace(before, theirs + before, 1))
    assert without_tag(config) == holding(theirs)
    assert [control.name for control in read_config(config).form.controls] == ["label", "why"]
    assert with_tag(config, PATH, True) == config
    assert without_tag(with_tag(config, "/other", True)) == holding(theirs)


def test_reformatted_or_moved_tag_is_still_ours():
    config = CONFIG.replace("<Choices", f"{REFORMATTED}<Choices")
    assert without_tag(config) == CONFIG
    assert has_tag(config) and with_tag(config, "", True) == config and shows_markdown(config)
    indented = TAGGED.replace("><", ">\n  <").replace("} #", "}\n    #")
    assert with_tag(indented, PATH, True) == indented


def test_notice_comes_and_goes_and_the_link_of_older_releases_goes():
    link = '<Markdown value="[Disagreements](/projects/1/data?tab=2)"/>'
    old = holding(REFORMATTED.replace("</View", f"{link}</View"))
    assert (without_tag(old), "Disagreements" in with_tag(old, PATH, True)) == (CONFIG, False)
    moved = CONFIG.replace("<Choices", f"{REFORMATTED}<Choices")
    assert with_tag(moved, PATH, True).index("HyperText") < with_tag(moved, PATH, True).index("<Choices")
    assert with_tag(with_tag(moved, PATH, True), "", True).index("llm_note") == moved.index("llm_note")
    assert with_tag(TAGGED, "", True) == with_tag(CONFIG, "", True)
    assert "HyperText" in TAGGED and "HyperText" not in with_tag(TAGGED, "", True)
    assert (read_config(TAGGED), view_of(TAGGED)) == (read_config(CONFIG), view_of(CONFIG))


def test_two_tags_become_one():
    for config in (holding(TAG, REFORMATTED), holding(TAG.replace("</View>", f"{TAG}</View>"))):
        assert (without_tag(config), with_tag(config, PATH, True)) == (CONFIG, TAGGED)


def test_commented_tag_is_a_comment():
    config = holding(f"<!-- {TAG} -->")
    assert not has_tag(config) and without_tag(config) == config
    assert with_tag(config, PATH, True) == holding(f"<!-- {TAG} -->", TAG)


def test_tag_that_lost_the_note_is_mended():
    config = TAGGED.replace('<Markdown value="$llm_note"/>', "")
    assert not has_tag(config) and with_tag(config, PATH, True) == TAGGED


def test_condition_that_people_gave_our_view_stays():
    when = 'visibleWhen="choice-selected" whenTagName="label"'
    config = holding(TAG.replace("style=", f"{when} style=").replace("</View>", f"{THEIRS}</View>"))
    bare = without_tag(config)
    assert when in bare and "llm_note" not in bare and without_tag(bare) == bare
    assert read_config(config).form.controls[1].shown_when
