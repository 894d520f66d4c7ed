"""The page in a browser: Chromium, or Firefox with `GPUCOMP_BROWSER=firefox`. Give `-m slow`.

For Firefox, run under `uv run --with playwright==1.61.0`. Playwright 1.66 sends a command,
`emulation.setMediaFeaturesOverride`, that Debian's Firefox 153 does not know.
"""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

_PATIENCE_MS = 90_000  # The first test may wait for the kernels to be compiled.
_PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}


@pytest.fixture(scope="package")  # Its event loop must not outlive these tests.
def context():
    kind = os.environ.get("GPUCOMP_BROWSER", "chromium")
    program = next(filter(None, map(shutil.which, _PROGRAMS[kind])), None)
    if program is None:
        pytest.skip(f"{kind} is not on PATH")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        if kind == "firefox":  # This channel drives a stock Firefox, by WebDriver BiDi.
            browser = playwright.firefox.launch(executable_path=program, channel="moz-firefox")
            settings = {}
        else:
            browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
            settings = {"reduced_motion": "reduce"}
        shared = browser.new_context(viewport={"width": 900, "height": 640}, **settings)
        shared.set_default_timeout(_PATIENCE_MS)
        yield shared
        browser.close()


@pytest.fixture
def tab(context):
    """Opens a visit's page. It must throw nothing, and ask nobody but its server."""
    faults = []

    def open_(visit, path="/"):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith(visit.origin) or faults.append(sent))
        page.goto(visit.server.address().replace("/?", f"{path}?"))
        return page

    yield open_
    for page in context.pages:
        page.close()
    assert not faults


def settled(page):
    """The page, once its change has been made and shown. Until then its keys wait."""
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    return page


def press(page, key):
    settled(page).keyboard.press(key)


@contextmanager
def holding(page, address):
    """The next request to this address is not sent on until the block has ended."""
    held = []
    page.route(address, lambda route: held.append(route), times=1)
    yield
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
