"""A team with labels from before finds a better model, on the dashboard and through the API."""

import httpx
from playwright.sync_api import expect

from tests.support import choices, eventually, rivals
from tests.support.browser import new_page


def with_earlier_labels(project, model):
    model.behaviour = rivals.reply
    tasks = [{"data": {"text": text}} for text in rivals.texts(140)]
    for task in tasks[:102]:
        task["annotations"] = [{"result": choices(rivals.truth(task["data"]["text"]))}]
    for task in tasks[100:102]:
        task["predictions"] = [{"result": choices("Positive"), "model_version": "theirs"}]
    study = project(tasks)
    assert "100 labels from before today have no trace" in study.connect("prepare_ahead=0")
    assert "no unassisted label" in study.stack.cli("compare", study.id, ok=False)
    study.stack.cli("set", study.id, "earlier_labels=unassisted")
    report = eventually(lambda: (found := study.report())["earlier"]["n"] == 100 and found)
    assert (report["earlier"]["agree"], report["blind"]["n"], report["excluded"]) == (
        75,
        0,
        {"outside_study": 2},
    )
    return study


def test_one_word_change_has_figures_again_without_a_new_label(project, model):
    model.behaviour = rivals.reply
    study = project([{"text": text} for text in rivals.texts(40)])
    study.connect("instructions=Mind irony.", "blind_rate=0.5")
    blind, shown = study.arms()
    for number in [*blind, *shown[:6]]:
        study.label(number, rivals.truth(rivals.texts(40)[study.ids.index(number)]))
    before = eventually(lambda: (found := study.report())["blind"]["n"] == 20 and found)
    study.stack.cli("set", study.id, "instructions=Mind sarcasm.")
    after = study.report()
    assert (after["blind"], after["shown"]["n"], after["versions"][0]["shown"]["n"]) == (
        before["blind"],
        0,
        6,
    )
    printed = " ".join(study.stack.cli("report", study.id).split())
    assert "because the instructions changed. It has been scored on 20 of the 20 unassisted labels" in printed


def test_admin_compares_reads_confusions_improves_and_uploads_in_the_browser(
    project, model, browser, tmp_path
):
    study, page = with_earlier_labels(project, model), new_page(browser)
    page.goto(f"{study.stack.url}/login")
    page.get_by_label("Admin password").fill(study.stack.services.admin_login()[1])
    page.keyboard.press("Enter")
    page.locator(f'a[href="/projects/{study.id}"]').click()
    page.get_by_role("link", name="Model", exact=True).click()

    page.get_by_role("link", name="See where the model is wrong").click()
    expect(
        page.get_by_role("heading", name="People said Neutral, and the model Positive: 25 tasks")
    ).to_be_visible()
    expect(page.get_by_role("cell", name="WHY meh review 0")).to_be_visible()
    page.screenshot(path=tmp_path / "confusions.png", full_page=True)
    page.get_by_role("link", name="Back to the model").click()

    def press(name, then):
        page.get_by_role("button", name=name, exact=True).click()
        expect(page.get_by_text(then)).to_be_visible()
        page.locator("button[name=confirmed]").click()

    page.get_by_label("Other models").fill("better\nworse")
    press("Compare", "better: The model has 100 tasks to answer")
    expect(page.get_by_text("better agrees with people more often: 95.0% against 75.0%")).to_be_visible()
    page.screenshot(path=tmp_path / "compared.png", full_page=True)

    press("Search", "It asks the model at most 1,000 times")
    expect(page.get_by_text("+meh means Neutral.")).to_be_visible()
    page.screenshot(path=tmp_path / "improved.png", full_page=True)
    press("Adopt improved", "improved will answer from now on")
    expect(page.get_by_text("improved has been adopted.")).to_be_visible()

    (file := tmp_path / "theirs.csv").write_text(
        "\n".join(["task,label", *(f"{n},Neutral" for n in study.ids)])
    )
    page.get_by_label("A table or").set_input_files(file)
    press("Use these answers", "theirs.csv has 140 rows, which answer 140")
    eventually(lambda: study.served_report()["earlier"]["agree"] == 25)
    page.context.close()


def test_api_runs_the_same_operations(project, model):
    study = with_earlier_labels(project, model)

    def finished(name, body):
        assert study.admin("POST", name, body).status_code == 202
        return eventually(lambda: not (last := study.admin("GET", "activity").json())["running"] and last)

    url, login = f"{study.stack.url}/api/projects/{study.id}/answers", study.stack.services.admin_login()
    predictions = [{"task": n, "result": choices("Neutral")} for n in [*study.ids, 0]]
    assert (
        "match no task (entry 141)"
        in httpx.post(url, json=predictions, auth=login, timeout=60).json()["error"]
    )
    taken = httpx.post(f"{url}?skip_bad_rows&name=run.json", json=predictions, auth=login, timeout=60).json()
    wish = {"models": ["better"], "answers": [taken["id"]]}
    assert "100 tasks to answer" in study.admin("POST", "compare", wish, dry_run="").json()["plan"]
    assert not finished("compare", wish)["failed"]
    found = study.admin("GET", "comparison").json()
    assert [(own["name"], own["agree"]) for own in found["candidates"]] == [
        ("current", 75),
        ("better", 95),
        ("run.json", 25),
    ]
    assert study.admin("POST", "adopt", {"answers": "0 other.csv"}).status_code == 400
    assert study.admin("POST", "improve", {"calls": 5}).status_code == 400
    assert "better is in use" in finished("adopt", None)["text"]
    assert study.admin("GET", "confusions").json()["confusions"][0]["n"] == 5
    assert study.admin("GET", "plan").json()["n"] == 100
