import numpy as np
import pytest
from PIL import Image

from gpucomp.io import decoding, jpeg
from gpucomp.io.samples import photograph

PIXELS = 3000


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
def test_block_means_are_what_pillow_decodes(tmp_path, rng, options):
    grey = options["subsampling"] == -1
    pixels, exif = photograph("chelsea", grey).copy(), Image.Exif()
    pixels[:40] = rng.integers(0, 256, (40, 451) if grey else (40, 451, 1))  # Full blocks.
    exif[0x112] = 6
    Image.fromarray(pixels).save(path := tmp_path / "a.jpg", exif=exif, **options)
    for most in (PIXELS, PIXELS // 4):
        errors = abs(jpeg.eighth(path, most).astype(int) - decoding.decode(path, most))
        assert errors.mean() < 2.5 if options["subsampling"] > 0 else errors.max() <= 1


def test_other_and_damaged_files_are_left_to_pillow(tmp_path, rng):
    image, path = Image.fromarray(photograph("chelsea")), tmp_path / "a.jpg"
    for options in ({"progressive": True}, {"keep_rgb": True}, {"format": "PNG"}):
        image.save(path, **options)
        assert jpeg.eighth(path, PIXELS) is None
    image.save(path)
    assert jpeg.eighth(path, 4 * PIXELS) is None
    data = path.read_bytes()
    for damaged in (data[:5000], data[:5000] + data[-2:], data[:-2] + data[5000:]):
        path.write_bytes(damaged)
        assert jpeg.eighth(path, PIXELS) is None
    tables = data.index(b"\xff\xc4") + 5
    for _ in range(60):
        noisy = np.frombuffer(data, np.uint8).copy()
        noisy[tables + rng.integers(25)] = rng.integers(256)
        path.write_bytes(noisy.tobytes())
        assert (found := jpeg.eighth(path, PIXELS)) is None or found.shape == (38, 57, 3)
