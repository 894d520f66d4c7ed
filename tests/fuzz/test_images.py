"""Image files, in their headers and in their coded data."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from gpucomp.io.images import decoding, jpeg, jpeg_dc
from tests.fuzz import EFFORT, garbled, may_refuse
from tests.io.test_decoding import ONE_PICTURE, PICTURE, encoded
from tests.io.test_formats import write_dng
from tests.io.test_jpeg import KINDS, saved

FRAMES = {"save_all": True, "append_images": [Image.fromarray(PICTURE[::-1])]}
FILES = ONE_PICTURE | {
    "frames.gif": lambda: encoded(PICTURE, "GIF", **FRAMES),
    "frames.webp": lambda: encoded(PICTURE, "WEBP", **FRAMES),
    "pages.tif": lambda: encoded(PICTURE, "TIFF", compression="tiff_lzw", **FRAMES),
    "a.avif": lambda: encoded(PICTURE, "AVIF", speed=10),
    "a.bmp": lambda: encoded(PICTURE, "BMP"),
    "raw.dng": lambda: write_dng(data := io.BytesIO(), "jpeg") or data.getvalue(),
}


def with_a_changed_segment(data, rng):
    """A segment is longer, shorter or repeated, and its length says so."""
    found = list(jpeg.segments(data))
    marker, body, end = found[rng.integers(len(found))]
    start, count = end - len(body) - 4, int(rng.integers(1, 40))
    bodies = [[body + body[-3:] * count], [body + body[-2:] * count], [body[:-count]], [body] * 2]
    new = (struct.pack(">BBH", 255, marker, len(b) + 2) + b for b in bodies[rng.integers(4)])
    return data[:start] + b"".join(new) + data[end:]


@pytest.mark.parametrize("how", [*KINDS, {"subsampling": 0}, {"subsampling": 1}, {"mode": "L"}])
def test_a_jpeg_is_read_or_refused_and_no_kernel_leaves_its_arrays(how, rng):
    whole = saved(picture=PICTURE, **how)
    scan = next(segment.end for segment in jpeg.segments(whole) if segment.marker == jpeg.SCAN)
    for _ in range(25 * EFFORT):
        header, coded = garbled(whole, rng, 2, scan), garbled(whole, rng, scan)
        for data in (header, coded, with_a_changed_segment(whole, rng)):
            with may_refuse("a.jpg"):
                assert decoding.decode("a.jpg", 500, data=data).dtype == np.uint8
            try:
                image = Image.open(io.BytesIO(data))
            except (OSError, Image.DecompressionBombError):
                continue
            small = jpeg_dc.eighth(image, data)
            assert small is None or small.size == tuple(-(-side // 8) for side in image.size)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.filterwarnings("ignore")
def test_any_image_is_read_or_refused_and_nothing_is_printed(tmp_path, name, rng, capfd):
    whole, path = FILES[name](), tmp_path / name
    for stop in (200, len(whole)) * 2 * EFFORT:
        path.write_bytes(garbled(whole, rng, 0, stop))
        for read in (decoding.may_be_deep, decoding.header, decoding.read_image):
            with may_refuse(name):
                read(str(path))
    assert not capfd.readouterr().err
