import gzip
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpucomp import InputError
from gpucomp.io.items import Collection, Reading
from gpucomp.io.labels import labels_for

NAMES = ["photos/café/2.png", "photos/café/10.png", "photos/dog, big/a b.png"]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for shade, name in enumerate(NAMES):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (5, 5), shade).save(name)


def test_clutter_is_left_out_and_numbers_sort_naturally(photos):
    for name in (
        ".DS_Store",
        "Thumbs.db",
        "README",
        "café/._2.png",
        "café/notes.txt",
        "desktop.ini",
    ):
        Path("photos", name).write_text("P1 is no picture")
    assert Collection.of("photos").names == NAMES
    assert labels_for(NAMES) == ["café", "café", "dog, big"]


@pytest.mark.parametrize("name", ["3.PNG", "3.jpg", "3.dat", "3", os.fsdecode(b"3\xe9.png")])
def test_the_content_decides_and_not_the_extension(photos, name):
    Path(NAMES[1]).rename(f"photos/café/{name}")
    assert [item[0, 0] for item in Collection.of("photos").read_batch(slice(None)).items] == [
        0,
        1,
        2,
    ]


def test_links_are_followed_and_loops_are_not(photos):
    Path("photos/café/up").symlink_to("..")
    Path("photos/café/top").symlink_to("../..")
    Path("photos/self").symlink_to("self")
    Path("photos/café/over").symlink_to("../dog, big")
    Path("photos/dog, big/back").symlink_to("../café")
    os.mkfifo("photos/pipe.png")
    Path("view").mkdir()
    Path("view/all").symlink_to("../photos")
    assert Collection.of("photos").names == NAMES
    assert len(Collection.of("view")) == 3


def test_a_dangling_link_is_reported(photos):
    Path("photos/gone.png").symlink_to("nowhere.png")
    assert Collection.of("photos").read_batch(slice(None)).skipped == [
        "photos/gone.png: No such file or directory"
    ]


def test_documents_with_a_stray_picture(photos):
    for number in range(7):
        Path(f"photos/{number}.txt").write_text("text")
    assert Collection.of("photos").names == [f"photos/{number}.txt" for number in range(7)]
    assert len(Collection.of("photos", Reading(raw=True))) == 10


@pytest.mark.parametrize(
    "name", ["x-images-idx3-ubyte.gz", "x-images.idx3-ubyte", "x.npy", "f.npy"]
)
def test_stacks(tmp_path, rng, name):
    stack = rng.integers(0, 256, (4, 6, 7), np.uint8)
    path, idx = tmp_path / name, struct.pack(">4I", 0x803, *stack.shape) + stack.tobytes()
    if name.endswith("npy"):
        np.save(path, stack if name == "x.npy" else np.asfortranarray(stack / 255))
    else:
        path.write_bytes(gzip.compress(idx) if name.endswith("gz") else idx)
    found = Collection.of(path)
    assert found.names[2] == f"{path}[2]"
    np.testing.assert_array_equal(found.read_batch(slice(1, 9)).items, stack[1:])
    np.testing.assert_array_equal(Collection.of(found.names[2]).read(0), stack[2])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=name):
        Collection.of(path)


def test_a_stack_of_objects_is_never_unpickled(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}], object))
    with pytest.raises(InputError, match="not a readable"):
        Collection.of(tmp_path / "x.npy")


def test_overlapping_folders_give_each_file_once(photos):
    assert Collection.of(["photos", "./photos/café/", NAMES[2]]).names == NAMES
    assert len(Collection.of([NAMES[0], NAMES[0]])) == 2


def test_sidecars_do_not_outvote_their_images(photos):
    for name in NAMES:
        for suffix in (".txt", ".png.json", ".xmp"):
            Path(name).with_suffix(suffix).write_text("about it")
    assert Collection.of("photos").names == NAMES


def test_an_empty_text_is_skipped_and_a_pipe_is_refused(tmp_path):
    (tmp_path / "empty.txt").touch()
    (tmp_path / "source.txt").write_text("text")
    batch = Collection.of(tmp_path).read_batch(slice(None))
    assert (len(batch.items), batch.skipped) == (1, [f"{tmp_path}/empty.txt: the file is empty"])
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="a pipe"):
        Collection.of(tmp_path / "pipe")
