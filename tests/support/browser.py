"""A simulated annotator in Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.project import LOGIN

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


def new_page(browser, **options):
    page = browser.new_context(**{"viewport": {"width": 1280, "height": 720}, **options}).new_page()
    page.set_default_timeout(60_000)
    page.route(
        lambda url: "//127.0.0.1" not in url and not url.startswith("file:"), lambda route: route.abort()
    )
    return page


class Annotator:
    def __init__(self, browser, url, login=LOGIN, **options):
        self.url = url
        self.page = new_page(browser, **options)
        self.page.goto(f"{url}/user/login/")
        self.page.fill("#email", login[0])
        self.page.fill("#password", login[1])
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")

    @property
    def editor(self):
        return self.page.locator(".lsf-main-view")

    def stream(self, project):
        self.page.goto(f"{self.url}/projects/{project}/data")
        self.page.get_by_role("button", name="Label All Tasks").click()

    def quick_view(self, project, task):
        self.page.goto(f"{self.url}/projects/{project}/data?task={task}")

    def sees(self, text):
        expect(self.editor.get_by_text(text, exact=True)).to_be_visible()
        expect(self.page.get_by_label("submit").or_(self.page.get_by_label("update")).first).to_be_visible()

    def sees_prefilled(self):
        """The editor draws its controls first, and fills them in a moment later."""
        expect(self.editor.locator("input:checked")).to_have_count(1)

    def ticked(self):
        return [box.get_attribute("name") for box in self.editor.locator("input:checked").all()]

    def tick(self, choice):
        self.editor.locator(f'input[name="{choice}"]').click()

    def press(self, button):
        def saved(response):
            return "/annotations" in response.url and response.request.method in ("POST", "PATCH")

        with self.page.expect_response(saved) as response:
            self.page.locator(".lsf-bottombar button", has_text=button).first.click()
        assert response.value.ok
