"""People's controls, addresses and project settings outlive what we do around them."""

import pytest
from werkzeug import Response

from tests.support import CONFIG
from tests.support.dashboard import dashboard
from tests.support.receiver import Receiver

THEIRS = '<TextArea name="why" toName="text"/>'


def test_control_inside_our_tag_counts_and_stays(project):
    study = project(3)
    study.connect()
    config = study.set_up()["label_config"].replace("</View>\n</View>", f"{THEIRS}</View>\n</View>")
    study.call("PATCH", study.path, {"label_config": config})
    assert study.admin("GET", "doctor").is_success
    assert study.admin("PATCH", "settings", {"compared_controls": "label,why"}).is_success

    study.call("PATCH", study.path, {"label_config": config.replace('<Markdown value="$llm_note"/>', "")})
    study.call("PATCH", study.path, {"show_collab_predictions": False})
    assert "fixed" in study.stack.cli("doctor", study.id, "--fix")
    repaired = study.set_up()["label_config"]
    assert (repaired.count(THEIRS), repaired.count("$llm_note")) == (1, 1)
    study.stack.cli("disconnect", study.id)
    assert study.set_up()["label_config"] == CONFIG.replace("</View>", f"{THEIRS}</View>")


@pytest.mark.parametrize("name", ["notify_url", "source_url"])
def test_editing_the_host_keeps_the_login_and_the_path(project, stack, name):
    study = project(0)
    study.connect()

    def saved():
        return getattr(stack.store.studies.get(study.uid).settings, name)

    def whole(receiver):
        return receiver.url.replace("//", "//me:secret@") + "/hook/T1"

    def answer(_):
        return Response('{"model_version": "1"}', mimetype="application/json")

    with Receiver(answer) as first, Receiver(answer) as second, dashboard(study) as apply:
        stack.cli("set", study.id, f"{name}={whole(first)}")
        apply(**{name: f"{second.url}/..."})
        assert saved() == whole(second)
        stack.cli("set", study.id, f"{name}={first.url}/...")
        assert saved() == whole(first)
        study.admin("PATCH", "settings", {name: f"{second.url}/..."}).raise_for_status()
        assert saved() == whole(second)
        stack.cli("set", study.id, f"{name}=")


@pytest.mark.parametrize("by", ["doctor", "connect"])
def test_repaired_prelabelling_goes_back_to_how_it_was_before_connect(project, by):
    study = project(3, show_collab_predictions=True)
    before = study.set_up()
    study.connect()
    damage = {"show_collab_predictions": False, "evaluate_predictions_automatically": True}
    study.call("PATCH", study.path, damage)
    assert "Set prelabelling" in (study.connect() if by == "connect" else study.admin("POST", "doctor").text)
    study.stack.cli("disconnect", study.id)
    assert study.set_up() == before
