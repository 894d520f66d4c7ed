"""Opening a page in headless Chromium, and asking what it shows."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1280,900 --dump-dom"
)
_PROBE = """<script>addEventListener("load", () => {
  const answer = JSON.stringify((() => (%s))());
  document.body.appendChild(document.createElement("output")).textContent = answer;
})</script>"""


def ask(page, expression, folder):
    """The value of a JavaScript expression once a copy of `page`, alone in `folder`, has loaded."""
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    folder.mkdir()
    copy = folder / "page.html"
    copy.write_text(page.read_text("utf-8") + _PROBE % expression, "utf-8")
    command = [browser, *_FLAGS.split(), f"--user-data-dir={folder / 'profile'}", copy.as_uri()]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium's sandbox refuses to start as root.
        command.append("--no-sandbox")
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    return json.loads(html.unescape(re.findall("<output>(.*?)</output>", done.stdout)[-1]))
