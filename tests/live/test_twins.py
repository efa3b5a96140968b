"""Exposure belongs to what people see, and a label keeps the class that it had when it was given."""

from tests.support import CONFIG, choices, eventually
from tests.support.deleting import delete, delete_tasks


def twice(count):
    """`source` is not shown, so it makes no difference."""
    return [{"text": f"twin {n}", "source": source} for source in ("shop", "mail") for n in range(count)]


def figures(report):
    return [(report[arm]["n"], report[arm]["agree"]) for arm in ("blind", "shown")], report["excluded"]


def test_twins_share_an_arm_an_answer_and_a_cluster(project, model):
    study, single = project(twice(12)), project([{"text": f"single {n}"} for n in range(12)])
    assert "Found 24 twins" in study.connect("blind_rate=0.5", "minimum_blind_sample=0")
    assert "twins" not in single.connect("blind_rate=0.5", "minimum_blind_sample=0")
    later = study.add([{"text": f" twin  {n}"} for n in range(12)])
    study.report()
    blind = set(study.arms()[0])
    first, second = study.ids[:12], study.ids[12:24]
    assert len(blind) == 18
    assert all(
        len({task in blind for task in group}) == 1 for group in zip(first, second, later, strict=True)
    )

    texts = [n for n, task in enumerate(first) if task in blind]
    for place, n in enumerate(texts):
        for task in (first[n], second[n]):
            study.label(task, "Negative" if place % 2 else "Positive")
    for place, task in enumerate(single.arms()[0]):
        single.label(task, "Negative" if place % 2 else "Positive")
    doubled, alone = study.report()["blind"], single.report()["blind"]
    assert (doubled["n"], doubled["agree"], alone["n"], alone["agree"]) == (12, 6, 6, 3)
    # The second copy of each label tells nothing new.
    assert doubled["high"] - doubled["low"] >= alone["high"] - alone["low"] - 1e-9
    paid = [text for text in model.texts if text.startswith("twin")]
    assert len(paid) == len(set(paid)) == 12


def test_text_that_was_shown_stays_exposed_when_it_is_imported_again(project):
    texts = [{"text": f"again {n}"} for n in range(4)]
    study = project(texts)
    study.connect("display=before_label")
    assert all(study.open(task)["predictions"] for task in study.ids[:3])
    delete_tasks(study, study.ids)
    study.stack.cli("set", study.id, "display=after_label")
    for task in study.add(texts):
        study.label(task, "Positive")
    assert figures(study.report()) == ([(1, 1), (0, 0)], {"twin_exposed": 3})


def test_tasks_that_become_twins_when_a_field_is_hidden_share_their_exposures(project):
    both = CONFIG.replace("<Choices", '<Text name="source" value="$source"/><Choices')
    study = project(twice(2), both)
    assert "twins" not in study.connect("display=before_label")
    assert study.open(study.ids[0])["predictions"]
    study.stack.cli("set", study.id, "display=after_label")
    config = study.call("GET", study.path)["label_config"]
    study.call(
        "PATCH", study.path, {"label_config": config.replace('<Text name="source" value="$source"/>', "")}
    )
    study.report()
    for task in study.ids[2:]:
        study.label(task, "Positive")
    assert figures(study.report()) == ([(1, 1), (0, 0)], {"twin_exposed": 1})


def test_remove_duplicated_tasks_changes_no_label_s_class(project, label_studio):
    study, other = project([{"text": f"moved {n % 2}"} for n in range(4)]), label_studio.second_person()
    study.connect("minimum_blind_sample=2")
    for task in study.ids[:2]:
        study.label(task, "Negative")
    study.stack.cli("set", study.id, "display=before_label")
    for task in study.ids[2:]:
        assert study.open(task, other)["predictions"]
        # As after unticking the suggestion and ticking it again.
        body = {"result": choices("Positive"), "lead_time": 2.0}
        study.call("POST", f"/api/tasks/{task}/annotations/", body, other)
    study.stack.cli("set", study.id, "display=blind_sample")
    assert figures(study.report()) == ([(2, 0), (2, 2)], {})
    delete_tasks(study, study.ids, "remove_duplicates")
    assert [len(task["annotations"]) for task in study.listed().values()] == [2, 2]
    assert figures(study.report()) == ([(2, 0), (2, 2)], {})


def test_choice_that_the_data_ticks_is_not_blind(project):
    config = (
        '<View><Text name="text" value="$text"/><Choices name="label" toName="text" value="$opts"/></View>'
    )
    options = [[{"value": "Alpha", "selected": ticked}, {"value": "Beta"}] for ticked in (True, False)]
    study = project([{"text": f"dynamic {n}", "opts": opts} for n, opts in enumerate(options)], config)
    assert f"open with a choice already made cannot be blind: 1 (ids {study.ids[0]})" in study.connect()
    assert "1 unlabelled tasks open with a choice" in study.admin("GET", "doctor").text
    for task in study.ids:
        study.label(task, "Alpha")
    assert figures(study.report()) == ([(1, 1), (0, 0)], {"preselected": 1})


def test_choice_that_the_config_ticks_is_not_blind(project):
    study = project(2, CONFIG.replace('value="Positive"', 'value="Positive" selected="true"'))
    assert "'Positive' is preselected" in study.connect()
    assert "'Positive' is preselected" in study.admin("GET", "doctor").text
    for task in study.ids:
        study.label(task, "Positive")
    assert figures(study.report()) == ([(0, 0), (0, 0)], {"preselected": 2})


def test_deleting_the_listed_disagreements_improves_nothing(project):
    study = project(6)
    study.connect()
    labels = {
        task: study.label(task, "Negative" if n < 2 else "Positive") for n, task in enumerate(study.ids)
    }
    assert figures(study.report()) == ([(6, 4), (0, 0)], {})
    for row in eventually(lambda: len(rows := study.admin("GET", "disagreements").json()) == 2 and rows):
        delete(study, f"/api/annotations/{labels[row['task']]}/")
    assert figures(study.report()) == ([(6, 4), (0, 0)], {})
    for task in study.ids[:2]:
        study.label(task, "Positive")
    assert figures(study.report()) == ([(6, 4), (0, 0)], {"repeat_label": 2})


def test_correction_while_the_dashboard_is_open_is_no_switch_after_a_reveal(project):
    study = project(1)
    study.connect()
    label = study.label(study.ids[0], "Negative")
    eventually(lambda: study.admin("GET", "disagreements").json())
    study.relabel(label, "Positive")
    report = study.report()
    assert (report["relabels"]["revealed"], figures(report)) == (0, ([(1, 0), (0, 0)], {}))


def test_skips_count_as_they_last_stood(project):
    study = project(3)
    study.connect()
    cancelled, resumed, taken_back = study.ids
    skip = study.label(cancelled, was_cancelled=True)
    delete(study, f"/api/annotations/{skip}/")
    study.label(cancelled, "Positive")
    skip = study.label(resumed, was_cancelled=True)
    study.call("PATCH", f"/api/annotations/{skip}/", {"was_cancelled": False, "result": choices("Negative")})
    label = study.label(taken_back, "Positive")
    study.call("PATCH", f"/api/annotations/{label}/", {"was_cancelled": True})
    assert figures(study.report()) == ([(2, 1), (0, 0)], {"skipped": 1})


def test_withdrawn_suggestion_is_outside_the_accept_rate(project):
    study = project(4)
    study.connect("display=before_label")
    study.action("retrieve_tasks_predictions", study.ids)
    study.label(study.ids[0], "Positive")
    study.stack.cli("set", study.id, "display=after_label")
    for task in study.ids[1:]:
        study.label(task, "Positive")
    report = study.report()
    assert (report["shown"]["n"], report["shown"]["accept_rate"]) == (4, 1.0)


def show_source(study):
    config = study.call("GET", study.path)["label_config"]
    more = config.replace("<Choices", '<Text name="source" value="$source"/><Choices')
    study.call("PATCH", study.path, {"label_config": more})


def test_label_moved_just_before_another_field_is_shown_counts_once(project, label_studio):
    study = project([{"text": "moved", "source": "shop"}] * 2)
    study.connect("minimum_blind_sample=1")
    study.label(study.ids[0], "Negative")
    body = {"result": choices("Positive"), "lead_time": 2.0}
    study.call("POST", f"/api/tasks/{study.ids[1]}/annotations/", body, label_studio.second_person())
    assert figures(study.report()) == ([(2, 1), (0, 0)], {})
    with study.stack.store.claims.hold(f"reconcile:{study.uid}"):
        delete_tasks(study, study.ids, "remove_duplicates")
        show_source(study)
    assert figures(study.report())[1] == {}


def test_deleted_text_keeps_its_arm_when_another_field_is_shown(project):
    rows = [{"text": f"back {n}", "source": "shop"} for n in range(16)]
    study = project([*rows, {"text": "stays", "source": "shop"}])
    study.connect("blind_rate=0.5", "minimum_blind_sample=0")
    was_blind = [task in study.arms()[0] for task in study.ids[:16]]
    delete_tasks(study, study.ids[:16])
    study.report()
    show_source(study)
    study.report()
    study.add(rows)
    study.report()
    tasks = sorted(study.stack.store.tasks.scan(study.uid), key=lambda task: task.id)
    assert [task.blind_from is not None for task in tasks[-16:]] == was_blind
