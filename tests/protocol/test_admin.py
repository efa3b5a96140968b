import re

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from backend.bootstrap import Services
from backend.environment import Environment
from backend.web.app import create_app
from blind_policy.errors import UserError
from tests.support.wire import WireStudy, task


def session(stack):
    client = httpx.Client(base_url=stack.url)
    assert client.post("/login", data={"password": stack.services.admin_login()[1]}).status_code == 303
    return client


def test_every_route_but_health_and_login_needs_its_own_credentials(study, stack):
    s = study([task()])
    routes = create_app(environment=Environment(stack.variables), worker=False).url_map.iter_rules()
    paths = {
        (method, re.sub(r"<any\((\w+).*>", r"\1", rule.rule).replace("<int:project>", str(s.number)))
        for rule in routes
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }
    assert len(paths) > 30
    with httpx.Client(base_url=stack.url, headers=s.secret) as holder_of_the_webhook_secret:
        for method, path in paths - {("GET", "/health"), ("GET", "/login"), ("POST", "/webhook")}:
            response = holder_of_the_webhook_secret.request(method, path)
            assert response.status_code == 401 or response.headers.get("location", "").startswith("/login"), (
                path,
                response.text,
            )
    assert s.http.get(f"/api/projects/{s.number}/report").status_code == 401
    assert httpx.post(f"{stack.url}/predict", auth=stack.services.admin_login()).status_code == 401
    stack.store.redis.delete("bp:logins:127.0.0.1")


def test_admin_password_may_not_be_the_one_that_label_studio_holds():
    with pytest.raises(UserError, match="must differ"):
        Services(
            Environment({"BASIC_AUTH_PASS": "x", "BLIND_POLICY_ADMIN_PASSWORD": "x"}), "redis://localhost"
        )


def test_forms_need_their_token_and_their_own_site(study, stack):
    s, client = study([task()]), session(stack)
    path = f"/projects/{s.number}/settings"
    token = re.search(r'name="token" value="(.*?)"', client.get(path).text)[1]
    form = {"digest_every": "7", "confirmed": "yes"}
    assert client.post(path, data=form).status_code == 403
    for headers in ({"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}):
        assert client.post(path, data=form | {"token": token}, headers=headers).status_code == 403
        assert (
            client.post(
                f"/api/projects/{s.number}/undo", headers=headers, auth=stack.services.admin_login()
            ).status_code
            == 403
        )
    assert client.patch(f"/api{path}", json={"digest_every": 7}).status_code == 401
    assert client.get(f"/api{path}").json()["digest_every"] == 500
    assert client.post(path, data=form | {"token": token}).status_code == 303
    assert client.get(f"/api{path}").json()["digest_every"] == 7
    assert "must be a whole number" in client.post(path, data={"digest_every": "x", "token": token}).text


def test_failed_logins_are_limited_and_good_ones_are_not(own_stack):
    login, metrics = own_stack.services.admin_login(), f"{own_stack.url}/metrics"
    with httpx.Client() as client:
        assert {client.get(metrics, auth=login).status_code for _ in range(15)} == {200}
        assert [
            client.post(f"{own_stack.url}/login", data={"password": "x"}).status_code for _ in range(11)
        ] == [401] * 10 + [429]
        assert client.get(metrics, auth=login).status_code == 429


@pytest.mark.parametrize(
    "name", ["notify_url", "source_url", "budget", "model", "auto_handoff", "confidence"]
)
def test_extra_params_cannot_set_what_is_the_admins(study, name):
    assert "cannot be set in extra params" in study().setup({name: "1"}).reason_phrase


def test_metrics_hold_the_reports_numbers(own_stack):
    s = WireStudy(own_stack.services, own_stack.url, [task()], display="before_label")
    s.predict(*s.tasks)
    s.submit(s.tasks[0], "Positive", origin="prediction")
    s.report()
    text = httpx.get(f"{own_stack.url}/metrics", auth=own_stack.services.admin_login()).text
    samples = {
        (x.name, x.labels.get("arm")): x.value
        for f in text_string_to_metric_families(text)
        for x in f.samples
    }
    assert samples["blind_policy_labels", "shown"] == samples["blind_policy_model_calls_total", None] == 1
    assert ("blind_policy_agreement", "blind") not in samples


def test_oversized_request_is_refused_unread(study, stack):
    s = study()
    with httpx.Client(auth=stack.services.admin_login()) as client:
        response = client.patch(
            f"{stack.url}/api/projects/{s.number}/settings", json={"instructions": "x" * 2_200_000}
        )
    assert (response.status_code, response.json()["error"]) == (413, "The request is larger than 2 MB.")


@pytest.mark.parametrize(
    ("wanted", "given"),
    [
        ("/projects/1/undo?round=2", "/projects/1/undo?round=2"),
        *((x, "/") for x in ("//a.test", "/\\a.test", "http://a.test", "/\t/a.test")),
    ],
)
def test_signing_in_leads_only_to_our_own_pages(stack, wanted, given):
    password = {"password": stack.services.admin_login()[1]}
    assert (
        httpx.post(f"{stack.url}/login", params={"next": wanted}, data=password).headers["location"] == given
    )
