"""No command replaces what is not its own earlier result, and writers of a model take turns."""

import stat
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from gpucomp import InputError, fractal, pca
from gpucomp.io import images, marks
from gpucomp.io.files import sole_writer
from gpucomp.io.images import decoding
from gpucomp.io.outputs import Guard

pytest.importorskip("zstandard")


@pytest.fixture
def folder(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    for number in range(6):
        pixels = rng.integers(0, 256, (24, 24), np.uint8)
        images.write_image(f"in/{'ab'[number % 2]}/{number}.png", pixels)
    return tmp_path


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("compare in/a/0.png in/b/1.png -o x.png", "x.png"),
        ("matrix in -o x.npy", "x.npy"),
        ("matrix in -o x.svg", "x.svg"),
        ("tree in -o x.png", "x.png"),
        ("neighbors in -o x.csv", "x.csv"),
        ("neighbors in --within 9 -o x.json", "x.json"),
        ("search in in/a --report x.html", "x.html"),
        ("fractal scores in/a/0.png -o x.npy", "x.npy"),
        ("fractal encode in/a/0.png -o x.pifs", "x.pifs"),
        ("fractal decode made.pifs -o x.jpg", "x.jpg"),
        ("pca fit in -n 2 -o x.pca", "x.pca"),
        ("pca fit in -n 1 -o x.pca --pictures .", "variance.png"),
        ("pca compress in -n 2 -o x.pcz", "x.pcz"),
        ("pca reconstruct made.pcz -o .", "b/5.png"),
        ("pca classify in in/a -n 2 -o x.csv", "x.csv"),
    ],
)
def test_a_command_replaces_only_its_own_result(cli, folder, command, output):
    fractal.encode("in/a/0.png", "made.pifs")
    pca.compress("in", "made.pcz", 2)
    (path := folder / output).parent.mkdir(exist_ok=True)
    path.write_bytes(precious := (folder / "in/a/2.png").read_bytes())
    path.chmod(0o640)
    before = set(folder.rglob("*"))
    assert "--overwrite" in cli(*command.split(), ok=False).err
    assert (path.read_bytes(), set(folder.rglob("*"))) == (precious, before)
    cli(*command.split(), "--overwrite")
    cli(*command.split())
    assert path.read_bytes() != precious
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    if path.suffix == ".npy":
        assert np.load(path).ndim == np.load(path, mmap_mode="r").ndim == 2
    if path.suffix == ".svg":
        assert ElementTree.parse(path).getroot().tag.endswith("svg")


@pytest.mark.parametrize("suffix", sorted(images.WRITABLE))
def test_a_mark_changes_no_pixel_and_is_lost_by_an_edit(tmp_path, rng, suffix):
    plain, marked = tmp_path / f"plain{suffix}", tmp_path / f"marked{suffix}"
    for path in (plain, Guard().claim(marked, "tree", [suffix])):
        images.write_image(path, np.arange(256, dtype=np.uint8).reshape(16, 16))
    with Image.open(marked) as image:
        image.verify()
    np.testing.assert_array_equal(decoding.read_image(marked), decoding.read_image(plain))
    assert (marks.read(plain), marks.read(marked)) == (None, "tree")
    with pytest.raises(InputError, match=r"another kind \(tree\).*overwrite=True"):
        Guard().claim(marked, "matrix", [suffix])
    marked.write_bytes(marked.read_bytes()[:30] + b"edit" + marked.read_bytes()[34:])
    assert marks.read(marked) is None


@pytest.mark.parametrize(
    ("name", "text"),
    [("x.csv", "item,label\n1.png,cat\n"), ("x.csv", "1.png;cat\n"), ("x.json", '{"roof": 1}')],
)
def test_a_table_of_the_users_own_is_kept(cli, folder, name, text):
    (folder / name).write_text(text)
    cli("classify", "in", "in/a", "-o", name, ok=False)
    assert (folder / name).read_text() == text


def test_one_table_may_follow_another(cli, folder):
    for command in ("matrix in", "matrix in", "neighbors in", "classify in in/a", "search in in/a"):
        cli(*command.split(), "-o", "x.csv")
    assert (folder / "x.csv").read_text().startswith("query,rank")


@pytest.mark.parametrize(("first", "second"), [("x", "./x"), ("x", "x/y"), ("x/y", "x")])
def test_two_outputs_cannot_share_a_name(folder, first, second):
    (guard := Guard(overwrite=True)).claim(first, "model")
    with pytest.raises(InputError, match="two outputs"):
        guard.claim(second, "model")


def test_enrolled_people_are_lost_only_on_purpose(cli, folder):
    empty = pca.Model.fit("in", 2)
    pca.enroll(empty, "in").save("m")
    for command in (
        "pca fit in -n 2 -o m",
        "pca compress in -o m",
        "fractal encode in/a/0.png -o m",
    ):
        assert "--overwrite" in cli(*command.split(), ok=False).err
    with pytest.raises(InputError, match=r"6 images enrolled.*overwrite=True"):
        empty.save("m")
    pca.remove(pca.Model.load("m"), ["a"]).save("m")
    assert set(pca.Model.load("m").labels) == {"b"}


def test_writers_of_one_model_take_turns(folder):
    pca.Model.fit("in", 2).save("m")
    (folder / "m").chmod(0o600)

    def enroll(file):
        pca.Model.update("m", lambda old: pca.enroll(old, [file], [file.stem]))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(enroll, folder.glob("in/*/*")))
    assert sorted(pca.Model.load("m").labels) == list("012345")
    assert stat.S_IMODE((folder / "m").stat().st_mode) == 0o600
    assert {path.name for path in folder.iterdir()} == {"in", "m"}


def test_a_lock_that_is_removed_on_release_still_excludes(tmp_path):
    (count := tmp_path / "count").write_text("0")

    def add(_):
        with sole_writer(count, wait=60):
            count.write_text(str(int(count.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(200)))
    assert count.read_text() == "200"
