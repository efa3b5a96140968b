import csv
import json

from tests.support import eventually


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
    study.call("DELETE", f"/api/tasks/{shown[0]}/")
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
    assert (from_table["blind"]["n"], from_table["shown"]["agree"]) == (
        live["blind"]["n"] - 1,
        live["shown"]["agree"],
    )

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
