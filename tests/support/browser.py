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
    context = browser.new_context(**{"viewport": {"width": 1280, "height": 720}, **options})
    context.set_default_timeout(60_000)
    context.route(
        lambda url: "//127.0.0.1" not in url and not url.startswith("file:"), lambda route: route.abort()
    )
    return context.new_page()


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

    @property
    def notice(self):
        return self.page.locator("#blind-policy-notice")

    @contextmanager
    def following(self, link):
        """Clicks a link of the notice, and works in the browser tab that it opens."""
        with self.page.expect_popup() as opened:
            self.notice.get_by_role("link", name=link, exact=True).click()
        stream, self.page = self.page, opened.value
        yield
        self.page.close()
        self.page = stream

    def rows(self, count):
        """The texts in the Data Manager's table."""
        rows = self.page.locator(".lsf-table-row")
        expect(rows).to_have_count(count)
        return [
            [text for text in row.locator(".lsf-table__cell").all_inner_texts() if text] for row in rows.all()
        ]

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
