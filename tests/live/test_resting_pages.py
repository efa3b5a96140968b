"""Pages that read every task refresh seldom on a large study. Label Studio is the stand-in."""

from playwright.sync_api import expect

from tests.faults.test_rounds import new_study, perfect  # noqa: F401
from tests.support.dashboard import signed_in


def fetches(page, address):
    return page.expect_request(lambda request: (request.resource_type, request.url) == ("fetch", address))


def test_open_page_neither_rereads_a_large_study_nor_exports_it_every_moment(new_study, browser):  # noqa: F811
    study = new_study(perfect(2000))
    health, shares = (study.stack.url + path for path in ("/health", "/projects/1/dataset/shares"))
    with signed_in(browser, study.stack, "/projects/1/dataset/anchored") as page:
        expect(page.locator("#live")).to_have_attribute("data-rest", "1")

        # The page's clock stands still, so its rest lasts until the clock is set on.
        page.clock.set_fixed_time("2030-01-01T00:00:00")
        with fetches(page, health):
            page.goto(shares)
        with fetches(page, shares):
            page.clock.set_fixed_time("2030-01-01T00:00:01")

        for task in study.studio.tasks.values():
            task["data"]["half"] = task["id"] % 2
        page.goto(f"{shares}?by=half")
        expect(page.get_by_role("heading", name="Class shares")).to_be_visible()
        expect(page.locator("#live")).to_have_count(0)
