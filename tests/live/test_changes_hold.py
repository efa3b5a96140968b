"""A change of settings holds, once, whatever Label Studio still sends or saves back."""

import itertools
import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import pytest
from msgspec.structs import replace

from backend.store.records import StaleParams
from tests.support import eventually
from tests.support.dashboard import dashboard
from tests.support.project import Project

PATIENCE = 120


@contextmanager
def database(study):
    with closing(sqlite3.connect(study.server.folder / "label_studio.sqlite3", timeout=60)) as db, db:
        yield db


def row(study):
    """From the database, since reading a backend through the API calls /setup and saves it."""
    with database(study) as db:
        query = "SELECT extra_params, description FROM ml_mlbackend WHERE project_id = ?"
        return db.execute(query, [study.id]).fetchone()


def save_back(study, old):
    """What a request that read the row before a change does when it ends."""
    with database(study) as db:
        query = "UPDATE ml_mlbackend SET extra_params = ?, description = ? WHERE project_id = ?"
        db.execute(query, [*old, study.id])


def held(study):
    text = json.loads(row(study)[0])
    return json.loads(text) if isinstance(text, str) else text


def edit(study, params):
    """As Label Studio's form saves."""
    (backend,) = study.call("GET", "/api/ml/", project=study.id)
    user, password = study.stack.services.ml_login()
    body = {name: backend[name] for name in ("project", "title", "url", "auth_method")}
    body |= {"basic_auth_user": user, "basic_auth_pass": password, "extra_params": json.dumps(params)}
    study.call("PATCH", f"/api/ml/{backend['id']}", body)


def late(study, path, **body):
    login = study.stack.services.ml_login()
    response = httpx.post(study.stack.url + path, json={"project": study.uid, **body}, auth=login, timeout=60)
    return response.raise_for_status().json()


def stored(study):
    return study.stack.store.studies.get(study.uid)


def modes(study):
    """Each period's, which the history has to tell in the same way."""
    periods = [period.display for period in stored(study).periods]

    def told():
        return [x["to"] for x in study.admin("GET", "history").json() if x["setting"] == "display"]

    eventually(lambda: told() == [mode for mode, _ in itertools.groupby(periods)][1:])
    return periods


def written(study):
    eventually(lambda: held(study) == stored(study).copies[-1], PATIENCE)


def settled(study):
    eventually(lambda: not study.stack.store.records.find(study.uid, StaleParams), PATIENCE)
    assert held(study) == stored(study).copies[-1]


@contextmanager
def four_clients(study):
    done = threading.Event()

    def fetch(paths):
        for path in itertools.takewhile(lambda _: not done.wait(0.02), itertools.cycle(paths)):
            study.server.api.get(path)

    tasks = [f"/api/tasks/{task}/" for task in study.arms()[0]]
    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(fetch, paths) for paths in [tasks, [f"/api/ml/?project={study.id}"]] * 2]
        try:
            yield
        finally:
            done.set()
    for client in clients:
        client.result()


@pytest.fixture
def study(project):
    study = project(5)
    study.connect()
    return study


def test_each_change_on_the_dashboard_holds_once_among_four_clients(study):
    wanted = ["after_label", "blind_sample"] * 5
    with dashboard(study) as apply, four_clients(study):
        for mode in wanted:
            apply(display=mode)
    assert modes(study) == ["blind_sample", *wanted]
    settled(study)
    assert modes(study) == ["blind_sample", *wanted]


def test_each_edit_in_label_studio_holds_once_among_four_clients(study):
    wanted = ["after_label", "blind_sample"] * 2
    with four_clients(study):
        for mode in wanted:
            edit(study, held(study) | {"display": mode})
            assert stored(study).settings.display == mode
            settled(study)
    assert modes(study) == ["blind_sample", *wanted]


def test_copy_that_is_saved_back_is_ignored_and_repaired(study):
    old = row(study)
    study.stack.cli("set", study.id, "display=after_label")
    settled(study)
    save_back(study, old)
    study.open(study.ids[0])
    assert modes(study) == ["blind_sample", "after_label"]
    eventually(lambda: held(study)["display"] == "after_label", PATIENCE)


@pytest.mark.parametrize("whole", [True, False])
def test_person_goes_back_and_forth_with_the_same_text(study, whole):
    first, config = held(study), stored(study).label_config
    wanted = ["after_label", "blind_sample"] * 2
    for mode in wanted:
        before = held(study)
        edit(study, (first if whole else {}) | {"display": mode})
        eventually(lambda mode=mode: stored(study).settings.display == mode, PATIENCE)
        late(study, "/setup", schema=config, extra_params=before)
        written(study)
        # A check that is under way would save its own reading over the next edit.
        eventually(lambda: study.stack.store.records.get(study.uid, StaleParams).same_since, PATIENCE)
    assert modes(study) == ["blind_sample", *wanted]


def test_form_that_was_open_during_a_change_alters_only_what_was_edited(study):
    form = held(study)
    study.stack.cli("set", study.id, "display=after_label")
    edit(study, form | {"blind_rate": 0.5})
    written(study)
    assert (held(study)["display"], held(study)["blind_rate"]) == ("after_label", 0.5)


def test_form_in_the_browser_goes_back_without_a_reload(study, annotator):
    page = annotator.page
    page.goto(f"{annotator.url}/projects/{study.id}/settings/ml")
    first = held(study)
    for mode in ("after_label", "blind_sample"):
        page.locator("[class*=backend-card] button, .lsf-ml button").first.click()
        page.get_by_text("Edit", exact=True).click()
        page.wait_for_timeout(500)  # The form fills itself in again on a timer, and gives no sign of it.
        page.locator("textarea[name=extra_params]").fill(json.dumps(first | {"display": mode}))
        with page.expect_response(lambda response: response.request.method == "PATCH") as saved:
            page.get_by_text("Validate and Save").click()
        assert "description" not in saved.value.request.post_data
        eventually(lambda mode=mode: stored(study).settings.display == mode, PATIENCE)
        written(study)
    assert modes(study) == ["blind_sample", "after_label", "blind_sample"]


def as_the_earlier_release_left_it(study):
    settled(study)
    text, description = json.dumps(stored(study).settings.extra_params()), row(study)[1]
    save_back(study, (json.dumps(text), description.partition(" Revision")[0]))
    study.stack.store.studies.update(study.uid, lambda s: replace(s, copies=(), former_configs=()))


def test_study_without_a_revision_is_changed_as_safely(study):
    as_the_earlier_release_left_it(study)
    old = row(study)
    study.stack.cli("set", study.id, "display=after_label")
    save_back(study, old)
    study.open(study.ids[0])
    settled(study)
    assert modes(study) == ["blind_sample", "after_label"]


@pytest.mark.parametrize("earlier_release", [False, True])
def test_label_studios_newer_mode_wins_over_a_backup(own_stack, label_studio, tmp_path, earlier_release):
    own_stack.start_backend()
    study = Project(label_studio, own_stack, 5)
    study.connect()
    if earlier_release:
        as_the_earlier_release_left_it(study)
    own_stack.cli("backup", study.id, "-o", tmp_path / "backup")
    own_stack.cli("set", study.id, "display=after_label")
    if earlier_release:
        as_the_earlier_release_left_it(study)
    own_stack.store.studies.discard(study.uid)
    own_stack.cli("restore", tmp_path / "backup")
    study.open(study.ids[0])
    written(study)
    assert modes(study) == ["blind_sample", "after_label"]


def test_change_made_while_the_backend_is_down_holds(own_stack, label_studio):
    own_stack.start_backend()
    study = Project(label_studio, own_stack, 5)
    study.connect()
    own_stack.kill()
    own_stack.cli("set", study.id, "display=after_label")
    own_stack.start_backend()
    study.open(study.ids[0])
    written(study)
    assert modes(study) == ["blind_sample", "after_label"]


def test_late_label_config_changes_nothing_and_going_back_does(study):
    old, first = stored(study).label_config, stored(study).version
    study.call("PATCH", study.path, {"label_config": old.replace("Neutral", "Mixed")})
    second = eventually(lambda: stored(study).version != first and stored(study).version, PATIENCE)
    assert late(study, "/setup", schema=old) == {"model_version": second}
    late(study, "/predict", label_config=old, tasks=[])
    assert [period.version for period in stored(study).periods] == [first, second]
    study.call("PATCH", study.path, {"label_config": old})
    eventually(lambda: stored(study).version == first, PATIENCE)
