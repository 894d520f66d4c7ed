"""The files that have no checksum: records, decisions, label rasters, stacks and tables."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpucomp.cli import run
from gpucomp.io import npy
from gpucomp.io.samples import crops
from tests.fuzz import EFFORT, garbled

FIXTURES = Path(__file__).parent.parent / "texture/fixtures"
REVIEW = """{"format": "gpucomp decisions", "version": 1, "keepers": ["./photos/0.png"],
"given": null, "not_duplicates": [["./photos/0.png", "./photos/1.png"]], "labels": {},
"tables": []}"""

#: For each file, the command that writes it if any, and a command that reads it.
FILES = {
    "spare/.gpucomp-moves.jsonl": ("duplicates photos --move-to spare", "restore spare"),
    "photos.review": ("", "duplicates photos"),
    "out.tif": ("texture segment model scene.png -o out.tif", "texture polygons out.tif -o p.gpkg"),
    "stack.npy": ("", "matrix stack.npy --method gzip"),
    "stack-idx3-ubyte": ("", "matrix stack-idx3-ubyte --method gzip"),
    "labels.csv": ("", "evaluate photos --labels labels.csv --method gzip"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    stack = crops(2, 16)[0][[0, 0, 1, 1], ..., 0]
    for number, pixels in enumerate(stack):
        Image.fromarray(pixels).save(f"photos/{number}.png")
    np.save("stack.npy", stack)
    header = b"\0\0\x08\x03" + np.array(stack.shape, ">u4").tobytes()
    Path("stack-idx3-ubyte").write_bytes(header + stack.tobytes())
    Path("labels.csv").write_text("".join(f"photos/{n}.png,{n // 2}\n" for n in range(4)))
    Path("photos.review").write_text(REVIEW)
    shutil.copy(FIXTURES / "format-2.model", "model")
    Image.fromarray(npy.unzipped(FIXTURES / "format-2.npz")[0]).save("scene.png")


@pytest.mark.parametrize("name", FILES)
def test_a_command_ends_in_order_and_loses_no_picture(cli, rng, name):
    writing, reading = (command.split() for command in FILES[name])
    if writing:
        cli(*writing)
    whole, deep = Path(name).read_bytes(), b"[" * 100_000
    cli(*reading)
    stops = (min(200, len(whole)), len(whole)) * 3 * EFFORT
    for data in (deep, *(garbled(whole, rng, 0, stop) for stop in stops)):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(data)
        assert run(reading) in (0, 1)
        assert len([*Path("photos").iterdir(), *Path("spare").rglob("*.png")]) == 4
