"""Simulated annotators who do nothing but Label All Tasks, each in a Chromium of their own."""

import time
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import TimeoutError as PageTimeout

from tests.support.browser import Annotator, chromium

_NEXT_TEXT = """seen => {
  const text = document.querySelector(".lsf-main-view .lsf-htx-richtext")?.innerText.trim();
  return text !== seen && document.querySelector(".lsf-main-view input[type=checkbox]") && text;
}"""


def work_the_stream(study, logins, truths, going):
    """`truths` are by text. Gives each person's texts, with what was ticked when the task opened."""

    def work(login):
        met, text = [], ""
        with chromium() as browser:
            person = Annotator(browser, study.server.url, login)
            person.stream(study.id)
            while going():
                try:
                    text = person.page.wait_for_function(
                        _NEXT_TEXT, arg=text, polling=50, timeout=20_000
                    ).json_value()
                except PageTimeout:
                    # As a person would whose page is stuck.
                    person.page.screenshot(path=study.stack.folder / f"stuck-{time.time():.0f}.png")
                    assert len([*study.stack.folder.glob("stuck-*.png")]) < 10
                    person.stream(study.id)
                    continue
                met.append((text, person.ticked()))
                # People take longer than this, and the editor ignores a click that comes at once.
                time.sleep(0.2)
                person.tick(truths[text])
                person.press("Submit")
        return met

    with ThreadPoolExecutor(len(logins)) as pool:
        return [*pool.map(work, logins)]
