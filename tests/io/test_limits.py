"""Small files that stand for very many pixels."""

import io
import struct
import tracemalloc

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile

from gpucomp import InputError
from gpucomp.io import images
from gpucomp.io.images import decoding

DOT = b"\x2c" + struct.pack("<4HB", 0, 0, 1, 1, 0) + b"\x02\x02\x44\x01\0"


def gif(side, frames):
    return b"GIF89a" + struct.pack("<HHBH", side, side, 0x80, 0) + bytes(6) + frames + b";"


def tiff(*shapes, **options):
    with tifffile.TiffWriter(data := io.BytesIO()) as out:
        for shape, kind in shapes:
            out.write(np.zeros(shape, kind), photometric="minisblack", metadata=None, **options)
    return data.getvalue()


BOMBS = {
    "frames.gif": lambda: gif(200, DOT * 30),
    "canvas.gif": lambda: gif(1, DOT + DOT[:1] + b"\xff\0\xff\0" + DOT[5:] + DOT * 30),
    "many.gif": lambda: gif(1, DOT * 101),
    "pages.tif": lambda: tiff(((2, 2), "u1"), *[((400, 400), "u1")] * 8),
    "deep-pages.tif": lambda: tiff(((2, 2), "u2"), *[((400, 400), "u2")] * 8),
    "many.tif": lambda: tiff(*[((2, 2), "u1")] * 101),
    "crossed.tif": lambda: tiff(((2, 2000), "u1"), ((2000, 2), "u1")),
    "tile.tif": lambda: tiff(((2, 2), "u1"), tile=(2048, 2048)),
    "deep-tile.tif": lambda: tiff(((2, 2), "u2"), tile=(2048, 2048)),
    "bands.tif": lambda: tiff(((300, 300, 60), "u1"), planarconfig="contig"),
    "large.jxl": lambda: imagecodecs.jpegxl_encode(np.zeros((1024, 1024), "u1"), effort=1),
}


@pytest.mark.parametrize("name", BOMBS)
def test_all_frames_and_bands_count_before_they_are_decoded(monkeypatch, name):
    data, loads, load = BOMBS[name](), [], ImageFile.ImageFile.load
    monkeypatch.setattr(images, "MAX_PIXELS", 1_000_000)
    monkeypatch.setattr(images, "MAX_PAGES", 100)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda self: loads.append(1) or load(self))
    with pytest.raises(InputError, match=f"{name}: .* over the limit"):
        decoding.decode(name, 1000, data=data)
    assert len(loads) <= 2 * (name == "canvas.gif")


def test_a_thousand_frames_on_a_large_canvas_are_skipped_by_name(tmp_path, cli):
    (tmp_path / "bomb.gif").write_bytes(gif(4000, DOT * 1000))
    for number in range(2):
        Image.new("L", (9, 9), number).save(tmp_path / f"{number}.png")
    assert "bomb.gif: 4000 × 4000000, for its 1,000 pages or frames" in cli("matrix", tmp_path).err


def test_pages_are_reduced_by_the_size_of_all_and_not_of_the_first():
    assert decoding.decode("a.tif", 25_000, data=BOMBS["pages.tif"]()).shape == (401, 50)


@pytest.mark.parametrize("first", ["u1", "u2"])
def test_deep_pages_are_reduced_one_at_a_time(first):
    data = tiff(((2, 2), first), *[((2000, 2000), "u2")] * 12, compression="zstd")
    tracemalloc.start()
    try:
        decoding.decode("a.tif", images.WHOLE_PIXELS, data=data)
        assert tracemalloc.get_traced_memory()[1] < 4 * 2 * 2000**2
    finally:
        tracemalloc.stop()


def test_a_frame_that_overhangs_the_canvas_is_clipped():
    assert decoding.decode("a.gif", data=BOMBS["canvas.gif"]()).shape[:2] == (32, 1)


@pytest.mark.parametrize("layout", [{"rowsperstrip": 7}, {"tile": (32, 48)}])
@pytest.mark.parametrize("planar", [False, True])
def test_only_the_bands_that_are_shown_are_held(rng, layout, planar):
    bands = np.zeros((150, 170, 300), np.uint16)
    bands[..., :3] = rng.integers(0, 9999, (150, 170, 3))
    tifffile.imwrite(
        file := io.BytesIO(),
        np.moveaxis(bands, 2, 0) if planar else bands,
        photometric="minisblack",
        planarconfig="separate" if planar else "contig",
        compression="zstd",
        **layout,
    )
    tracemalloc.start()
    try:
        shown = decoding.decode("a.tif", data=file.getvalue())
        assert tracemalloc.get_traced_memory()[1] < bands.nbytes / 3
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(shown, bands[..., :3])
