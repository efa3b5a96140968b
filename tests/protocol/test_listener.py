import httpx
import pytest

from backend.label_studio.installation import SECRET_HEADER
from tests.support import CONFIG, ROOT, capture, eventually
from tests.support.wire import annotation, task, updated


def test_repeated_and_reordered_events_give_the_report_of_those_in_order(study):
    reports = []
    for order in ([0, 1], [1, 0], [1, 0, 0, 1]):
        s = study([task()], blind_rate=1)
        (one,) = s.tasks
        s.predict(one)
        eventually(lambda s=s, one=one: s.records()[one["id"]].answers)
        made = annotation(one, "Negative")
        events = [("ANNOTATION_CREATED", made), ("ANNOTATION_UPDATED", updated(made, "Positive"))]
        for action, body in map(events.__getitem__, order):
            s.webhook(action, annotation=body, task=one)
        reports.append({**s.report(), "project": None})
    assert reports[0] == reports[1] == reports[2]
    assert (reports[0]["blind"]["n"], reports[0]["blind"]["agree"]) == (1, 0)


def test_every_recorded_webhook_is_taken_and_leaves_no_secret_behind(study, stack):
    s = study()
    for path in sorted((ROOT / "tests/captures").glob("webhook-*.json")):
        body = capture(path.name)
        body["project"] |= {"token": "PROJECT-TOKEN", "task_data_password": "DATA-PASSWORD"}
        s.webhook(**body)
    excluded = s.report()["excluded"]
    assert (excluded["skipped"], excluded["copied_from_prediction"], excluded["first_version_lost"]) == (
        1,
        3,
        1,
    )
    written = b"".join(path.read_bytes() for path in stack.folder.rglob("*") if path.is_file())
    assert b"ANNOTATION_UPDATED" in written
    assert b"PROJECT-TOKEN" not in written and b"DATA-PASSWORD" not in written


def test_each_route_takes_only_its_own_credentials(study, stack):
    s, other = study(), study()
    ml, admin = stack.services.ml_login(), stack.services.admin_login()
    hook = {"action": "PROJECT_UPDATED", "project": {"id": s.number, "created_at": "2027-01-02T17:09:23Z"}}
    calls = {
        "ml": [
            ("POST", "/setup", {"project": s.uid, "schema": CONFIG}),
            ("POST", "/predict", capture("predict.json")),
        ],
        "hook": [("POST", "/webhook", hook)],
        "admin": [("GET", f"/api/projects/{s.number}/report", None)],
    }
    keys = {
        "ml": {"auth": ml},
        "admin": {"auth": admin},
        "hook": {"headers": s.secret},
        "none": {},
        "wrong": {"auth": (ml[0], "é")},
        "other project": {"headers": other.secret},
        "wrong secret": {"headers": {SECRET_HEADER: f"{s.uid}:"}},
    }
    for needed, requests in calls.items():
        for method, path, body in requests:
            for name, key in keys.items():
                response = httpx.request(method, stack.url + path, json=body, **key)
                if (needed, name) == ("hook", "ml"):
                    assert response.json() == {"stored": False}
                else:
                    assert response.status_code == (200 if name == needed else 401), (path, name)


@pytest.mark.parametrize("path", ["/setup", "/predict", "/webhook"])
@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"project": 1}', b'{"project": "\xff"}', b'{"x":' + b"[" * 99_999]
)
def test_malformed_request_gets_a_sentence(study, path, body):
    s = study()
    response = s.http.post(path, content=body, headers=s.secret)
    assert response.status_code == 400
    assert response.json()["error"].startswith(("The request is ", "The webhook is "))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"extra_params": {"display": "after_label", "blind_rate": 0}}, "blind_rate must be"),
        ({"extra_params": '{"displai\\r\\nX: é": 1}'}, "There is no setting"),
        ({"extra_params": {"display": "after_label"}, "config": "<View/>"}, "nothing to suggest"),
    ],
)
def test_refused_setup_says_why_in_its_status_line_and_changes_nothing(study, given, cause):
    s = study()
    before = s.store.studies.get(s.uid)
    response = s.setup(**given)
    assert response.status_code == 400 and cause in response.reason_phrase
    assert s.store.studies.get(s.uid) == before


def test_event_that_always_fails_blocks_nothing(study, stack):
    s = study([task()])
    broken = stack.store.redis.xadd("bp:{events}:stream", {"event": b"not an event"})
    s.submit(s.tasks[0], was_cancelled=True)
    eventually(lambda: s.records()[s.tasks[0]["id"]].labels, 4)
    stack.store.redis.xclaim("bp:{events}:stream", "workers", "workers", 0, [broken], idle=9999, retrycount=4)
    assert s.report()["excluded"] == {"skipped": 1}
    assert stack.store.redis.xlen("bp:{events}:set-aside") == 1
