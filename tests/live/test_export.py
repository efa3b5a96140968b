import csv
import json

from tests.support import eventually
from tests.support.deleting import delete, delete_tasks


def test_export_withholds_what_it_must_and_gives_the_live_report(project, tmp_path):
    study = project([{"text": f"=cmd|{n}"} for n in range(40)])
    cli, other = study.stack.cli, study.server.second_person()
    study.connect("blind_rate=0.5", "second_label_rate=0.5")
    blind, shown = study.arms()
    twice = [task for task in blind if study.listed()[task]["overlap"] == 2]
    assert 2 <= len(twice) < len(blind) - 1
    once = [task for task in blind if task not in twice]
    for number, task in enumerate([*once[1:], *twice, *shown[:10]]):
        study.label(task, "Positive" if number % 3 else "Negative")
    assert not any(study.listed()[task]["is_labeled"] for task in twice)
    for task in twice[1:]:
        study.label(task, "Positive", api=other)
    study.report()
    delete(study, f"/api/tasks/{shown[0]}/")
    eventually(lambda: all(task.answers for task in study.records().values()))

    for name in ("dataset.json", "dataset.json.gz", "dataset.csv"):
        cli("export", study.id, "-o", tmp_path / name)
    tasks = {task["id"]: task for task in json.loads((tmp_path / "dataset.json").read_text())}
    disclosed = {number for number, task in tasks.items() if "RATIONALE" in json.dumps(task)}
    assert disclosed == {*once[1:], *twice[1:], *shown[1:10]}
    assert tasks[twice[0]]["blind_policy"]["labels"][0]["agrees"] is None
    assert study.stack.store.studies.get(study.uid).salt not in json.dumps(tasks)

    live = study.report()
    assert live["ceiling"]["tasks"] == len(twice) - 1
    for name in ("dataset.json", "dataset.json.gz"):
        from_file = json.loads(cli("report", tmp_path / name, "--format", "json", REDIS_URL=""))
        assert from_file | {"checked_at": None} == live | {"checked_at": None}

    rows = list(csv.DictReader((tmp_path / "dataset.csv").open(encoding="utf-8-sig")))
    assert all(row["input.text"].startswith("'=cmd") for row in rows)
    assert [row["model_label"] for row in rows if row["item"] == str(twice[0])] == [""]
    from_table = json.loads(cli("report", tmp_path / "dataset.csv", "--format", "json"))
    # The table lacks one withheld answer, and the deleted task's label, which still counts.
    assert [from_table[arm]["n"] for arm in ("blind", "shown")] == [live["blind"]["n"] - 1, 9]
    assert live["shown"]["n"] == 10

    (tmp_path / "plain.json").write_text(
        json.dumps(study.call("GET", f"{study.path}export", exportType="JSON"))
    )
    assert "only as ids" in cli("report", tmp_path / "plain.json", ok=False)
    joined = json.loads(cli("report", tmp_path / "plain.json", "--project", study.id, "--format", "json"))
    assert all(joined[name] == live[name] for name in ("blind", "shown", "gap"))

    study.label(once[1], "Positive", api=other)
    assert study.report()["excluded"]["after_reveal"] == 1
    assert len(project(list(tasks.values())).ids) == 39


def test_relabel_is_exported_with_both_versions_and_never_as_blind(project, tmp_path):
    study = project(1)
    study.connect("display=after_label")
    made = study.label(study.ids[0], "Negative")
    eventually(lambda: study.note(study.ids[0]))
    study.relabel(made, "Positive")
    (task,) = study.admin("GET", "export").json()
    (label,) = task["blind_policy"]["labels"]
    assert (label["class"], label["first_counts_as"], label["final_counts_as"]) == (
        "relabel",
        "blind",
        "shown",
    )
    assert [label[version][0]["value"]["choices"] for version in ("first", "final")] == [
        ["Negative"],
        ["Positive"],
    ]


def test_raised_overlap_withholds_the_answer_again(project):
    study = project(2)
    study.connect()
    study.label(study.ids[0], "Negative")
    study.report()
    study.call("PATCH", study.path, {"maximum_annotations": 2})
    assert "RATIONALE" not in study.admin("GET", "export").text


def reports_of_files(study, folder):
    """From our export, and from Label Studio's joined to the store."""
    cli = study.stack.cli
    cli("export", study.id, "-o", folder / "ours.json")
    (folder / "plain.json").write_text(
        json.dumps(study.call("GET", f"{study.path}export", exportType="JSON"))
    )
    ours = json.loads(cli("report", folder / "ours.json", "--format", "json", REDIS_URL=""))
    joined = json.loads(cli("report", folder / "plain.json", "--project", study.id, "--format", "json"))
    live = study.report()
    assert ours | {"checked_at": None} == live | {"checked_at": None}
    assert all(joined[name] == live[name] for name in ("blind", "shown", "gap", "excluded", "by_annotator"))
    return live, {task["id"]: task for task in json.loads((folder / "ours.json").read_text())}


def answered(study):
    eventually(lambda: all(task.answers for task in study.records().values()))


def test_deleted_disagreements_still_count_in_every_file(project, tmp_path):
    study = project(30)
    study.connect("blind_rate=1")
    made = {task: study.label(task, "Positive" if n % 3 else "Negative") for n, task in enumerate(study.ids)}
    answered(study)
    study.report()
    named = [found["task"] for found in study.admin("GET", "disagreements").json()]
    assert len(named) == 10
    for task in named[:5]:
        delete(study, f"/api/annotations/{made[task]}/")
    delete_tasks(study, named[5:])
    live, tasks = reports_of_files(study, tmp_path)
    assert (live["blind"]["agree"], live["blind"]["n"]) == (20, 30)
    assert not any(tasks[task]["blind_policy"]["answers"] for task in named[:5])


def test_twins_are_one_cluster_in_every_file_and_an_answer_waits_for_all_of_them(project, tmp_path):
    study = project([{"text": f"text {n // 2}"} for n in range(24)])
    study.connect("blind_rate=1")
    gone, its_twin, labelled, waiting, *others = study.ids
    for n, task in enumerate([gone, labelled, *others]):
        study.label(task, "Positive" if n // 2 % 3 else "Negative")
    answered(study)
    study.report()
    assert {gone, labelled}.isdisjoint(x["task"] for x in study.admin("GET", "disagreements").json())
    delete_tasks(study, [gone])
    live, tasks = reports_of_files(study, tmp_path)
    assert live["blind"]["n"] == 22
    assert {number for number, task in tasks.items() if "RATIONALE" in json.dumps(task)} == set(others)
    (deleted,) = tasks[its_twin]["blind_policy"]["header"]["deleted"]
    assert "Positive" not in json.dumps(deleted)

    for task in (its_twin, waiting):
        study.label(task, "Positive")
    answered(study)
    assert reports_of_files(study, tmp_path)[0]["blind"]["n"] == 24


def test_moved_label_is_exported_with_the_class_that_it_was_given_in(project, tmp_path):
    study = project([{"text": "the same"}] * 2)
    study.connect("display=before_label")
    answered(study)
    other = study.server.second_person()
    study.label(study.ids[0], "Positive")
    study.label(study.ids[1], "Negative", api=other)
    study.report()
    delete_tasks(study, study.ids, "remove_duplicates")
    live, tasks = reports_of_files(study, tmp_path)
    (task,) = tasks.values()
    assert [(x["class"], x["agrees"]) for x in task["blind_policy"]["labels"]] == [
        ("shown", True),
        ("shown", False),
    ]
    assert live["shown"]["n"] == 2


def test_label_changed_after_an_export_is_blind_only_in_its_first_version(project):
    study = project(3)
    study.connect()
    made = [
        study.label(task, label)
        for task, label in zip(study.ids, ("Negative", "Positive", "Negative"), strict=True)
    ]
    answered(study)
    study.admin("GET", "export")
    study.relabel(made[0], "Positive")
    study.relabel(made[1], "Neutral")
    labels = [task["blind_policy"]["labels"][0] for task in study.admin("GET", "export").json()]
    assert [(x["class"], x["first_counts_as"], x["final_counts_as"]) for x in labels] == [
        ("blind", "blind", final) for final in ("excluded", "excluded", "blind")
    ]


def test_answer_for_an_edited_text_stays_out_while_the_task_is_withheld(project):
    study = project(1)
    study.connect("display=before_label")
    answered(study)
    assert study.open(study.ids[0])["predictions"]
    study.call("PATCH", f"/api/tasks/{study.ids[0]}/", {"data": {"text": "edited"}})
    study.stack.cli("set", study.id, "display=after_label")
    study.report()
    assert "RATIONALE" not in study.admin("GET", "export").text


def test_skipped_suggestion_is_no_human_label(project):
    study = project(1)
    study.connect("display=before_label")
    answered(study)
    study.label(study.ids[0], "Positive", was_cancelled=True)
    (row,) = csv.DictReader(study.admin("GET", "export", format="csv").text.splitlines())
    assert (row["reason"], row["human_label"], row["final_label"]) == ("skipped", "", "")
