"""A simulated admin on the dashboard, in Chromium and without a browser."""

import re
from contextlib import contextmanager

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.browser import new_page

LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 375, "height": 740}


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


def press(page, name):
    """Tabs to the link or button, and presses Enter."""
    for _ in range(200):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent.trim()") == name:
            with page.expect_navigation():
                return page.keyboard.press("Enter")
    pytest.fail(f"{name} cannot be reached by keyboard")


@contextmanager
def signed_in(browser, stack, path=""):
    """A page on which no script of anyone else's ran, and nothing of ours was refused or failed."""
    page, faults = new_page(browser), []
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page.goto(stack.url + path)
    expect(page.get_by_label("Admin password")).to_be_focused()
    page.keyboard.type(stack.services.admin_login()[1])
    with page.expect_navigation():
        page.keyboard.press("Enter")
    try:
        yield page
    finally:
        page.context.close()
    assert faults == []


def look(page, file, audit=False):
    """Checks what holds for every page, takes its picture at both widths, and gives its text."""
    for name, size, screens in (("phone", PHONE, 2), ("laptop", LAPTOP, 1)):
        page.set_viewport_size(size)
        page.screenshot(path=f"{file}-{name}.png", full_page=True)
        width, height = page.evaluate("[document.documentElement.scrollWidth, document.body.scrollHeight]")
        assert width <= size["width"], file
        if page.locator(".overview").count():
            assert height <= screens * size["height"], (file, name)
    if audit:
        found = (
            Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
        )
        assert [
            (v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] in ("serious", "critical")
        ] == []
    text = " ".join("".join(page.locator("main > :not(script)").all_text_contents()).split())
    assert "`" not in text and "blind-policy " not in text, text
    return text
