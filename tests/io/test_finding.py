"""Which files of real folders are the items."""

import logging
import os
from pathlib import Path

import pytest
from PIL import Image

from gpucomp import InputError, similarity
from gpucomp.io.items import Collection, Reading
from gpucomp.io.samples import crops

PHOTOS = [f"phone/IMG_{number}.jpg" for number in range(3)]


@pytest.fixture(autouse=True)
def phone(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "gpucomp")
    Path("phone").mkdir()
    for name, pixels in zip(PHOTOS, crops(3, 48)[0], strict=True):
        Image.fromarray(pixels).save(name)


def write(*names):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(name).write_text(f"the content of {name}")


def test_videos_and_archives_never_outvote_photographs(caplog):
    write(*(f"phone/VID_{n}.MP4" for n in range(13)), "phone/a.zip", "phone/b.tar.gz")
    assert Collection.of("phone").names == PHOTOS
    assert caplog.messages == ["left out 13 videos, 2 archives"]
    assert Collection.of(sorted(map(str, Path("phone").iterdir()))).names == PHOTOS


def test_the_sidecars_of_videos_never_outvote_photographs():
    write(*(f"phone/VID_{n}.{end}" for n in range(7) for end in ("mp4", "mp4.json", "srt")))
    assert Collection.of("phone").names == PHOTOS


def test_documents_with_dots_in_their_names_are_no_sidecars():
    write(*(days := [f"diary/2023.01.{day}.txt" for day in range(1, 6)]))
    Image.open(PHOTOS[0]).save("diary/2023.05.1.jpg")
    assert Collection.of("diary").names == days


def test_images_can_be_forced_and_a_query_of_images_forces_them():
    write(*(f"phone/{n}.pdf" for n in range(9)))
    assert not Collection.of("phone").are_images
    assert Collection.of("phone", Reading(images=True)).names == PHOTOS
    assert [found.query for found in similarity.search(PHOTOS, "phone", 1)] == PHOTOS
    assert next(iter(similarity.search("phone", PHOTOS[1], 1))).match == PHOTOS[1]


@pytest.mark.parametrize("pattern", ["old", "old/", "phone/old", "./phone/old/*", "*.PNG", "o?d"])
def test_exclude(pattern):
    write("phone/old/a.png")
    assert Collection.of("phone", Reading(exclude=[pattern])).names == PHOTOS


def test_system_folders_are_passed_over_and_unreadable_ones_counted(monkeypatch, caplog):
    write("phone/$RECYCLE.BIN/a.jpg", "phone/lost+found/b.jpg", "phone/locked/c.jpg")
    scandir = os.scandir

    def refusing(path):
        if os.fspath(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert Collection.of("phone").names == PHOTOS
    assert caplog.messages == [
        "skipped phone/locked: Permission denied",
        "left out 1 unreadable folder",
    ]
    with pytest.raises(InputError, match="locked: Permission denied"):
        Collection.of("phone", Reading(strict=True))


def test_a_link_and_its_target_are_one_file():
    Path("phone/A-link.jpg").symlink_to("IMG_1.jpg")
    os.link(PHOTOS[2], "phone/hard.jpg")
    assert Collection.of("phone").names == PHOTOS
    assert Collection.of(["phone/A-link.jpg", *PHOTOS, PHOTOS[0]]).distinct().names == PHOTOS
