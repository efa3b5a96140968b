import pytest
from defusedxml.ElementTree import fromstring

from backend.label_studio.label_config import read_config
from backend.label_studio.note import with_tag, without_tag, write_note
from blind_policy.ledger import Answer
from tests.support import CONFIG

PATH = "/projects/1/data?tab=2"
TAGGED = with_tag(CONFIG, PATH, True)
TAG = TAGGED.removeprefix(CONFIG.removesuffix("</View>")).removesuffix("</View>")
THEIRS = '<TextArea name="why" toName="text" placeholder="a > b"/>'
REFORMATTED = f"""<View style='margin-top: 2em'
    className = 'blind-policy-note'>
  <Markdown value="[Disagreements]({PATH})"></Markdown>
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
    config = holding(TAG.replace(before, theirs + before))
    assert without_tag(config) == holding(theirs)
    assert [control.name for control in read_config(config).form.controls] == ["label", "why"]
    assert with_tag(config, PATH, True) == config
    assert with_tag(config, "/other", True) == with_tag(holding(theirs), "/other", True)


def test_reformatted_or_moved_tag_is_still_ours():
    config = CONFIG.replace("<Choices", f"{REFORMATTED}<Choices")
    assert without_tag(config) == CONFIG
    assert has_tag(config) and with_tag(config, PATH, True) == config
    assert write_note(config, read_config(config).form, Answer({}, "", None)).startswith("**")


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
