import numpy as np
import pytest
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from gpucomp.io import decoding, jpeg
from gpucomp.io.samples import photograph


def eighth(path):
    with Image.open(path) as image:
        return jpeg.eighth(image, path.read_bytes())


@pytest.mark.parametrize(
    "options",
    [
        {"subsampling": 0, "quality": 100},
        {"subsampling": 0, "quality": 10, "optimize": True},
        {"subsampling": 0, "quality": 90, "restart_marker_blocks": 7},
        {"subsampling": -1, "quality": 85},
        {"subsampling": 1, "quality": 95},
        {"subsampling": 2, "quality": 75, "restart_marker_rows": 1},
    ],
)
def test_block_means_are_what_pillow_decodes(tmp_path, rng, monkeypatch, options):
    grey = options["subsampling"] == -1
    pixels, exif = photograph("chelsea", grey).copy(), Image.Exif()
    pixels[:40] = rng.integers(0, 256, (40, 451) if grey else (40, 451, 1))  # Full blocks.
    exif[0x112] = 6
    Image.fromarray(pixels).save(path := tmp_path / "a.jpg", exif=exif, **options)
    for most in (3000, 750):
        by_pillow = decoding.decode(path, most)
        with monkeypatch.context() as patch:
            patch.setattr(decoding, "_CAMERA_PIXELS", 0)
            patch.setattr(JpegImageFile, "load", None)
            errors = abs(decoding.decode(path, most).astype(int) - by_pillow)
        assert errors.mean() < 2.5 if options["subsampling"] > 0 else errors.max() <= 1


def test_other_and_damaged_files_are_left_to_pillow(tmp_path, rng):
    image, path = Image.fromarray(photograph("chelsea")), tmp_path / "a.jpg"
    for options in ({"progressive": True}, {"keep_rgb": True}, {"format": "PNG"}):
        image.save(path, **options)
        assert eighth(path) is None
    image.save(path)
    data = path.read_bytes()
    for damaged in (data[:5000], data[:5000] + data[-2:], data[:-2] + data[5000:]):
        path.write_bytes(damaged)
        assert eighth(path) is None
    tables = data.index(b"\xff\xc4") + 5
    for _ in range(60):
        noisy = np.frombuffer(data, np.uint8).copy()
        noisy[tables + rng.integers(25)] = rng.integers(256)
        path.write_bytes(noisy.tobytes())
        assert (found := eighth(path)) is None or found.size == (57, 38)
