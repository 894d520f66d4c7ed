"""The codec: round trips, stored files and damaged files."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpucomp import InputError
from gpucomp.fractal import decode, encode
from gpucomp.fractal.codec import KIND, VERSION, psnr
from gpucomp.io import container
from gpucomp.io.samples import photograph

pytest.importorskip("zstandard")

STORED = Path(__file__).with_name("rings-v1.pifs")


def rings():
    """What `STORED` was made from, at the default quality."""
    y, x = np.mgrid[:45, :270]
    radius = np.hypot(x % 90 - 40, y - 20)
    return np.dstack([200 * (radius % 22 < 11), 128 + 90 * np.sin(radius / 5), x * 0.9]).astype(
        "u1"
    )


def test_version_1_still_opens():
    pixels = decode(STORED)
    assert psnr(rings(), pixels) == pytest.approx(25.24, abs=0.02)


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (1, 300), (257, 3, 3), (33, 290, 3)])
@pytest.mark.parametrize(("quality", "least"), [(1, 16), (50, 30), (100, 43)])
def test_any_size_comes_back_as_reported(tmp_path, shape, quality, least):
    image = photograph("chelsea", grey=len(shape) == 2)[: shape[0], 100 : 100 + shape[1]]
    made = encode(image, tmp_path / "a.pifs", quality=quality)
    pixels = decode(tmp_path / "a.pifs")
    assert (pixels.shape, pixels.dtype) == (shape, np.uint8)
    error = ((pixels.astype(float) - image) ** 2).mean()
    assert made.psnr == pytest.approx(10 * math.log10(255**2 / error) if error else math.inf)
    assert made.psnr > least
    assert made.bits_per_pixel == 8 * (tmp_path / "a.pifs").stat().st_size / math.prod(shape[:2])


def test_extremes_survive(tmp_path, rng):
    noise = 255 * rng.integers(2, size=(70, 70), dtype=np.uint8)
    for image in (noise, np.kron(noise[:4, :4], np.ones((32, 32), np.uint8))):
        assert encode(image, tmp_path / "a.pifs", quality=100).psnr > 48


def test_rate_and_fidelity_hold(tmp_path):
    made = encode(photograph("astronaut"), tmp_path / "a.pifs")
    assert made.bits_per_pixel < 0.77
    assert made.psnr > 34.1


@given(st.data())
def test_a_cut_or_altered_file_is_refused(tmp_path, data):
    whole = bytearray(STORED.read_bytes())
    at = data.draw(st.integers(0, len(whole) - 1))
    whole[at] ^= data.draw(st.integers(1, 255))
    (tmp_path / "bad.pifs").write_bytes(whole[:at] if data.draw(st.booleans()) else whole)
    with pytest.raises(InputError, match=r"bad\.pifs"):
        decode(tmp_path / "bad.pifs")


def resealed(path, change=lambda code: code, **meta):
    """`STORED` with other contents, and a checksum that fits them."""
    with container.opened(STORED, KIND, VERSION) as (_, stored, arrays):
        container.save(path, KIND, VERSION, stored | meta, {"code": change(arrays["code"])})
    return path


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 255))
def test_altered_code_gives_an_error_or_an_image(tmp_path, at, flip):
    def change(code):
        code[at % len(code)] ^= flip
        return code

    with suppress(InputError):
        assert decode(resealed(tmp_path / "bad.pifs", change)).shape == rings().shape


@pytest.mark.parametrize(
    "damage",
    [
        {"width": 10**9},
        {"width": 12_000, "height": 12_000},
        {"height": 0},
        {"height": 45.0},
        {"chroma": 7},
        {"step": math.nan},
        {"step": "x"},
        {"change": lambda code: code[:-1]},
        {"change": lambda code: code[:0]},
        {"change": lambda code: np.append(code, np.uint8(0))},
    ],
)
def test_contents_that_do_not_fit_are_refused(tmp_path, damage):
    with pytest.raises(InputError, match=r"bad\.pifs: this fractal image is damaged"):
        decode(resealed(tmp_path / "bad.pifs", **damage))
