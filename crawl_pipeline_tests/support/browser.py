"""Dagster's UI in Chromium, on a laptop's screen."""

import re
import tempfile
from contextlib import contextmanager
from urllib.parse import urlsplit

import yaml

from crawl_pipeline_tests.support.processes import require

PATIENCE_MS = 120_000
# With no GPU, drawing a spinner takes much of a core from the run that it waits for.
_STILL_SPINNERS = """{
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("*, ::before, ::after { animation-iteration-count: 1 !important }");
    document.adoptedStyleSheets = [sheet];
}"""


@contextmanager
def browser_at(url):
    from playwright.sync_api import expect, sync_playwright

    chromium = require("chromium", "chromium-browser", how="`apt-get install chromium`")
    with tempfile.TemporaryDirectory() as profile, sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        # With a profile, Chromium keeps the UI's compiled scripts from one page to the next.
        browser = playwright.chromium.launch_persistent_context(
            profile,
            executable_path=chromium,
            args=[loopback_only, "--disable-gpu"],
            base_url=url,
            viewport={"width": 1280, "height": 800},
        )
        browser.add_init_script(_STILL_SPINNERS)
        (tab,) = browser.pages
        tab.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        yield Browser(tab, expect)
        browser.close()


class Browser:
    def __init__(self, tab, expect):
        self.tab, self.expect = tab, expect

    def sees(self, text):
        """It is on the screen, with no scrolling."""
        self.expect(self.tab.get_by_text(text).last).to_be_in_viewport()

    def open_job(self, job, view):
        self.tab.goto(f"/locations/crawl_pipeline/jobs/{job}/{view}")

    def open_launchpad(self, job, run_config=None):
        self.open_job(job, "playground")
        editor = self.tab.locator(".CodeMirror").first
        self.expect(editor).to_contain_text("config")
        if run_config:
            text = run_config if isinstance(run_config, str) else yaml.safe_dump(run_config)
            editor.evaluate("(editor, text) => editor.CodeMirror.setValue(text)", text)
            # The editor hands its text on after a pause in the typing.
            self.tab.wait_for_timeout(1_500)

    def launch(self, ends_with="RUN_SUCCESS"):
        self._start_run(self.tab.get_by_role("button", name="Launch Run"), ends_with)

    def re_execute(self, choice, ends_with="RUN_SUCCESS"):
        button = self.tab.get_by_role("button", name="Re-execute")
        button.locator("xpath=following::button[1]").click()
        self._start_run(self.tab.get_by_text(choice, exact=True), ends_with)

    def _start_run(self, button, ends_with):
        before = urlsplit(self.tab.url).path
        button.click()
        self.tab.wait_for_url(lambda url: "/runs/" in url and before not in url)
        # The last run's log stays on the screen until the page has changed too.
        short_id = self.tab.url.split("/runs/")[1][:8]
        self.sees(re.compile(rf"Runs\s*/\s*{short_id}"))
        self.sees(ends_with)
        self.sees("Process for run exited")

    def run(self, job, run_config, ends_with="RUN_SUCCESS"):
        self.open_launchpad(job, run_config)
        self.launch(ends_with)

    def open_check(self, queue, check):
        self.tab.goto(f"/assets/{queue}?view=checks&checkDetail={check}")

    def red_queues(self):
        """Count the queues that the Catalog's list shows as failed."""
        self.tab.goto("/assets")
        self.expect(self.tab.get_by_text("Materialized", exact=True)).to_have_count(2)
        return self.tab.get_by_label("check_failed").count()
