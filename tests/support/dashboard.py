"""The dashboard's settings form, without a browser."""

import re
from contextlib import contextmanager

import httpx


@contextmanager
def dashboard(study):
    """Gives a function that applies settings, as the Apply button does."""
    path = f"/projects/{study.id}/settings"
    with httpx.Client(base_url=study.stack.url, timeout=600) as session:
        session.post("/login", data={"password": study.stack.services.admin_login()[1]})
        token = re.search(r'name="token" value="([^"]+)"', session.get(path).text)[1]

        def apply(**values):
            response = session.post(path, data={"token": token, "confirmed": "", **values})
            assert response.status_code == 303, response.text

        yield apply
