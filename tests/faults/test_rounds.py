"""Rounds from start to end, with simulated annotators on the stand-in Label Studio."""

import json
from functools import partial

import httpx
import pytest
from msgspec.structs import replace

from backend.handoff import rounds
from backend.store.migrations import upgrade_study
from backend.sync.changes import change_round
from blind_policy.certification.rounds import new_round
from blind_policy.errors import UserError
from blind_policy.study import Evidence
from tests.method.world import World
from tests.support import CONFIG, eventually
from tests.support.partial_rounds import RARE, Row, corpus
from tests.support.stack import Stack
from tests.support.stand_in_round import Study
from tests.support.stand_in_studio import StandInStudio


@pytest.fixture
def new_study(tmp_path, model):
    with StandInStudio(0) as studio, Stack(tmp_path, studio.variables | model.variables) as stack:
        yield partial(Study, studio, stack, model)


def half_easy(size, name="t"):
    hard = Row("", "Negative", "Positive", 0.6)
    return [
        (hard._replace(human="Positive", confidence=0.99) if n % 2 else hard)._replace(text=f"{name} {n}")
        for n in range(size)
    ]


def perfect(size):
    return [Row(f"t {n}", "Positive", "Positive", 0.9) for n in range(size)]


def test_partial_round_is_certified_handed_over_proved_audited_and_undone(new_study, tmp_path):
    study = new_study(half_easy(1000))
    cli = study.stack.cli
    assert "while people label the riskiest" in cli("certify", 1, "--dry-run") and not study.status().round
    cli("certify", 1)
    certified = study.work()
    assert (certified.status, certified.errors_allowed, certified.queue) == ("certified", 50, [])
    assert certified.covered > 280 and len(certified.advice) == 1

    # More labelling takes tasks from the model, and never the certificate.
    for _ in range(4):
        study.label(study.unlabelled()[:45])
        assert (status := study.status()).status == "certified" and len(status.advice) == 1
    assert "at most 50 of the round's 1,000 tasks" in study.certificate(1)["claim"]

    cli("handoff", 1)
    machine = study.by_machine()
    assert len(machine) == status.covered - 20
    assert sum(study.row(n).human != study.row(n).model for n in machine) <= 50
    cli("export", 1, "-o", file := tmp_path / "dataset.json")
    proof = study.certificate(1)
    assert proof == study.certificate(file, REDIS_URL="") and proof["holds"]
    assert (
        proof["counts"]["low"] == 1 - 50 / status.covered and proof["estimated"]["recall"]["Negative"] > 0.8
    )
    assert "Estimated, and not certified" in cli("certificate", file)
    live, from_file = (json.loads(cli("report", x, "--format", "json")) for x in (1, file))
    assert live | {"checked_at": 0} == from_file | {"checked_at": 0}
    # The tasks that were picked for their risk would make the model look worse than it is.
    assert sum(one["n"] for one in live["classes"].values()) == 40

    forged = {
        "a bet": lambda draws: draws[-1]["bets"].__setitem__(0, 5),
        "a salt": lambda draws: draws[-1].update(salt="other"),
        "the order": lambda draws: draws[-1]["keys"].reverse(),
        "the pool": lambda draws: draws[-1].update(pool=60),
    }
    for forge in forged.values():
        tasks = json.loads(file.read_text())
        forge(tasks[0]["blind_policy"]["header"]["study"]["rounds"][0]["draws"])
        (tmp_path / "forged.json").write_text(json.dumps(tasks))
        assert "not those that its salts" in cli("certificate", tmp_path / "forged.json", ok=False)

    audit = study.status().queue
    study.rows |= {study.row(n).text: study.row(n)._replace(human=RARE) for n in audit}
    study.label(audit)
    assert len(audit) == 20 and study.status().status == "revoked"
    assert f"Removed {len(machine)} machine labels" in cli("handoff", 1, "--undo")
    assert not any(task["predictions"] for task in study.studio.tasks.values())
    assert study.studio.settings["sampling"] == "Sequential sampling"


def test_rare_class_survives_the_handoff_and_a_protected_one_is_in_the_claim(new_study):
    # The claim may be false by chance. Where every rare text gives itself away, the round has a wide margin.
    study = new_study(corpus(3, 1200, 0.99, rare=0.06, signal=1), protect="neutral")
    with pytest.raises(UserError, match="'neutral', which is no class"):
        study.certify()
    study.stack.cli("set", 1, f"protect={RARE}")
    assert "Only a partial round" in study.stack.cli("certify", 1, "--whole", ok=False)
    study.certify(None)
    study.work()
    study.stack.cli("handoff", 1)
    missed = [n for n in study.by_machine() if study.row(n).human == RARE != study.row(n).model]
    assert (
        len(missed) <= 0.2 * sum(row.human == RARE for row in study.rows.values()) < len(study.by_machine())
    )
    proof = study.certificate(1)
    assert proof["claim"].endswith("Recall is at least 80.0% for Neutral.") and proof["protected"] == [RARE]


def test_batch_gets_its_own_round_without_the_audit_or_the_leftovers(new_study):
    rows = half_easy(600)
    # Tasks that the model cannot answer are left over by any round.
    rows += [Row(f"odd {n}", "Negative", "no such class", 0.5) for n in range(30)]
    study = new_study(rows)
    study.certify()
    study.work()
    study.stack.cli("handoff", 1)
    audit = study.status().queue
    assert "audit is still open" in study.stack.cli("certify", 1, ok=False)

    batch = study.add(half_easy(400, "new"))
    assert "blind-policy certify 1" in study.status().advice[-1]
    study.certify()
    status = study.status()
    assert (status.round, status.population, status.errors_allowed, status.queue[:20]) == (2, 400, 20, audit)
    assert study.work(batch).covered > 30
    study.stack.cli("handoff", 1)
    first, second = study.certificate(1, "--round", 1), study.certificate(1)
    assert (first["round"], second["round"], second["alpha"]) == (1, 2, first["alpha"])

    study.rows |= {study.row(n).text: study.row(n)._replace(human=RARE) for n in audit}
    study.label(audit)
    assert (
        study.status().status == "handed_off"
        and "revoked the certificate of round 1" in study.status().advice[-1]
    )


@pytest.mark.parametrize("partial", [False, True])
def test_no_task_of_an_open_round_gets_a_suggestion_until_it_is_over(new_study, partial):
    study = new_study(perfect(600), display="before_label")
    study.certify(partial)

    def suggested():
        body = {"project": study.uid, "label_config": study.studio.settings["label_config"]}
        body["tasks"] = [study.studio.tasks[number] for number in study.ids[-100:]]
        reply = httpx.post(
            f"{study.stack.url}/predict", json=body, auth=study.services.ml_login(), timeout=60
        )
        return sum(map(bool, reply.json()["results"]))

    assert suggested() == 0
    study.stack.cli("set", 1, "confidence=0.99")
    assert study.status().status == "stale" and suggested() == 100
    assert not any(task["predictions"] for task in study.studio.tasks.values())


def test_skips_and_tasks_that_nobody_labels_do_not_stall_the_round(new_study):
    study = new_study(half_easy(600))
    study.certify()
    first = study.status().queue
    absent, skipped = first[:3], first[3:6]
    study.label(skipped, was_cancelled=True)

    def wave():
        status = study.status()
        free = [n for n in status.queue if n not in (*absent, *skipped)]
        # With no marked task left, the stream gives out any other.
        study.label(free or [n for n in study.unlabelled() if n not in absent][: 3 * status.collecting])
        return not status.collecting and status

    assert "3 tasks were skipped" in study.status().advice[0]
    assert eventually(wave, 200).covered > 80


def test_model_that_is_down_is_named_and_uses_no_round_up(new_study, model):
    study = new_study(perfect(300))
    working, model.behaviour = model.behaviour, lambda _: (401, {"error": {"message": "no"}})
    with pytest.raises(UserError, match="rejects the key"):
        study.certify()
    assert not study.status().round
    study.certify(False)
    for _ in range(2):
        study.label(study.status().queue)
    status = eventually(lambda: (s := study.status()).advice and "because" in s.advice[0] and s)
    assert status.collecting and len(status.advice) == 1
    assert (
        "100 labels are waiting for the model's answer, because the model server rejects" in status.advice[0]
    )
    model.behaviour = working
    eventually(lambda: study.status().status == "certified", 120)

    model.behaviour = lambda _: (400, {"error": {"message": "no"}})
    with pytest.raises(UserError, match=r"because the model server rejected the request.*certificate stands"):
        study.services.carry_out(study.uid, study.services.plan_handoff(study.uid))
    model.behaviour = working
    assert "Wrote 180 machine labels" in study.stack.cli("handoff", 1)
    study.stack.cli("handoff", 1, "--undo")
    said = study.stack.cli("report", 1)
    assert "undone" in said and "not started" not in said and "Tasks covered" not in said


def test_text_that_is_edited_leaves_the_pool(new_study):
    study = new_study(perfect(400))
    study.certify()
    study.work()
    edited, covered = study.unlabelled()[0], study.status().covered
    httpx.patch(f"{study.studio.url}/api/tasks/{edited}/", json={"data": {"text": "t edited"}})
    study.rows["t edited"] = Row("t edited", "Negative", "Positive", 0.9)
    study.stack.cli("handoff", 1)
    assert edited not in study.by_machine() and study.certificate(1)["counts"]["covered"] == covered - 1


@pytest.mark.parametrize("saved", [False, True])
def test_review_that_is_interrupted_leaves_a_certificate_that_can_be_proved(new_study, monkeypatch, saved):
    study = new_study(half_easy(600))
    study.certify()
    study.stack.kill()
    crashes = iter([True, False] * 6)

    def crash(*arguments):
        if next(crashes, False):
            if saved:
                change_round(*arguments)
            raise UserError("killed")
        return change_round(*arguments)

    monkeypatch.setattr(rounds, "change_round", crash)

    def wave():
        try:
            status = study.status()
        except UserError:
            return False
        study.label([*status.queue, *study.unlabelled()[:1]] if status.collecting else [])
        return not status.collecting

    eventually(wave, 200)
    assert study.certificate(1)["holds"]


@pytest.mark.parametrize(("state", "after"), [("collecting", "closed"), ("opening", "stale")])
def test_partial_round_of_format_1_stops_widening_and_keeps_what_it_passed(state, after):
    study = World(config=CONFIG).study
    passed = (Evidence(0, 200, 150, 1, 50, 1, 30.0, True, 0.9),) * (state == "collecting")
    old = replace(new_round(study, 0), state=state, cuts=(0.9, 0.8, None), passed=passed)
    assert upgrade_study(study.with_round(old), 1).rounds == (replace(old, state=after),)
