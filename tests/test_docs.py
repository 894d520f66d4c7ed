"""The manual's `sh` and `python` blocks run as written, and its links lead somewhere.

Blocks marked `text` need a GPU, a cluster or an install. Those of papers.md need downloaded data.
"""

import gzip
import re
import shlex
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from gpucomp.demo import copies
from gpucomp.demo.retrieval import lay_out
from gpucomp.io.images import write_image
from gpucomp.io.samples import faces, photograph
from gpucomp.server import Server
from tests.texture.scenes import BRIEF, write_survey

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Small stand-ins for the files that the examples name."""
    folder = tmp_path_factory.mktemp("examples")
    lay_out(folder)
    copies.lay_out(folder)
    write_image(folder / "photo.png", photograph("coffee")[:96, :128])
    for number, face in enumerate(faces()):
        write_image(folder / "faces" / f"{number}.png", face)
    for number in (1, 2):
        write_image(folder / f"ann{number}.png", photograph("astronaut")[number:][:80, :80])
    for part in ("train", "t10k"):
        for kind, array in (("images", faces()), ("labels", np.arange(100, dtype=np.uint8) % 2)):
            header = struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape)
            file = folder / f"{part}-{kind}-idx{array.ndim}-ubyte.gz"
            file.write_bytes(gzip.compress(header + array.tobytes()))
    write_survey(folder)
    return folder


@pytest.fixture(autouse=True)
def _brief_training():
    with BRIEF.applied():
        yield


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page) and page.name != "papers.md"],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, examples, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "work"))
    monkeypatch.setattr(Server, "run", Server.close)  # It would wait for Ctrl-C.
    monkeypatch.setattr("webbrowser.open", bool)
    names, ran = {}, 0
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
            ran += 1
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *words = shlex.split(line, comments=True) or [""]
            if program == "gpucomp":
                cli(*words)
                ran += 1
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_ci_runs_the_test_command_of_the_readme():
    (command,) = re.findall(r".*uv run .*pytest.*", (ROOT / "README.md").read_text("utf-8"))
    assert command in (ROOT / ".ci/run").read_text("utf-8").splitlines()
