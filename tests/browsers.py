"""Chromium at a phone's width, with an accessibility check."""

from pathlib import Path

import pytest
from conftest import ROOT, program, required
from playwright.sync_api import sync_playwright

NASTY = "<script>alert(1)</script><b>体育"
WIDTH = 380
AXE = ROOT / ".tools/node_modules/axe-core/axe.min.js"


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """It must meet no error, run no stray script and ask nothing of the internet."""
    page, faults = browser.new_page(viewport={"width": WIDTH, "height": 800}, has_touch=True), []
    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("console", lambda said: "Security" in said.text and faults.append(said.text))
    own = ("file:", "data:", "blob:", "http://127.0.0.1")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    assert not faults
    page.close()


def assert_accessible(page, scheme="light"):
    """It fits the screen, and axe-core finds nothing against WCAG 2.2 at level AA."""
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH
    page.emulate_media(color_scheme=scheme)
    page.evaluate(required(AXE.exists() and AXE, "axe-core").read_text("utf-8"))
    levels = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
    check = "runOnly => axe.run({runOnly, resultTypes: ['violations']}).then(r => r.violations)"
    faults = [(v["id"], v["nodes"][0]["failureSummary"]) for v in page.evaluate(check, levels)]
    assert not faults, faults


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    return Path(download.value.path()).read_bytes()


def rows_of(table):
    return table.locator("tbody tr").evaluate_all(
        "rows => rows.map(row => Array.from(row.cells, cell => cell.textContent))"
    )
