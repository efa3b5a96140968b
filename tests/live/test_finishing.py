"""From an untouched project to the final file, with overlap 2, twins and three simulated annotators."""

import random
from collections import defaultdict

import pandas as pd
from playwright.sync_api import expect

from tests.support import choices, eventually
from tests.support.browser import new_page
from tests.support.model_server import completion, text_of


def said(text):
    """The model is wrong on the first of every twenty texts, and is less sure of those."""
    number = int(text.split()[-1])
    return ("Negative", 0.6) if number % 20 == 0 else ("Positive", 0.99)


class Team:
    """Keeps its own record of who gave what, and whether a suggestion was on screen."""

    def __init__(self, study, model):
        model.behaviour = lambda r: completion(
            dict(zip(("label", "confidence"), said(text_of(r)), strict=True)) | {"rationale": "SECRET"}
        )
        self.study, self.rng = study, random.Random(0)
        self.people = [study.server.second_person() for _ in range(3)]
        self.given = defaultdict(list)

    def next(self, api):
        reply = api.get(f"{self.study.path}next/", headers={"Connection": "close"})
        return reply.json() if reply.status_code == 200 else None

    def give(self, api, task, choice):
        shown = next((p for p in task["predictions"] if p["result"]), None)
        body = {"result": choices(choice, origin="prediction" if shown else "manual"), "lead_time": 2.0}
        body["parent_prediction"] = shown and shown["id"]
        made = self.study.call("POST", f"/api/tasks/{task['id']}/annotations/", body, api)
        self.given[task["id"]].append((choice, bool(shown), made["id"]))

    def work(self, choose, until=lambda: False):
        """Everyone presses Label All Tasks in turn, until `until` holds or nothing is left."""
        while not until():
            tasks = [(api, task) for api in self.people if (task := self.next(api))]
            if not tasks:
                return
            for api, task in tasks:
                self.give(api, task, choose(task))


def test_journey_ends_in_a_file_where_every_task_has_a_label_and_the_right_source(
    project, model, annotator, tmp_path
):
    texts = [f"review {n}" for n in range(1, 131)]
    study = project([{"text": text} for text in texts + texts[:4]], maximum_annotations=2)
    team, cli, disputed = Team(study, model), study.stack.cli, study.ids[4:7]

    def choose(task):
        return "Neutral" if task["id"] in disputed and team.given[task["id"]] else "Positive"

    study.connect("end_human_annotation_agreement=0.6", "minimum_recall=0")
    team.work(choose, until=lambda: len(team.given[study.ids[7]]) == 2)
    cli("certify", study.id, "--whole")
    team.work(choose, until=lambda: study.served_report()["handoff"]["status"] == "certified")
    cli("handoff", study.id)
    team.work(choose)

    printed = cli("export", study.id, "--final", "-o", path := tmp_path / "final.csv")
    assert "3 unresolved" in printed and pd.read_csv(path).set_index("task").label[disputed].isna().all()
    link = cli("adjudicate", study.id).split()[-1]
    annotator.page.goto(link)
    expect(annotator.page.get_by_text("Tasks: 3 / 134")).to_be_visible()
    annotator.page.screenshot(path=tmp_path / "tab.png")
    annotator.page.get_by_text("review 5", exact=True).click()
    annotator.sees("review 5")
    annotator.sees_prefilled()
    annotator.tick("Negative")
    annotator.press("Update")
    study.call("PATCH", f"/api/annotations/{team.given[disputed[1]][1][2]}/", {"ground_truth": True})
    study.label(disputed[2], "Negative")

    cli("export", study.id, "--final", "-o", path := tmp_path / "final.parquet")
    final, listed = pd.read_parquet(path).set_index("task"), study.listed()
    for number in study.ids:
        given, row = team.given[number], final.loc[number]
        if number in disputed:
            expected = (
                "adjudicated",
                "Neutral" if number == disputed[1] else "Negative",
                "",
            )
        elif given:
            expected = "several_people", "Positive", ""
        else:
            expected = "machine", said(listed[number]["data"]["text"])[0], "round 1"
        assert (row.source, row.label, row.certificate) == expected and row.label, (number, given)
    assert (final.source == "machine").sum() > 20 and "SECRET" not in final.to_csv()
    assert study.report()["excluded"]["adjudicated"] == 1
    card = (tmp_path / "final.card.md").read_text()
    assert (
        "134 of 134 tasks have a label" in card
        and "Round 1: With 95.0% confidence" in card
        and "@" not in card
    )
    assert "in conflict on no task" in study.admin("GET", "adjudicate").json()["plan"]
    cli("disconnect", study.id)
    assert "To adjudicate" not in str(study.call("GET", "/api/dm/views/", project=study.id))


def test_admin_mends_anchored_labels_and_downloads_the_file_without_a_terminal(
    project, model, browser, tmp_path
):
    study = project([{"text": f"review {n * 10}"} for n in range(1, 61)])
    team, page = Team(study, model), new_page(browser)
    study.connect("blind_rate=0.5")
    team.work(lambda task: said(task["data"]["text"])[0] if task["predictions"] else "Positive")
    turned = {number for number, given in team.given.items() if given[0][0] == "Negative"}
    eventually(lambda: study.report()["blind"]["n"] == 30)

    page.goto(f"{study.stack.url}/projects/{study.id}/dataset")
    page.get_by_label("Admin password").fill(study.stack.services.admin_login()[1])
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: "/login" not in url)
    page.goto(f"{study.stack.url}/projects/{study.id}/dataset")
    page.screenshot(path=tmp_path / "dataset.png", full_page=True)
    page.get_by_role("link", name="See how many were turned").click()
    page.screenshot(path=tmp_path / "anchored.png", full_page=True)
    page.get_by_label("Tasks that should be waiting").fill(str(len(turned)))
    page.get_by_role("button", name="Ask for second labels").click()
    page.locator("button[name=confirmed]").click()
    expect(page.get_by_role("link", name="Give second labels in Label Studio")).to_be_visible()
    eventually(lambda: not study.admin("GET", "activity").json()["running"])

    def choose(task):
        assert (
            task["id"] in turned
            and not task["annotations"]
            and not any(p["result"] for p in task["predictions"])
        )
        return "Positive"

    team.work(choose)
    report = study.report()
    assert (report["second"]["n"], report["second"]["agree"], report["blind"]["n"]) == (len(turned), 0, 30)
    page.get_by_role("link", name="Back to the dataset").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as CSV").click()
    final = pd.read_csv(download.value.path()).set_index("task")
    assert set(final.label) == {"Positive"}
    assert (final.source == "person_with_suggestion").sum() == 30 - len(turned)
    page.get_by_role("link", name="Estimate the shares").click()
    expect(page.get_by_text("would give all 60 tasks")).to_be_visible()
    page.screenshot(path=tmp_path / "shares.png", full_page=True)
    page.context.close()
