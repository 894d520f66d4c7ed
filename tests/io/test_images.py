"""Each kind of ordinary file reads as its clean twin."""

import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gpucomp import InputError
from gpucomp.io.images.decoding import read_image
from gpucomp.io.images.depth import extent_of
from gpucomp.io.items import Collection
from gpucomp.io.samples import photograph

COLOUR = photograph("chelsea")[90:120, 140:180].copy()
COLOUR[0, 0] = 255
GREY = COLOUR[..., 0].copy()


def saved(tmp_path, image, name="a.png", **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        tmp_path / name, **options
    )
    return tmp_path / name


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, np.fliplr), (3, lambda a: np.rot90(a, 2)), (6, np.rot90), (8, lambda a: np.rot90(a, -1))],
)
def test_exif_rotation(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[0x112] = orientation
    path = saved(tmp_path, stored(COLOUR), f"a.{suffix}", exif=exif, lossless=True)
    np.testing.assert_array_equal(read_image(path), COLOUR)


def test_exif_rotation_of_a_jpeg(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    turned, plain = saved(tmp_path, COLOUR, "a.jpg", exif=exif), saved(tmp_path, COLOUR, "b.jpg")
    np.testing.assert_array_equal(read_image(turned), np.rot90(read_image(plain), -1))


@pytest.mark.parametrize(
    ("clean", "mode", "name"),
    [
        (COLOUR, "RGBA", "a.png"),
        (COLOUR, "CMYK", "a.tif"),
        (GREY, "LA", "a.png"),
        (GREY, "P", "a.png"),
        (GREY, "L", "a.gif"),
        (GREY, "I", "a.tif"),
        (GREY, "F", "a.tif"),
    ],
)
def test_modes(tmp_path, clean, mode, name):
    np.testing.assert_array_equal(
        read_image(saved(tmp_path, Image.fromarray(clean).convert(mode), name)), clean
    )


def test_a_palette_gives_its_colours(tmp_path):
    indexed = Image.fromarray(COLOUR).quantize(17)
    np.testing.assert_array_equal(read_image(saved(tmp_path, indexed)), indexed.convert("RGB"))


def test_one_bit(tmp_path):
    np.testing.assert_array_equal(read_image(saved(tmp_path, GREY > 99)), 255 * (GREY > 99))


def test_what_transparency_hides_does_not_count(tmp_path):
    opaque = GREY > 99
    pixels = np.dstack([COLOUR, 255 * opaque]).astype(np.uint8)
    np.testing.assert_array_equal(
        read_image(saved(tmp_path, pixels)), np.where(opaque[..., None], COLOUR, 255)
    )


@pytest.mark.parametrize("bits", [8, 10, 11, 12, 13, 14, 16])
@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_deep_grey(tmp_path, bits, suffix):
    for deep in (
        GREY.astype(np.uint16) << bits - 8,
        np.rint(GREY * ((2**bits - 1) / 255)).astype(np.uint16),
    ):
        np.testing.assert_array_equal(read_image(saved(tmp_path, deep, f"a.{suffix}")), GREY)


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
@pytest.mark.parametrize(
    ("driver", "pixels"),
    [
        ("PNG", COLOUR.astype("u2") << 4),
        ("GTiff", COLOUR.astype("u2") << 4),
        ("GTiff", COLOUR / 255),
        ("GTiff", COLOUR.astype("f4")),
    ],
)
def test_deep_colour(tmp_path, driver, pixels):
    rasterio = pytest.importorskip("rasterio")
    with rasterio.open(
        tmp_path / "a.img",
        "w",
        driver,
        40,
        30,
        3,
        dtype=pixels.dtype,
        **({"photometric": "RGB"} if driver == "GTiff" else {}),
    ) as file:
        file.write(np.moveaxis(pixels, 2, 0))
    np.testing.assert_array_equal(read_image(tmp_path / "a.img"), COLOUR)


def test_floats_with_ringing_and_holes(tmp_path):
    pixels = (GREY / 255).astype(np.float32)
    pixels[0, :3] = 1.04, -0.02, np.nan
    expected = GREY.copy()
    expected[0, :3] = 255, 0, 0
    np.testing.assert_array_equal(read_image(saved(tmp_path, pixels, "a.tif")), expected)


@pytest.mark.parametrize(("gain", "offset"), [(1e-7, 0), (16, -1024), (1e6, 0), (0.03, -3)])
def test_any_other_range_is_stretched(gain, offset):
    ramp = np.arange(256).reshape(16, 16)
    np.testing.assert_array_equal(Collection.of([ramp * float(gain) + offset]).read(0), ramp)


def test_a_collection_and_its_queries_share_one_scale(tmp_path):
    bright, dark = GREY, GREY // 16
    for name, pixels in (("bright.png", bright), ("dark.png", dark)):
        saved(tmp_path, pixels.astype(np.uint16) << 4, name)
    gallery = Collection.of(tmp_path)
    np.testing.assert_array_equal(gallery.read(1), dark)
    for query, expected in ((dark.astype("u2") << 4, dark), (bright.astype("u2") * 257, bright)):
        queries = Collection.of([query], scale=gallery.scale)
        np.testing.assert_array_equal(queries.read(0), expected)


@pytest.mark.parametrize("side", [12_500, 100_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    data = bytearray(saved(tmp_path, GREY).read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match=r"a\.png.*limit of 150,000,000"):
        read_image(tmp_path / "a.png")


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(["png", "jpg", "tif", "ppm", "bmp", "gif"]), st.floats(0, 0.9))
def test_a_truncated_file_is_never_read_in_part(tmp_path, suffix, share):
    path = saved(tmp_path, COLOUR, f"a.{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"a.{suffix}: "):
        read_image(path)


@pytest.mark.parametrize(("clean", "odd"), [(GREY.astype("u2") << 4, 65535), (GREY / 255, -9999)])
def test_a_hot_pixel_or_a_no_data_code_does_not_move_the_scale(clean, odd):
    spoilt = clean.copy()
    spoilt[5, 5:9] = odd
    gallery = Collection.of([clean, spoilt])
    queries = Collection.of([clean, spoilt, clean * 16], scale=gallery.scale)
    for items in (gallery, queries):
        np.testing.assert_array_equal(items.read(0), GREY)
        assert (items.read(1) != GREY).sum() <= 4


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32", "float64"])
@pytest.mark.parametrize("layout", [{}, {"compress": "lzw", "predictor": 2}, {"tiled": True}])
def test_geotiffs_of_one_band(tmp_path, dtype, layout):
    rasterio = pytest.importorskip("rasterio")
    path = tmp_path / "a.tif"
    with rasterio.open(
        path, "w", "GTiff", 40, 30, 1, dtype=dtype, interleave="band", **layout
    ) as file:
        file.write(GREY.astype(dtype) * 16, 1)
    np.testing.assert_array_equal(read_image(path), GREY)


@given(st.integers(0, 40), st.integers(0, 300), st.sampled_from([0, 20, 4095]), st.booleans())
def test_only_rows_that_may_be_dark_are_measured(count, value, top, floats):
    """A row of faint noise, with some pixels of `value` and some of `top`, among ordinary rows."""
    stack = np.tile(GREY.astype("u2") << 4, (3, 1, 1))
    stack[1] = np.arange(GREY.size).reshape(GREY.shape) % 7
    stack[1, 0, :count], stack[1, 1] = value, top
    stack = stack / 4095 if floats else stack
    items = Collection.of(stack)
    plain = replace(items.scale, dark=False)
    assert items.scale.dark == (plain.serving(stack.dtype, extent_of(stack[1])) is not plain)
    assert not plain._may_be_dark(stack)[0]
