"""The short cut gives Pillow's pixels or nothing."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gpucomp.io import items
from gpucomp.io.png import decode_plain
from gpucomp.io.samples import photograph


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def random_png(height, width, channels, filters=5):
    """Random errors under random filters, which reach every branch of the predictors."""
    rng = np.random.default_rng(height * width)
    rows = rng.choice([0, 1, 2, 127, 128, 254, 255], (height, 1 + width * channels)).astype("u1")
    rows[:, 0] = rng.integers(filters, size=height)
    header, stream = (
        struct.pack(">II5B", width, height, 8, channels - 1, 0, 0, 0),
        zlib.compress(rows),
    )
    chunks = [(b"IHDR", header), (b"IDAT", stream[:5]), (b"IDAT", stream[5:]), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*parts) for parts in chunks)


@settings(max_examples=100)
@given(st.integers(1, 40), st.integers(1, 70), st.sampled_from([1, 3]))
def test_every_filter(height, width, channels):
    data = random_png(height, width, channels)
    np.testing.assert_array_equal(decode_plain(data), Image.open(io.BytesIO(data)))


@settings(max_examples=100)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_damage_never_gives_other_pixels(where, flip):
    data = random_png(9, 7, 3)
    at = int(where * len(data))
    found = decode_plain(
        data[:at] + bytes([data[at] ^ flip]) + data[at + 1 :] if flip else data[:at]
    )
    assert found is None or np.array_equal(found, decode_plain(data))


def test_an_unknown_filter_is_left_to_pillow():
    assert decode_plain(random_png(30, 7, 1, filters=6)) is None


TURNED = Image.Exif()
TURNED[0x112] = 6


@pytest.mark.parametrize("options", [{}, {"transparency": (0, 0, 0)}, {"exif": TURNED}])
def test_a_large_collection_reads_as_a_small_one(tmp_path, monkeypatch, options):
    pixels = photograph("coffee")[:20, :30].copy()
    pixels[0] = 0
    Image.fromarray(pixels).save(tmp_path / "a.png", **options)
    expected = items.Collection.of(tmp_path).read(0)
    monkeypatch.setattr(items, "_MANY", 1)
    np.testing.assert_array_equal(items.Collection.of(tmp_path).read(0), expected)
    assert np.array_equal(expected, pixels) == (not options)
