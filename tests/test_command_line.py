"""What every command shares: lists of items, and what reaches the terminal."""

import io
import json
import logging
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
import typer
from PIL import Image

from gpucomp.cli import app, console, lists
from gpucomp.io.samples import crops

PHOTOS = ["photos/a/0 é.png", "photos/a/1.png", "photos/b/2.png", "photos/b/3.png"]
LISTS = {
    "unix": "\n".join(PHOTOS).encode(),
    "notepad": "\r\n".join([*PHOTOS, "", ""]).encode("utf-8-sig"),
    "powershell": "\r\n".join([*PHOTOS, ""]).encode("utf-16"),
    "explorer": "\r\n".join(f'"{path}"' for path in PHOTOS).encode(),
    "print0": "\0".join([*PHOTOS, ""]).encode(),
}


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, pixels in zip(PHOTOS, crops(4, 32)[0], strict=True):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name)
    Path("list.txt").write_bytes(LISTS["unix"])


@pytest.mark.parametrize("kind", LISTS)
def test_a_list_gives_what_its_items_give(cli, monkeypatch, kind):
    Path("list.txt").write_bytes(LISTS[kind])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(LISTS[kind])))
    assert cli("matrix", "@list.txt").out == cli("matrix", "-").out == cli("matrix", *PHOTOS).out


@pytest.mark.parametrize(
    "command",
    [
        "search {} {} -k 1",
        "classify {} {} --method gzip",
        "duplicates {}",
        "pca classify {} {} -n 2",
    ],
)
def test_a_list_stands_wherever_items_do(cli, command):
    listed, walked = (command.replace("{}", items).split() for items in ("@list.txt", "photos"))
    assert cli(*listed).out == cli(*walked).out


def test_an_index_takes_and_gives_up_a_list(cli):
    assert cli("index", "add", "i", "@list.txt").out.startswith("4 added")
    assert cli("index", "remove", "i", "@list.txt").out.startswith("4 removed")


def test_every_parameter_for_items_takes_a_list():
    def arguments(command):
        assert hasattr(command, "commands") or isinstance(command, lists.ListingCommand)
        yield from command.params
        for below in getattr(command, "commands", {}).values():
            yield from arguments(below)

    words = ("ITEMS", "QUER", "GALLERY", "IMAGES", "REFERENCE")
    for argument in arguments(typer.main.get_command(app)):
        if any(word in (argument.metavar or "") for word in words):
            assert argument.name in lists.PARAMETERS


def test_a_listed_file_counts_once_and_is_skipped_if_it_is_damaged(cli):
    Path("photos/bad.png").write_bytes(b"junk")
    Path("list.txt").write_text("\n".join([*PHOTOS, "photos/bad.png", PHOTOS[1]]), "utf-8")
    outcome = cli("matrix", "@list.txt")
    assert outcome.out == cli("matrix", *PHOTOS).out
    assert "skipped photos/bad.png" in outcome.err


def test_mistakes_with_lists_are_named(cli):
    Path("empty.txt").write_text("\n")
    assert "write @list.txt" in cli("duplicates", "list.txt").err
    assert "none.txt: No such file" in cli("matrix", "@none.txt", ok=False).err
    assert "@empty.txt lists no items" in cli("matrix", "@empty.txt", ok=False).err
    assert "only once" in cli("search", "-", "-", ok=False).err
    assert "index add" in cli("serve", "@list.txt", ok=False).err


def test_a_name_that_starts_with_an_at_sign_is_still_an_item(cli):
    Path("photos").rename("@photos")
    assert "@photos/b/2.png" in cli("matrix", "@photos").out


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such names")
def test_a_name_gives_no_orders_to_a_terminal_and_is_whole_in_a_pipe(cli, monkeypatch):
    Path("photos/b").rename(folder := "photos/\x1b]0;title\x07\x9b2J")
    Path(folder, "bad.png").write_bytes(b"junk")
    assert folder in cli("matrix", "photos").out
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    for words in (["matrix", "photos"], ["evaluate", "photos", "--method", "gzip"]):
        _, out, err = cli(*words)
        assert all(r"\x1b]0;title\x07\x9b2J" in text for text in (out, err))
        assert not {"\x07", "\x9b"} & {*out, *err}


def test_other_libraries_warnings_do_not_show(cli, monkeypatch, capsys):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])  # As outside of pytest.
    monkeypatch.setattr(sys, "warnoptions", [])
    bands = np.arange(32 * 32 * 9, dtype=np.uint8).reshape(32, 32, 9)
    tifffile.imwrite("bands.tif", bands, photometric="minisblack", planarconfig="contig")
    assert not cli("matrix", "bands.tif", PHOTOS[1]).err
    with warnings.catch_warnings(record=True, action="always") as shown, console.attached():
        warnings.warn("Dataset has no geotransform", UserWarning, stacklevel=1)
    assert not shown


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have shorter paths")
def test_folders_may_be_nested_a_thousand_deep(cli):
    folders = ["deep" + "/a" * depth for depth in range(1100)]
    for folder in folders:
        Path(folder).mkdir()
    os.link(PHOTOS[1], deepest := f"{folders[-1]}/1.png")
    try:
        cli("index", "add", "i", "deep", PHOTOS[2])
        found = cli("search", "i", PHOTOS[1], "-k", 1, "--exclude", "*.gif", "--json").out
        assert json.loads(found)[0]["match"] == deepest
    finally:
        Path(deepest).unlink()
        for folder in reversed(folders):
            Path(folder).rmdir()
