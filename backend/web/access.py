"""Who is the admin: a session for the dashboard, Basic authentication for the API."""

from urllib.parse import urlsplit

from flask import g, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, TooManyRequests, Unauthorized

from backend.store.credentials import LOCKOUT_SECONDS
from backend.web.context import same, services

# Cookies are shared between ports, and Label Studio is often on the same host.
COOKIE = "blind_policy_session"


def is_password(given: str | None) -> bool:
    credentials, address = services().store.credentials, request.remote_addr or ""
    if not credentials.may_try(address):
        raise TooManyRequests("Too many failed logins; wait five minutes.", retry_after=LOCKOUT_SECONDS)
    if right := same(given, services().admin_login()[1]):
        credentials.forgive(address)
    return right


def has_session() -> bool:
    cookie = request.cookies.get(COOKIE)
    g.token = cookie and services().store.credentials.form_token(cookie, services().admin_login()[1])
    return bool(g.token)


def refuse_other_sites() -> None:
    """Another port of this host is another site too: pages in Label Studio can hold anyone's HTML."""
    if request.method in ("GET", "HEAD"):
        return
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site not in ("same-origin", "none") if site else origin and urlsplit(origin).netloc != request.host:
        raise Forbidden("This request came from another site, or through a proxy that changes its Host.")


def require_form_token() -> None:
    if request.method == "POST" and not same(request.form.get("token"), g.token):
        raise Forbidden("This form is out of date; reload the page and try again.")


def require_admin() -> None:
    """A session may only read, which is what the dashboard's download links do."""
    refuse_other_sites()
    if request.method == "GET" and has_session():
        return
    given = request.authorization
    if not (given and given.type == "basic" and is_password(given.password) and given.username == "admin"):
        hint = "Log in as admin; `blind-policy password` prints the password."
        raise Unauthorized(hint, www_authenticate=WWWAuthenticate("basic", {"realm": "blind-policy"}))
