"""The backend behind a proxy that serves it under /blind, as the nginx block in docs/dashboard.md does."""

import json
from html.parser import HTMLParser
from io import BytesIO

import httpx
import pytest
from werkzeug import Response
from werkzeug.exceptions import NotFound
from werkzeug.middleware.http_proxy import ProxyMiddleware

from backend.environment import Environment
from backend.web.app import create_app
from tests.support import eventually
from tests.support.receiver import Receiver
from tests.support.stack import Stack
from tests.support.stand_in_studio import StandInStudio
from tests.support.wire import annotation


class Studio(StandInStudio):
    def _answer(self, request):
        if request.path != "/api/projects/":
            return super()._answer(request)
        listed = {
            "count": 1,
            "next": None,
            "results": [self.settings] * (request.args.get("page", "1") == "1"),
        }
        return Response(json.dumps(listed), mimetype="application/json")


class Page(HTMLParser):
    """`forms` have an address, a method and the fields that are filled in."""

    def __init__(self, response):
        super().__init__()
        self.url, self.links, self.forms = response.url, [], []
        if response.headers["content-type"].startswith("text/html"):
            self.feed(response.text)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.links += [self.url.join(given[name]) for name in ("href", "src", "data-health") if name in given]
        if tag == "form":
            self.forms.append((self.url.join(given.get("action", "")), given.get("method", "get"), {}))
        elif tag == "input" and given.get("value") and given.get("type") != "checkbox":
            self.forms[-1][2][given["name"]] = given["value"]


@pytest.fixture(scope="module")
def site(tmp_path_factory, model_server):
    """A project that was connected through the proxy, and an admin's browser."""
    model_server.reset()
    with (
        Studio(0) as studio,
        Stack(tmp_path_factory.mktemp("sub-path"), studio.variables | model_server.variables) as stack,
    ):
        headers = {"X-Forwarded-Prefix": "/blind"}
        rule = {"target": stack.url, "remove_prefix": True, "host": None, "headers": headers}
        passing = ProxyMiddleware(NotFound(), {"/blind/": rule}, timeout=100)

        def forward(request):
            # The receiver has read the body already.
            return Response.from_app(passing, request.environ | {"wsgi.input": BytesIO(request.get_data())})

        with (
            Receiver(forward, record=False) as proxy,
            httpx.Client(headers={"Origin": proxy.url}, follow_redirects=True, timeout=100) as browser,
        ):
            studio.add(200)
            root = f"{proxy.url}/blind"
            form = browser.get(f"{root}/connect")
            page = Page(browser.post(form.url, data={"password": stack.services.admin_login()[1]}))
            address, _, fields = page.forms[-1]
            assert (address, fields["url"]) == (f"{root}/connect", root)
            assert "is connected" in browser.post(address, data=fields | {"project": 1}).text
            yield studio, stack, browser, root


def test_label_studio_reaches_the_ml_routes_and_the_webhook(site):
    studio, stack, browser, root = site
    (backend,), (hook,) = (studio.kept[kind].values() for kind in ("ml", "webhooks"))
    assert (backend["url"], hook["url"]) == (root, f"{root}/webhook")
    uid, tasks = stack.store.studies.uid_of(1), [*studio.tasks.values()][:60]
    body, login = {"project": uid, "tasks": tasks}, stack.services.ml_login()
    results = httpx.post(f"{root}/predict", json=body, auth=login, timeout=100).json()["results"]
    blind = {task.id for task in stack.store.tasks.scan(uid) if task.blind_from is not None}
    assert any(results) and not any(r for r, task in zip(results, tasks, strict=True) if task["id"] in blind)

    for task in tasks:
        made = studio.store(
            task, "annotations", annotation(task, "Positive" if task["id"] % 9 else "Neutral")
        )
        body = {"action": "ANNOTATION_CREATED", "project": studio.settings, "annotation": made, "task": task}
        assert httpx.post(hook["url"], json=body, headers=hook["headers"]).json() == {"stored": True}
    assert eventually(lambda: browser.get(f"{root}/api/projects/1/report").json()["blind"]["n"])


def test_every_link_form_and_redirect_stays_under_the_path(site):
    studio, stack, browser, root = site
    routes = create_app(environment=Environment(stack.variables), worker=False).url_map
    waiting, seen, reached = [(httpx.URL(f"{root}/"), "get", None)], set(), set()
    waiting += [(httpx.URL(f"{root}/projects/1/{name}"), "get", None) for name in ("certify", "prelabel")]
    while waiting:
        address, method, fields = waiting.pop()
        address = address.copy_with(fragment=None)
        if (address, method) in seen or str(address).startswith(("data:", f"{studio.url}/")):
            continue
        seen.add((address, method))
        assert str(address).startswith(f"{root}/")
        if address.path.endswith("/logout") or (method == "post" and "token" not in fields):
            continue
        # No form is confirmed, so each shows what it would do or why it cannot.
        response = browser.request(method, address, data=fields or None)
        assert response.status_code in (200, 400) and str(response.url).startswith(f"{root}/"), address
        reached.add(routes.bind("").match(address.path.removeprefix("/blind"), method.upper())[0])
        page = Page(response)
        waiting += [*page.forms, *((link, "get", None) for link in page.links)]
    pages = {
        r.endpoint for r in routes.iter_rules() if "GET" in r.methods and not r.endpoint.startswith("api.")
    }
    assert pages - reached == {"dashboard.login", "metrics.metrics"}
    assert {"api.report", "api.export", "api.final", "api.card", "ml.health"} <= reached


def test_a_wrong_address_leads_back_under_the_path(site):
    *_, browser, root = site
    response = browser.get(f"{root}/nothing", headers={"Accept": "text/html"})
    assert response.status_code == 404 and Page(response).links[-1] == f"{root}/"


@pytest.mark.parametrize(
    ("wanted", "given"),
    [("/blind/projects/1/undo?round=2",) * 2, ("/projects/1", "/blind/"), ("/blinder/", "/blind/")],
)
def test_session_belongs_to_the_path_from_signing_in_to_logging_out(site, wanted, given):
    _, stack, _, root = site
    with httpx.Client() as browser:
        password = {"password": stack.services.admin_login()[1]}
        response = browser.post(f"{root}/login", params={"next": wanted}, data=password)
        assert response.headers["location"] == given
        assert [cookie.path for cookie in browser.cookies.jar] == ["/blind"]
        address, _, fields = Page(browser.get(f"{root}/")).forms[0]
        assert browser.post(address, data=fields, headers={"Origin": stack.url}).status_code == 403
        assert browser.post(address, data=fields).headers["location"] == "/blind/login"
        assert browser.get(f"{root}/").headers["location"] == "/blind/login"


@pytest.mark.parametrize("prefix", ["//a.test", "blind", "/\\a.test", "http://a.test", "/a; Domain=a.test"])
def test_prefix_that_is_no_plain_path_is_refused(site, prefix):
    response = httpx.get(site[1].url, headers={"X-Forwarded-Prefix": prefix})
    assert response.status_code == 400 and "must be a plain path" in response.json()["error"]


def test_forwarded_address_does_not_lift_the_limit_on_failed_logins(own_stack):
    def guess(number):
        headers = {"X-Forwarded-For": f"192.0.2.{number}"}
        return httpx.post(f"{own_stack.url}/login", data={"password": "x"}, headers=headers).status_code

    assert [*map(guess, range(11))] == [401] * 10 + [429]
