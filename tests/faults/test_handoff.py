"""A handoff while Label Studio fails, or others want its database."""

import pytest
from werkzeug import Response

from backend.handoff.handing_over import carry_out, hand_off
from backend.label_studio import LabelStudioError
from backend.progress import watched_by
from backend.sync.changes import change_study
from backend.sync.consequences import withdraw
from blind_policy.errors import UserError
from blind_policy.ledger import live_markers
from tests.support import choices, eventually
from tests.support.blind_queue import label_a_wave
from tests.support.stack import Stack
from tests.support.stand_in_studio import StandInStudio
from tests.support.wire import annotation

WRITES = {
    "/api/predictions/": "marker",
    "/api/projects/1/import/predictions": "import",
    "predictions_to_annotations": "conversion",
}


class Studio(StandInStudio):
    """`statuses` replace the replies to a handoff's next writes of each kind, after their work is done."""

    def __init__(self, seed):
        self.statuses, self.imports, self.handing_off = {}, [], lambda: False
        self.refuses_imports = None, 0
        super().__init__(seed)

    def _imported(self, request):
        self.imports.append(request.content_length)
        return super()._imported(request)

    def _answer(self, request):
        kind = WRITES.get(request.args.get("id", request.path))
        status, size = self.refuses_imports
        if status and kind == "import" and len(request.data) > size:
            return Response("<html>", status)
        response = super()._answer(request)
        # Before the handoff has its claim, a marker would be the worker's.
        if self.statuses.get(kind) and self.handing_off():
            return Response("<html>", self.statuses[kind].pop(0))
        return response


@pytest.fixture
def certified(tmp_path, model, request):
    tuning = {"pauses": (0, 0, 0), **getattr(request, "param", {})}
    with Studio(0) as studio, Stack(tmp_path, studio.variables | model.variables, **tuning) as stack:
        services, _ = stack.services, studio.add(1200)
        uid = services.connect(1, stack.url, {}).study.uid
        studio.handing_off = lambda: stack.store.claims.is_held(f"handoff:{uid}")
        services.open_round(uid, services.plan_round(uid, False))

        def agree(task):
            studio.store(task, "annotations", annotation(task, "Positive"))

        eventually(lambda: label_a_wave(studio, services, uid, agree))
        yield studio, services, uid, services.plan_handoff(uid)


def machine_labels_in(studio):
    assert (
        max(len(task[kind]) for task in studio.tasks.values() for kind in ("annotations", "predictions")) == 1
    )
    return sum(made["updated_by"] is None for task in studio.tasks.values() for made in task["annotations"])


def test_handoff_sits_out_server_errors_and_counts_each_label_once(certified):
    studio, services, uid, plan = certified
    studio.statuses = {"import": [500], "conversion": [500, 500]}
    written = hand_off(services.store, services.label_studio, uid, plan)
    assert written == machine_labels_in(studio) == plan.covered - plan.audit
    assert not any(studio.statuses.values())


@pytest.mark.parametrize(
    ("statuses", "refusal"), [([504], None), ([], 500)], ids=["cut off on a marker", "keeps failing"]
)
def test_handoff_that_gives_up_says_how_to_resume(certified, statuses, refusal):
    studio, services, uid, plan = certified
    studio.statuses, studio.refuses_imports = {"marker": [*statuses]}, (refusal, 0)
    with pytest.raises(LabelStudioError, match="`blind-policy handoff 1` resumes"):
        hand_off(services.store, services.label_studio, uid, plan)
    studio.refuses_imports = None, 0
    hand_off(services.store, services.label_studio, uid, services.plan_handoff(uid))
    assert machine_labels_in(studio) == plan.covered - plan.audit


def test_writes_that_outlast_the_proxy_are_awaited_and_not_sent_again(certified):
    studio, services, uid, plan = certified
    studio.statuses = {"import": [504], "conversion": [502]}
    written = hand_off(services.store, services.label_studio, uid, plan)
    assert written == machine_labels_in(studio) == plan.covered - plan.audit
    assert not any(studio.statuses.values()) and len(studio.imports) == 1


@pytest.mark.parametrize("certified", [{"outlast": 0}], indirect=True)
@pytest.mark.parametrize("status", [413, 504])
def test_import_that_the_proxy_does_not_let_through_is_sent_in_parts(certified, status):
    studio, services, uid, plan = certified
    studio.refuses_imports = status, 100_000
    written = hand_off(services.store, services.label_studio, uid, plan)
    assert written == machine_labels_in(studio) == plan.covered - plan.audit and len(studio.imports) > 1


def test_predictions_that_label_studio_drops_are_not_counted_as_written(certified, monkeypatch):
    studio, services, uid, plan = certified

    def drop_three(request):
        for prediction in request.json[3:]:
            studio.store(studio.tasks[prediction["task"]], "predictions", prediction)

    monkeypatch.setattr(studio, "_imported", drop_three)
    said, written = carry_out(services.store, services.label_studio, uid, plan), machine_labels_in(studio)
    assert written == plan.covered - plan.audit - 3
    assert said.startswith(f"Wrote {written:,} machine labels. 3 tasks got none and stay with people")


def test_handoff_whose_tasks_stay_unfinished_reports_no_success(certified, monkeypatch):
    studio, services, uid, plan = certified
    stuck = [task for task in studio.tasks.values() if not task["annotations"]][:30]
    for task in stuck:
        task["overlap"] = 2
    with monkeypatch.context() as patched, pytest.raises(UserError, match="still serves"):
        patched.setattr(studio, "_patch", lambda request, number: None)
        hand_off(services.store, services.label_studio, uid, plan)
    assert services.store.studies.get(uid).rounds[0].state == "handing_off"
    hand_off(services.store, services.label_studio, uid, services.plan_handoff(uid))
    assert all(task["is_labeled"] for task in stuck if task["annotations"])


def as_it_ends(action):
    """Runs `action` while the handoff still holds its claim, with over 1,000 tasks changed."""
    return watched_by(lambda what, done, total: what == "Writing labels" and done == total and action())


@pytest.mark.parametrize("rolled_back", [False, True])
def test_no_check_reads_everything_while_a_handoff_writes(certified, rolled_back):
    studio, services, uid, plan = certified
    studies, during = services.store.studies, {}

    def check():
        if rolled_back:
            studies.note_rollback(uid)
        during["before"] = studio.full_readings
        services.diagnose(uid)
        during.update(after=studio.full_readings, uncertain=studies.get(uid).uncertain_since is not None)

    with as_it_ends(check):
        hand_off(services.store, services.label_studio, uid, plan)
    assert (during["after"], during["uncertain"]) == (during["before"], rolled_back)
    eventually(lambda: studio.full_readings > during["after"] and studies.get(uid).uncertain_since is None)


def test_switch_to_after_label_withdraws_suggestions_during_a_handoff(certified):
    studio, services, uid, plan = certified
    (shown,), left = studio.add(1), []
    studio.store(shown, "predictions", {"model_version": plan.round.version, "result": choices("Positive")})
    services.reconcile(uid)

    def switch():
        change_study(services.store, uid, {"display": "after_label"})
        left.append(eventually(lambda: not shown["predictions"], 10))

    with as_it_ends(switch):
        hand_off(services.store, services.label_studio, uid, plan)
    assert left and machine_labels_in(studio) == plan.covered - plan.audit


@pytest.mark.parametrize("certified", [{"import_bytes": 100_000}], indirect=True)
def test_import_that_is_too_large_for_one_request_is_split(certified):
    studio, services, uid, plan = certified
    assert (
        hand_off(services.store, services.label_studio, uid, plan)
        == machine_labels_in(studio)
        == plan.covered - plan.audit
    )
    assert len(studio.imports) > 1 and max(studio.imports) <= 100_000


def test_end_of_a_round_spares_a_suggestion_that_an_open_task_has_just_got(tmp_path, model):
    with Studio(0) as studio, Stack(tmp_path, studio.variables | model.variables) as stack:
        services, _ = stack.services, studio.add(400)
        uid = services.connect(1, stack.url, {}).study.uid
        services.open_round(uid, services.plan_round(uid, False))
        task = eventually(lambda: next((t for t in studio.tasks.values() if t["predictions"]), None))
        known = eventually(
            lambda: [t for t in stack.store.tasks.scan(uid) if t.id == task["id"] and t.markers]
        )
        new = studio.store(task, "predictions", {"result": choices("Positive"), "model_version": "other"})
        withdraw(stack.store, services.label_studio, stack.store.studies.get(uid), known, live_markers)
        assert [p["id"] for p in task["predictions"] if p["result"]] == [new["id"]]
