"""Files that viewers show without complaint, and large ones."""

import gc
import io
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageDraw

from gpucomp import InputError, similarity
from gpucomp.io import identical, images
from gpucomp.io.images import appearance, decoding
from gpucomp.io.images.budget import Budget
from gpucomp.io.images.decoding import read_image
from gpucomp.io.images.depth import Scale
from gpucomp.io.items import Collection
from gpucomp.io.samples import photograph
from gpucomp.similarity import Options, Reading

PICTURE = photograph("chelsea")[60:156, 120:248].copy()
PICTURE[0, 0] = 255
GREY = images.to_grey(PICTURE)
DEEP = PICTURE.astype("u2") * 257
LINEAR = np.rint(4095 * ((PICTURE / 255 + 0.055) / 1.055) ** 2.4).astype("u2")
FINE = {"quality": 98, "subsampling": 0}


def encoded(pixels, kind, **options):
    Image.fromarray(pixels).save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def tiff(pixels, **options):
    tifffile.imwrite(data := io.BytesIO(), pixels, **options)
    return data.getvalue()


def heic(pixels):
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(data := io.BytesIO(), quality=95)
    return data.getvalue()


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"xXYZ").replace(b"bXYZ", b"rXYZ").replace(b"xXYZ", b"bXYZ")


NUMBER_AS_TEXT = struct.pack("<HHHIHHHHI4s", 2, 0x112, 3, 1, 6, 0, 0x213, 2, 2, b"1")
MISTYPED = b"Exif\0\0II*\0\x08\0\0\0" + NUMBER_AS_TEXT + bytes(4)
INFRARED = np.dstack([PICTURE, PICTURE[..., 1] // 2 + 20])
TURNED = {"photometric": "rgb", "extratags": [(274, "H", 1, 6, True)]}
ONE_PICTURE = {
    "mistyped-exif.jpg": lambda: encoded(np.rot90(PICTURE), "JPEG", exif=MISTYPED, **FINE),
    "junk-exif.png": lambda: encoded(PICTURE, "PNG", exif=b"Exif\0\0no TIFF header"),
    "junk-exif.jpg": lambda: encoded(PICTURE, "JPEG", exif=b"Exif\0\0no TIFF header", **FINE),
    "unended.jpg": lambda: encoded(PICTURE, "JPEG", **FINE)[:-2],
    "turned.tif": lambda: tiff(np.rot90(DEEP), **TURNED),
    "turned-8-bit.tif": lambda: tiff(np.rot90(PICTURE), **TURNED),
    "infrared.tif": lambda: tiff(INFRARED, photometric="rgb", extrasamples=["unassalpha"]),
    "deep-infrared.tif": lambda: tiff(INFRARED.astype("u2") * 16, photometric="rgb"),
    "deep.jp2": lambda: imagecodecs.jpeg2k_encode(DEEP, reversible=True),
    "12-bit-values.jp2": lambda: imagecodecs.jpeg2k_encode(DEEP >> 4, reversible=True),
    "deep.ppm": lambda: b"P6 128 96 65535\n" + (DEEP >> 4).astype(">u2").tobytes(),
    "12-bit.ppm": lambda: b"P6 128 96 4095\n" + (DEEP >> 4).astype(">u2").tobytes(),
    "plain.ppm": lambda: b"P3 128 96 65535\n" + b" ".join(b"%d" % v for v in (DEEP >> 4).flat),
    "padded.tif": lambda: tiff(np.dstack([PICTURE, 0 * GREY]), extrasamples=["unassalpha"]),
    "deep-cmyk.tif": lambda: tiff(np.dstack([~DEEP, 0 * GREY]), photometric="separated"),
    "deep-palette.tif": lambda: tiff(
        np.arange(GREY.size, dtype="u2").reshape(GREY.shape),
        photometric="palette",
        colormap=np.resize(DEEP, (1 << 16, 3)).T,
    ),
    "webp.tif": lambda: tiff(PICTURE, compression="webp"),
    "infrared.jp2": lambda: encoded(INFRARED, "JPEG2000"),
    "deep-infrared.jp2": lambda: imagecodecs.jpeg2k_encode(INFRARED.astype("u2") * 16),
    "opaque-12-bit.jp2": lambda: imagecodecs.jpeg2k_encode(
        np.dstack([DEEP, np.full_like(DEEP[..., 0], 65535)]) >> 4, bitspersample=12
    ),
    "profile.png": lambda: encoded(PICTURE[..., ::-1], "PNG", icc_profile=swapped_profile()),
    "profile.tif": lambda: tiff(DEEP[..., ::-1], photometric="rgb", iccprofile=swapped_profile()),
    "bad-profile.png": lambda: encoded(PICTURE, "PNG", icc_profile=b"junk"),
    "phone.HEIC": lambda: heic(PICTURE),
    "bare.jxl": lambda: imagecodecs.jpegxl_encode(PICTURE, lossless=True),
    "lossy.jxl": lambda: imagecodecs.jpegxl_encode(PICTURE, distance=0.2, usecontainer=True),
    "deep.jxl": lambda: imagecodecs.jpegxl_encode(LINEAR, lossless=True, bitspersample=12),
    "opaque.jxl": lambda: imagecodecs.jpegxl_encode(np.dstack([PICTURE, GREY | 255])),
    "was-jpeg.jxl": lambda: imagecodecs.jpegxl_encode_jpeg(ONE_PICTURE["mistyped-exif.jpg"]()),
    "jpeg-xl-without-suffix": lambda: ONE_PICTURE["bare.jxl"](),
}


@pytest.mark.parametrize("name", ONE_PICTURE)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_file_is_read_as_a_viewer_shows_it(tmp_path, name):
    (path := tmp_path / name).write_bytes(ONE_PICTURE[name]())
    assert np.abs(read_image(path) - PICTURE.astype(int)).mean() < 2
    assert decoding.header(path) == (128, 96, 1)


@pytest.mark.parametrize("white", [255, 65535])
def test_white_is_zero(tmp_path, white):
    stored = (white - GREY.astype(int) * (white // 255)).astype(np.min_scalar_type(white))
    (path := tmp_path / "a.tif").write_bytes(tiff(stored, photometric="miniswhite"))
    np.testing.assert_array_equal(read_image(path), GREY)


def test_signed_bytes_keep_their_order(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[-128, -1, 0, 127]], "i1"))
    assert read_image(tmp_path / "a.tif").tolist() == [[0, 127, 128, 255]]


def test_queries_of_a_version_1_index_are_read_as_its_items_were(tmp_path):
    def read(content):
        (tmp_path / "a").write_bytes(content)
        scale = Scale({"integer": (0, 65535)})
        return Collection.of(tmp_path / "a", Reading(as_stored=True), scale).read(0)

    over_white = Image.alpha_composite(
        Image.new("RGBA", GREY.shape[::-1], "white"), Image.fromarray(INFRARED)
    )
    infrared = read(ONE_PICTURE["infrared.tif"]())
    np.testing.assert_allclose(infrared, np.asarray(over_white)[..., :3], atol=1)
    deep_alpha = read(imagecodecs.png_encode(INFRARED.astype("u2") * 257))
    np.testing.assert_array_equal(deep_alpha, PICTURE)
    assert read(tiff(DEEP >> 7)).max() == 1


def test_transparency_is_flattened_alike_in_any_strips():
    tall = appearance.composite_alpha(np.tile(PICTURE, (30, 1, 1)), np.tile(GREY, (30, 1)))
    assert (tall.reshape(30, *PICTURE.shape) == appearance.composite_alpha(PICTURE, GREY)).all()


@pytest.mark.parametrize("ink", ["white", "black"])
def test_drawings_on_transparency_differ(tmp_path, ink):
    for name in ("ellipse", "rectangle", "line"):
        image = Image.new("RGBA", (64, 64))
        getattr(ImageDraw.Draw(image), name)((10, 10, 50, 50), ink)
        image.save(tmp_path / f"{name}.png")
    assert similarity.neighbors(tmp_path, 1).scores.min() > 0.1


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_files_that_differ_after_their_first_page_differ(tmp_path, suffix):
    for name, second in (("a", PICTURE[::-1]), ("b", 255 - PICTURE)):
        more = {"save_all": True, "append_images": [Image.fromarray(second)]}
        Image.fromarray(PICTURE).save(tmp_path / f"{name}.{suffix}", **more)
    assert similarity.neighbors(tmp_path, 1).scores.min() > 0.1
    assert decoding.header(tmp_path / f"a.{suffix}") == (128, 96, 2)


@settings(max_examples=100)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_damaged_png_never_gives_other_pixels(tmp_path, where, flip):
    data = encoded(PICTURE[:9, :7], "PNG")
    at = int(where * len(data))
    path = tmp_path / "a.png"
    path.write_bytes(data[:at] + bytes([data[at] ^ flip]) + data[at + 1 :] if flip else data[:at])
    try:
        found = read_image(path)
    except InputError:
        return
    np.testing.assert_array_equal(found, PICTURE[:9, :7])


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A noisy photograph of 4.6 megapixels, and the same one saved again."""
    folder = tmp_path_factory.mktemp("large")
    smooth = np.asarray(Image.fromarray(photograph("coffee")).resize((2561, 1801)))
    noise = np.random.default_rng(0).integers(0, 12, (1801, 2561, 1), np.uint8)
    Image.fromarray(np.maximum(smooth, 12) - noise).save(folder / "a.jpg", quality=95)
    Image.open(folder / "a.jpg").save(folder / "b.jpg", quality=70)
    return folder


def test_a_large_photograph_is_decoded_reduced(large):
    whole, small = read_image(large / "a.jpg"), decoding.decode(large / "a.jpg", 1.1e6)
    assert (whole.shape, small.shape) == ((1801, 2561, 3), (451, 641, 3))
    assert np.abs(images.reduced(whole) - small.astype(int)).mean() < 1.5


def test_reduced_a_resave_is_near_and_only_signatures_are_reduced(large):
    a, b = large / "a.jpg", large / "b.jpg"
    whole = similarity.compare(a, b, Options(reading=Reading(full_size=True)))
    assert similarity.compare(a, b).distance < 0.06 < whole.distance
    assert similarity.compare(a, a, Options("histogram")).items[0].shape == (1801, 2561, 3)


@pytest.mark.parametrize("name", ["phone.HEIC", "unended.jpg", "turned.tif", "deep.ppm"])
def test_a_file_and_its_pixels_count_against_memory_until_they_are_8_bit(
    tmp_path, monkeypatch, name
):
    padding = b"\0\x10\0\x08free" * name.endswith("HEIC") + bytes(1 << 20)
    (path := tmp_path / name).write_bytes(ONE_PICTURE[name]() + padding)
    items, held, reduced = Collection.of(path), [], images.reduced

    def noted(*how):
        held.append((decoding._files.used, decoding._pixels.used))
        return reduced(*how)

    monkeypatch.setattr(images, "reduced", noted)
    items.read(0, memory=1)
    assert held[-1][0] == path.stat().st_size
    assert held[-1][1] > 4 * PICTURE.size
    assert decoding._files.used == decoding._pixels.used == 0


def test_threads_take_turns_within_a_budget():
    budget, held = Budget(), []

    def work(size):
        with budget.reserve(size, 10):
            time.sleep(0.001)  # Lets the others try.
            held.append((size, budget.used))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [4, 4, 30, 7] * 8))
    assert all(used <= max(size, 10) for size, used in held)


def test_a_deep_tiff_is_freed_without_the_garbage_collector():
    data = ONE_PICTURE["turned.tif"]()
    references = sys.getrefcount(data)
    gc.disable()
    try:
        decoding.decode("a.tif", data=data)
        assert sys.getrefcount(data) == references
    finally:
        gc.enable()


def test_identical_files_are_decoded_once(tmp_path, monkeypatch):
    whole = encoded(photograph("coffee"), "BMP")
    other, broken = whole[:-1] + b"\x01", whole[:-9]
    for number, data in enumerate([whole, other, broken, whole, broken, other, whole]):
        (tmp_path / f"{number}.bmp").write_bytes(data)
    with monkeypatch.context() as patch:
        patch.setattr(identical, "originals", lambda *_: {})
        expected = list(similarity.neighbors(tmp_path, 4))
    read, decode = [], decoding.decode
    monkeypatch.setattr(
        decoding, "decode", lambda path, *how: read.append(path[-5]) or decode(path, *how)
    )
    assert list(similarity.neighbors(tmp_path, 4)) == expected
    assert set(read) == set("0124")


def test_identical_camera_files_are_decoded_once_though_little_of_them_is_kept(
    tmp_path, monkeypatch
):
    data = encoded(np.asarray(Image.fromarray(GREY).resize((3648, 2736))), "JPEG")
    for number in range(5):
        (tmp_path / f"{number}.jpg").write_bytes(data)
    read, decode = [], decoding.decode
    monkeypatch.setattr(
        decoding, "decode", lambda path, *how: read.append(path[-5]) or decode(path, *how)
    )
    assert {found.score for found in similarity.neighbors(tmp_path, 2)} == {0}
    assert set(read) == {"0"}


def test_a_camera_file_is_read_at_an_eighth_in_any_format_but_at_a_quarter_as_a_query(
    tmp_path, monkeypatch
):
    image = Image.fromarray(GREY).resize((3648, 2736))
    for name in ("a.jpg", "b.bmp"):
        image.save(tmp_path / name)
    shapes, decode = [], decoding.decode

    def noted(*how):
        pixels = decode(*how)
        shapes.append(pixels.shape)
        return pixels

    monkeypatch.setattr(decoding, "decode", noted)
    similarity.neighbors(tmp_path, 1)
    assert shapes[-2:] == [(342, 456)] * 2
    similarity.search(tmp_path / "b.bmp", tmp_path / "a.jpg", 1)
    assert (684, 912) in shapes


@pytest.mark.parametrize("how", [{}, {"restart_marker_blocks": 1}, {"progressive": True}])
def test_a_half_copied_jpeg_is_refused_at_an_eighth_too(how):
    data = encoded(PICTURE, "JPEG", **how, **FINE)
    eighth = GREY.size / 64
    whole = decoding.decode("a.jpg", eighth, data=data)
    assert whole.shape == (12, 16, 3)
    np.testing.assert_array_equal(decoding.decode("a.jpg", eighth, data=data[:-2]), whole)
    for size in range(len(data) // 2, len(data) * 9 // 10, 37):
        with pytest.raises(InputError, match="damaged"):
            decoding.decode("a.jpg", eighth, data=data[:size])
